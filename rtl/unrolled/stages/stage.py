"""The interface between a kind of pipeline stage, the unrolled core and the estimator."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from amaranth.lib import stream, wiring

from boards.catalog import Board
from rtl.cost import Area, MemoryShape

# Fitted: the LUTs that an adder takes beyond its width, to start its carry chain and to round up.
ADDER_OVERHEAD_LUTS = 2.5

# By the name of the core's probe port: the streams that it concatenates, one per parallel row.
type Probes = dict[str, list[stream.Interface]]


@dataclass(frozen=True)
class InputActivity:
    """The density of a stage's input."""

    bit_rate: float = 1.0  # the fraction of bits that are set
    empty_beat_rate: float | None = None  # the fraction of all-zero beats, if it was measured


class Stage[Component: wiring.Component](ABC):
    """One pipeline stage of the unrolled core, as a description that is cheap to create.

    Only `build_component` creates gateware. The other methods take their sizes and latencies
    from the functions that the component is built from.
    """

    # Whether the cycle counts depend on `InputActivity`. Each such stage has a spike rate.
    is_event_driven: ClassVar[bool] = False

    @property
    @abstractmethod
    def name(self) -> str:
        """The submodule's name in the core. Area and energy reports parse it."""

    @property
    @abstractmethod
    def output_width(self) -> int:
        """Bits per output beat."""

    @abstractmethod
    def build_component(self) -> Component:
        """Return a component with the streams `i` and `o`, and with `idle_timeout_cycles`."""

    def get_probes(self, component: Component) -> Probes:
        """Return the streams of `component` that co-simulation compares with the golden model."""
        return {}

    def list_memories(self) -> list[MemoryShape]:
        """Return every RAM and ROM of the component, including those of its FIFOs."""
        return []

    def estimate_layer_cycles(self, activity: InputActivity) -> list[float]:
        """Return the busy cycles per sample of each network layer that this stage computes."""
        return []

    @abstractmethod
    def estimate_pipeline_cycles(self, activity: InputActivity) -> float:
        """Return the cycles that this stage adds to the busy cycles of the slowest layer."""

    @abstractmethod
    def estimate_areas(self, board: Board) -> list[Area]:
        """Return the resources on `board`, with memories. A layer's area has the layer's name."""
