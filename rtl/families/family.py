"""The interface that an FPGA family implements.

To add a family, subclass `FpgaFamily` in a new module and list an instance in `FAMILIES`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from amaranth import Module, Signal

from boards.catalog import Board
from spikegate.support.errors import UserError

type YosysModule = dict[str, Any]  # one entry of "modules" in Yosys's JSON netlist


@dataclass(frozen=True)
class Pll:
    """The configuration of a PLL."""

    input_mhz: float
    input_divider: int
    feedback_divider: int
    output_divider: int
    has_output_feedback: bool  # the feedback is taken after the output divider, not from the VCO

    @property
    def phase_detector_mhz(self) -> float:
        return self.input_mhz / self.input_divider

    @property
    def mhz(self) -> float:
        """The output frequency."""
        feedback_mhz = self.input_mhz * self.feedback_divider / self.input_divider
        return feedback_mhz if self.has_output_feedback else feedback_mhz / self.output_divider


class FpgaFamily(ABC):
    """Everything that the planner and the flow need to know about one family of FPGAs.

    Resources are named "lut4", "ff", "bram", "dsp" and "spram".
    """

    name: str  # as in `Board.family`

    # Planning
    frequencies_mhz: tuple[float, ...]  # that a build tries, highest first
    max_folded_mhz: float  # a folded core spends no logic on Fmax, so it starts lower
    link_buffer_bytes: int
    block_ram_shapes: tuple[tuple[int, int], ...]  # the possible depths and widths
    has_lut_ram: bool
    has_separate_flip_flops: bool  # otherwise a flip-flop without a LUT occupies a logic cell
    cells_per_lut: float  # logic cells for each LUT4 of the cost models

    # PLL
    pll_output_range_mhz: tuple[float, float]
    min_phase_detector_mhz: float
    has_pll_output_feedback: bool  # see `Pll.has_output_feedback`

    # Tools. Their names lack the prefix "yowasp-".
    nextpnr_tool: str
    packer_tool: str
    constraints_name: str  # the pin constraints among the files that Amaranth's platform generates
    bitstream_name: str

    # Cells
    # The resources that a cell of Yosys's netlist occupies, by the prefix of its type.
    cell_resources: Mapping[str, Mapping[str, int]]
    # nextpnr's cell type for each resource. Without "ff", flip-flops are counted in the netlist.
    utilization_cells: Mapping[str, str]

    def compute_pll(self, input_mhz: float, mhz: float) -> Pll:
        """Return the configuration with which the PLL generates exactly `mhz` from `input_mhz`."""
        min_mhz, max_mhz = self.pll_output_range_mhz
        if not min_mhz <= mhz <= max_mhz:
            raise UserError(f"the PLL makes {min_mhz} to {max_mhz} MHz, not {mhz:.12g}")
        output_divider = self.select_pll_output_divider(mhz)
        ratio = Fraction(str(mhz)) / Fraction(str(input_mhz))
        if not self.has_pll_output_feedback:
            ratio *= output_divider
        if input_mhz / self.min_phase_detector_mhz < ratio.denominator:
            raise UserError(
                f"the PLL cannot make {mhz:.12g} MHz from a {input_mhz:g} MHz oscillator"
            )
        return Pll(
            input_mhz,
            input_divider=ratio.denominator,
            feedback_divider=ratio.numerator,
            output_divider=output_divider,
            has_output_feedback=self.has_pll_output_feedback,
        )

    def get_cell_resources(self, cell_type: str) -> Mapping[str, int]:
        """Return the resources that one netlist cell of `cell_type` occupies."""
        for prefix, resources in self.cell_resources.items():
            if cell_type.startswith(prefix):
                return resources
        return {}

    @abstractmethod
    def select_pll_output_divider(self, mhz: float) -> int:
        """Return an output divider that keeps the VCO in range when the output is `mhz`."""

    @abstractmethod
    def add_pll(self, m: Module, pad: Any, pll: Pll, clock: Signal, locked: Signal) -> None:
        """Add a PLL to `m` that drives `clock` and `locked` from the oscillator's port `pad`."""

    @abstractmethod
    def generate_synthesis_script(self, board: Board, netlist_name: str) -> str:
        """Return the Yosys commands that map module `top` and write it to `netlist_name`."""

    def edit_netlist(self, module: YosysModule) -> None:  # noqa: B027 (optional to override)
        """Optimise the synthesised `module` in place, without changing its behaviour."""

    @abstractmethod
    def get_nextpnr_arguments(
        self, package: str, speed_grade: str | None, constraints_name: str, config_name: str
    ) -> list[str]:
        """Return nextpnr's family-specific arguments.

        `package` and `speed_grade` are spelled as in Amaranth's platform. nextpnr reads the file
        `constraints_name` and writes the routed design to the file `config_name`.
        """

    @abstractmethod
    def get_packer_arguments(self, config_name: str, bitstream_name: str) -> list[str]:
        """Return the arguments that make `packer_tool` pack `config_name` as `bitstream_name`."""
