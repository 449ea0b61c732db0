"""The stage that replays overlapping samples to the dense layers."""

from dataclasses import dataclass

from amaranth.utils import exact_log2

from boards.catalog import Board
from rtl.cost import WINDOW_BUFFER_AREA_NAME, Area, MemoryShape
from rtl.families import get_family
from rtl.unrolled.stages.stage import InputActivity, Stage
from rtl.unrolled.window_buffer import WindowBuffer, WindowBufferConfig

# Fitted to synthesised designs.
_LUTS_PER_ADDRESS_BIT = 8
_LUTS_PER_WORD_BIT = 1.5


@dataclass(frozen=True)
class WindowBufferStage(Stage[WindowBuffer]):
    """The stages before this one process each window once, and those after it each sample."""

    config: WindowBufferConfig

    @property
    def name(self) -> str:
        return "window_buffer"

    @property
    def output_width(self) -> int:
        return self.config.width

    def build_component(self) -> WindowBuffer:
        return WindowBuffer(self.config)

    def list_memories(self) -> list[MemoryShape]:
        return [self.config.memory]

    def estimate_pipeline_cycles(self, activity: InputActivity) -> float:
        return WindowBuffer.latency

    def estimate_areas(self, board: Board) -> list[Area]:
        memory = self.config.memory
        lut_count = (
            _LUTS_PER_ADDRESS_BIT * exact_log2(memory.depth) + _LUTS_PER_WORD_BIT * memory.width
        )
        area = Area(WINDOW_BUFFER_AREA_NAME, lut_count * get_family(board).cells_per_lut)
        return [area.add_areas([memory.estimate_area(board)])]
