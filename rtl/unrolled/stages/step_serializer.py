"""The stage between an encoder of several steps and the first dense layer."""

from dataclasses import dataclass

from boards.catalog import Board
from rtl.cost import Area, MemoryShape
from rtl.lib.fifo import Fifo
from rtl.unrolled.stages.stage import InputActivity, Stage
from rtl.unrolled.step_serializer import StepSerializer, list_queue_capacities


@dataclass(frozen=True)
class StepSerializerStage(Stage[StepSerializer]):
    """The fields are the parameters of `StepSerializer`."""

    width: int
    step_count: int
    beat_count: int

    @property
    def name(self) -> str:
        return "step_serializer"

    @property
    def output_width(self) -> int:
        return self.width

    def build_component(self) -> StepSerializer:
        return StepSerializer(self.width, self.step_count, self.beat_count)

    def list_memories(self) -> list[MemoryShape]:
        return [
            MemoryShape(Fifo.compute_depth(capacity), self.width)
            for capacity in list_queue_capacities(self.step_count, self.beat_count)
        ]

    def estimate_pipeline_cycles(self, activity: InputActivity) -> float:
        return StepSerializer.latency

    def estimate_areas(self, board: Board) -> list[Area]:
        """Counts the memories only: no LUT constant has been fitted for the control logic."""
        memories = (memory.estimate_area(board) for memory in self.list_memories())
        return [Area("step serializer", 0).add_areas(memories)]
