"""Results of static timing analysis, for an FPGA or for standard cells."""

from dataclasses import dataclass
from typing import NamedTuple

from spikegate.support.errors import UserError


class PathSegment(NamedTuple):
    cell: str
    ns: float  # the delay from the previous segment


@dataclass(frozen=True)
class Timing:
    fmax_mhz: float
    critical_path: tuple[PathSegment, ...]


class TimingError(UserError):
    """The design does not meet `clock_mhz`. `achievable_mhz` is a lower clock that it meets."""

    def __init__(
        self, timing: Timing, clock_mhz: float, achievable_mhz: float | None, advice: str = ""
    ) -> None:
        self.problem = (
            f"timing is met up to {timing.fmax_mhz:.1f} MHz, not {clock_mhz:g}, "
            f"on the path from {timing.critical_path[0].cell} to {timing.critical_path[-1].cell}"
        )
        self.achievable_mhz = achievable_mhz
        super().__init__(self.problem + advice)
