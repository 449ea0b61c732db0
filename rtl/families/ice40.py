"""Lattice iCE40 UltraPlus."""

from typing import Any, override

from amaranth import Instance, Module, Signal
from amaranth.utils import exact_log2

from boards.catalog import Board
from rtl.families.family import FpgaFamily, Pll
from rtl.lib.ram import SINGLE_PORT_ATTRIBUTE

_MIN_VCO_MHZ = 533  # the maximum is twice that
_OUTPUT_DIVIDERS = (2, 4, 8, 16, 32, 64)
_FILTER_LIMITS_MHZ = (17, 26, 44, 66, 101)  # of the phase detector, between loop filter ranges
_CELL_RESOURCES = {"SB_LUT4": {"lut4": 1}, "SB_DFF": {"ff": 1}, "SB_RAM": {"bram": 1}}
# nextpnr counts flip-flops only as part of logic cells.
_UTILIZATION_CELLS = {
    "lut4": "ICESTORM_LC",
    "bram": "ICESTORM_RAM",
    "spram": "ICESTORM_SPRAM",
    "dsp": "ICESTORM_DSP",
}


class Ice40Family(FpgaFamily):
    name = "ice40"

    frequencies_mhz = (36, 30, 24, 18)
    max_folded_mhz = 36
    link_buffer_bytes = 4095
    block_ram_shapes = ((256, 16), (512, 8), (1024, 4), (2048, 2))
    has_lut_ram = False
    has_separate_flip_flops = False
    cells_per_lut = 1.3

    pll_output_range_mhz = (16, 275)
    min_phase_detector_mhz = 10
    has_pll_output_feedback = False

    nextpnr_tool = "nextpnr-ice40"
    packer_tool = "icepack"
    constraints_name = "top.pcf"
    bitstream_name = "top.bin"

    cell_resources = _CELL_RESOURCES
    utilization_cells = _UTILIZATION_CELLS

    @override
    def select_pll_output_divider(self, mhz: float) -> int:
        return next(divider for divider in _OUTPUT_DIVIDERS if mhz * divider >= _MIN_VCO_MHZ)

    @override
    def add_pll(self, m: Module, pad: Any, pll: Pll, clock: Signal, locked: Signal) -> None:
        # Block RAM is unusable for 15 us after configuration. No reset delay covers that, because
        # receiving the first HELLO frame takes longer.
        filter_range = 1 + sum(pll.phase_detector_mhz >= limit for limit in _FILTER_LIMITS_MHZ)
        m.submodules.pll = Instance(
            "SB_PLL40_PAD",
            p_FEEDBACK_PATH="SIMPLE",
            p_DIVR=pll.input_divider - 1,
            p_DIVF=pll.feedback_divider - 1,
            p_DIVQ=exact_log2(pll.output_divider),
            p_FILTER_RANGE=filter_range,
            i_PACKAGEPIN=pad.io,
            i_RESETB=1,
            i_BYPASS=0,
            o_PLLOUTGLOBAL=clock,
            o_LOCK=locked,
        )

    @override
    def generate_synthesis_script(self, board: Board, netlist_name: str) -> str:
        script = f"synth_ice40 -top top -json {netlist_name}\n"
        if board.sprams:  # Yosys infers SPRAM only on request
            return f'setattr -set ram_style "huge" a:{SINGLE_PORT_ATTRIBUTE}\n{script}'
        return script

    @override
    def get_nextpnr_arguments(
        self, package: str, speed_grade: str | None, constraints_name: str, config_name: str
    ) -> list[str]:
        return [f"--package={package.lower()}", f"--pcf={constraints_name}", f"--asc={config_name}"]

    @override
    def get_packer_arguments(self, config_name: str, bitstream_name: str) -> list[str]:
        return [config_name, bitstream_name]


ICE40 = Ice40Family()
