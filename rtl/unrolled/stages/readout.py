"""The last stage, which accumulates the output layer over the steps and selects the class."""

from dataclasses import dataclass

from boards.catalog import Board
from quant.ir.network import Network
from rtl.cost import LINK_AREA_NAME, Area
from rtl.families import get_family
from rtl.layers.readout import ReadoutUnit, make_result_shape
from rtl.unrolled.stages.stage import InputActivity, Stage

_LUTS_PER_CLASS = 25  # fitted; includes the link's logic for transmitting a count


@dataclass(frozen=True)
class ReadoutStage(Stage[ReadoutUnit]):
    """The fields are the parameters of `ReadoutUnit`."""

    class_count: int
    step_count: int
    count_range: range
    warmup_step_count: int

    @classmethod
    def from_network(cls, network: Network) -> ReadoutStage:
        return cls(
            network.classes, network.step_count, network.count_range, network.warmup_step_count
        )

    @property
    def name(self) -> str:
        return "readout"

    @property
    def output_width(self) -> int:
        return make_result_shape(self.class_count, self.count_range).size

    def build_component(self) -> ReadoutUnit:
        return ReadoutUnit(
            self.class_count, self.step_count, self.count_range, self.warmup_step_count
        )

    def estimate_pipeline_cycles(self, activity: InputActivity) -> float:
        return ReadoutUnit.idle_timeout_cycles  # its latency

    def estimate_areas(self, board: Board) -> list[Area]:
        lut_count = _LUTS_PER_CLASS * self.class_count
        return [Area(LINK_AREA_NAME, lut_count * get_family(board).cells_per_lut)]
