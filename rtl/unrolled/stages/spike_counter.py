"""The stage between the encoder and a dense layer that reads spike counts."""

from dataclasses import dataclass

from boards.catalog import Board
from rtl.cost import SPIKE_COUNTER_AREA_NAME, Area
from rtl.families import get_family
from rtl.unrolled.spike_counter import SpikeCounter
from rtl.unrolled.stages.stage import InputActivity, Stage

# Fitted to synthesised designs.
_CONTROL_LUTS = 15
_LUTS_PER_COUNT_BIT = 1.7


@dataclass(frozen=True)
class SpikeCounterStage(Stage[SpikeCounter]):
    """The fields are the parameters of `SpikeCounter`."""

    channel_count: int
    pool: int

    @property
    def name(self) -> str:
        return "spike_counter"

    @property
    def output_width(self) -> int:
        return self.pool.bit_length()

    def build_component(self) -> SpikeCounter:
        return SpikeCounter(self.channel_count, self.pool)

    def estimate_pipeline_cycles(self, activity: InputActivity) -> float:
        return SpikeCounter.latency

    def estimate_areas(self, board: Board) -> list[Area]:
        lut_count = _CONTROL_LUTS + _LUTS_PER_COUNT_BIT * self.channel_count * self.output_width
        return [Area(SPIKE_COUNTER_AREA_NAME, lut_count * get_family(board).cells_per_lut)]
