"""Lattice ECP5."""

import copy
import itertools
from collections import Counter, defaultdict
from typing import Any, override

from amaranth import Instance, Module, Signal
from amaranth.lib import io

from boards.catalog import Board
from rtl.families.family import FpgaFamily, Pll, YosysModule

_TARGET_VCO_MHZ = 600  # the middle of 400 to 800
_MAX_FANOUT = 96  # of each copy of a duplicated flip-flop
_PSEUDO_DUAL_PORT_WIDTH = 36
_CELL_RESOURCES = {
    "LUT4": {"lut4": 1},
    "CCU2C": {"lut4": 2},
    "TRELLIS_DPR16X4": {"lut4": 6},
    "TRELLIS_FF": {"ff": 1},
    "DP16KD": {"bram": 1},
}
_UTILIZATION_CELLS = {
    "lut4": "TRELLIS_COMB",
    "ff": "TRELLIS_FF",
    "bram": "DP16KD",
    "dsp": "MULT18X18D",
}


class Ecp5Family(FpgaFamily):
    name = "ecp5"

    frequencies_mhz = (125, 112.5, 100, 87.5, 75, 62.5, 50)
    max_folded_mhz = 75
    # At 3 Mbaud, 8 kB cover the 16 ms by which a USB serial adapter may delay a reply.
    link_buffer_bytes = 8191
    block_ram_shapes = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))
    has_lut_ram = True
    has_separate_flip_flops = True
    cells_per_lut = 1

    pll_output_range_mhz = (10, 400)
    min_phase_detector_mhz = 10
    has_pll_output_feedback = True

    nextpnr_tool = "nextpnr-ecp5"
    packer_tool = "ecppack"
    constraints_name = "top.lpf"
    bitstream_name = "top.bit"

    cell_resources = _CELL_RESOURCES
    utilization_cells = _UTILIZATION_CELLS

    @override
    def select_pll_output_divider(self, mhz: float) -> int:
        return round(_TARGET_VCO_MHZ / mhz)

    @override
    def add_pll(self, m: Module, pad: Any, pll: Pll, clock: Signal, locked: Signal) -> None:
        m.submodules.pad = reference = io.Buffer("i", pad)
        m.submodules.pll = Instance(
            "EHXPLLL",
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_CLKI_DIV=pll.input_divider,
            p_CLKFB_DIV=pll.feedback_divider,
            p_CLKOP_DIV=pll.output_divider,
            p_CLKOP_CPHASE=pll.output_divider - 1,
            p_CLKOP_ENABLE="ENABLED",
            p_FEEDBK_PATH="CLKOP",
            i_CLKI=reference.i,
            i_CLKFB=clock,
            i_RST=0,
            i_STDBY=0,
            o_CLKOP=clock,
            o_LOCK=locked,
        )

    @override
    def generate_synthesis_script(self, board: Board, netlist_name: str) -> str:
        return f"synth_ecp5 -nowidelut -top top -json {netlist_name}\n"

    @override
    def edit_netlist(self, module: YosysModule) -> None:
        disconnect_unused_carries(module)
        absorb_ram_output_registers(module)
        duplicate_high_fanout_registers(module)

    @override
    def get_nextpnr_arguments(
        self, package: str, speed_grade: str | None, constraints_name: str, config_name: str
    ) -> list[str]:
        return [
            f"--package={package.replace('BG', 'CABGA')}",
            f"--speed={speed_grade}",
            f"--lpf={constraints_name}",
            f"--textcfg={config_name}",
        ]

    @override
    def get_packer_arguments(self, config_name: str, bitstream_name: str) -> list[str]:
        return ["--compress", "--input", config_name, "--bit", bitstream_name]


ECP5 = Ecp5Family()


def disconnect_unused_carries(module: YosysModule) -> None:
    """Disconnect the carry outputs that have no load. nextpnr would spend two LUTs on each."""
    pin_counts = Counter(_list_connected_nets(module))
    for cell in module["cells"].values():
        carry = cell["connections"].get("COUT", [])
        if cell["type"] == "CCU2C" and [pin_counts[net] for net in carry] == [1]:
            cell["connections"]["COUT"] = ["x"]


def absorb_ram_output_registers(module: YosysModule) -> None:
    """Replace the flip-flops on a block RAM's outputs by its output register, as Yosys does not.

    That cuts the clock-to-output delay from 5.8 ns to 1 ns, which leaves time to cross the chip.
    """
    cells = module["cells"]
    pin_counts = Counter(_list_connected_nets(module))
    # The name of each flip-flop that is the only load of its data input, by that net.
    register_names = {
        cell["connections"]["DI"][0]: name
        for name, cell in cells.items()
        if cell["type"] == "TRELLIS_FF" and pin_counts[cell["connections"]["DI"][0]] == 2
    }
    for ram in [cell for cell in cells.values() if cell["type"] == "DP16KD"]:
        pins = ram["connections"]
        outputs = {
            pin: nets[0]
            for pin, nets in pins.items()
            if pin.startswith("DO") and nets and pin_counts[nets[0]] > 1
        }
        # A 36-bit word uses the output pins of both ports, and the control pins of port B.
        is_wide = int(ram["parameters"]["DATA_WIDTH_A"], 2) == _PSEUDO_DUAL_PORT_WIDTH
        read_ports = {"B" if is_wide else pin[2] for pin in outputs}
        if len(read_ports) != 1 or not all(net in register_names for net in outputs.values()):
            continue
        enable = pins[f"CE{read_ports.pop()}"]
        if all(_get_enable(cells[register_names[net]]) == enable for net in outputs.values()):
            for pin, net in outputs.items():
                pins[pin] = cells.pop(register_names[net])["connections"]["Q"]
            for port in "AB":
                ram["parameters"][f"REGMODE_{port}"] = "OUTREG"
                pins[f"OCE{port}"] = list(enable)


def duplicate_high_fanout_registers(module: YosysModule) -> None:
    """Split the loads of a flip-flop, such as the reset's, among copies if it has too many.

    Its net would otherwise span the chip. A cell's name is its hierarchical path, so the loads are
    grouped in name order.
    """
    cells = module["cells"]
    registers = {name: cell for name, cell in cells.items() if cell["type"] == "TRELLIS_FF"}
    loads_by_net = defaultdict(list)
    for name, cell in sorted(cells.items()):
        for port, nets in cell["connections"].items():
            if not (name in registers and port == "Q"):
                for index, net in enumerate(nets):
                    loads_by_net[net].append((nets, index))
    named_nets = (net for wire in module["netnames"].values() for net in wire["bits"])
    all_nets = (*_list_connected_nets(module), *named_nets)
    unused_nets = itertools.count(1 + max(net for net in all_nets if isinstance(net, int)))
    for name, cell in registers.items():
        loads = loads_by_net[cell["connections"]["Q"][0]]
        if len(loads) <= 2 * _MAX_FANOUT:
            continue
        for start in range(_MAX_FANOUT, len(loads), _MAX_FANOUT):
            output = next(unused_nets)
            clone = copy.deepcopy(cell)
            clone["connections"]["Q"] = [output]
            cells[f"{name}_clone{start}"] = clone
            for nets, index in loads[start : start + _MAX_FANOUT]:
                nets[index] = output


def _get_enable(register: dict[str, Any]) -> list[int | str] | None:
    """Return the clock enable of `register`, or None if it has a reset or an inverted enable."""
    pins = register["connections"]
    enable_mux = register["parameters"]["CEMUX"].strip()
    if pins["LSR"] != ["0"] or enable_mux not in ("1", "CE"):
        return None
    return pins["CE"] if enable_mux == "CE" else ["1"]


def _list_connected_nets(module: YosysModule) -> list[int | str]:
    """Return the net of each port bit and each cell pin of `module`, with repetitions."""
    buses = [port["bits"] for port in module["ports"].values()]
    buses += [nets for cell in module["cells"].values() for nets in cell["connections"].values()]
    return [net for nets in buses for net in nets]
