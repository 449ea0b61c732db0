"""Co-simulates a netlist of standard cells, and records its switching activity."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from quant.ir.network import Network
from rtl.backends.asic import logic
from rtl.backends.asic.cell import Cell
from rtl.backends.asic.energy import CYCLES_PER_WORD, EnergyEstimator
from rtl.backends.asic.library import Library
from rtl.backends.asic.netlist import HIGH_NET, LOW_NET, Netlist
from rtl.core import CoreVerilog
from sim.cosim import CoSimulation, SampleResult
from spikegate.support.arrays import NumpyArray
from spikegate.support.templates import render_template

_MAX_STATE_PORT_BITS = 2048  # Verilator is slow with wider ports
_IDLE_CYCLES = 4 * CYCLES_PER_WORD  # at the end of a run, long after every stage is clock-gated


@dataclass(frozen=True)
class EnergyMeasurement:
    """The energy of one sample, from its first input beat until the core is idle again.

    Both arrays have shape (partitions, `ENERGY_KINDS`), and exclude leakage.
    """

    sample_result: SampleResult
    picojoules: NumpyArray  # in excess of the same number of idle cycles
    idle_picojoules: NumpyArray  # per cycle


def generate_cell_models(library: Library) -> str:
    """Return Verilog simulation models of the clock gate and the macros of `library`."""
    return render_template(Path(__file__).with_name("cells.v.j2"), library=library)


class GateLevelSimulation(CoSimulation):
    """Co-simulates `netlist`. Flip-flops, latches and RAM start in random states."""

    def __init__(
        self, network: Network, core: CoreVerilog, netlist: Netlist, library: Library
    ) -> None:
        state_nets = netlist.state_nets.tolist()
        self._state_ports = {
            f"state{start}": state_nets[start : start + _MAX_STATE_PORT_BITS]
            for start in range(0, len(state_nets), _MAX_STATE_PORT_BITS)
        }
        wires = dict(netlist.wires)
        for port, nets in self._state_ports.items():
            wires |= {f"{port}__valid": [HIGH_NET], f"{port}__payload": nets}
        widths = {
            name.removesuffix("__payload"): len(nets)
            for name, nets in wires.items()
            if name.endswith("__payload")
        }
        text = "\n".join(_iter_verilog_lines(netlist, wires)) + generate_cell_models(library)
        super().__init__(network, replace(core, name="gates", text=text, widths=widths))
        self._estimator = EnergyEstimator(netlist)

    def measure_energy(self, codes: NumpyArray) -> EnergyMeasurement:
        """Co-simulate the single sample `codes`, and return its energy."""
        batch = self.run(codes[None])
        states = np.hstack([batch.capture.ports[port] for port in self._state_ports])
        states = states[batch.capture.start_cycles[0] :]
        states = states[: len(states) - (len(states) - 1) % CYCLES_PER_WORD]
        idle_energy = self._estimator.compute_picojoules(states[-_IDLE_CYCLES - 1 :]) / _IDLE_CYCLES
        active_energy = self._estimator.compute_picojoules(states) - idle_energy * (len(states) - 1)
        return EnergyMeasurement(batch.sample_results[0], active_energy, idle_energy)


def _iter_verilog_lines(netlist: Netlist, wires: dict[str, list[int]]) -> Iterator[str]:
    """Yield a module `gates` with the ports `wires`.

    Each cell becomes its Liberty function, which Verilator compiles much faster than an instance.
    """
    ports = (
        f"{'input' if name in netlist.input_names else 'output'} [{len(nets) - 1}:0] {name}"
        for name, nets in wires.items()
    )
    yield f"module gates({', '.join(ports)});"
    yield "/* verilator public_off */"
    yield from (f"logic n{net};" for net in range(netlist.net_count))
    yield f"assign n{LOW_NET} = 0, n{HIGH_NET} = 1;"
    for name, nets in wires.items():
        if name in netlist.input_names:
            yield f"assign {_format_concatenation(nets)} = {name};"
        else:
            yield f"assign {name} = {_format_concatenation(nets)};"
    assignments_by_clock = defaultdict(list)
    for group in netlist.groups:
        cell = group.cell
        rows = zip(*(nets.tolist() for nets in group.nets.values()), strict=True)
        for index, row in enumerate(rows):
            pin_nets = dict(zip(group.nets, row, strict=True))
            if cell.clock_gate_pins or cell.memory:
                yield _format_instance(cell, index, pin_nets)
                continue
            names = {pin: f"n{net}" for pin, net in pin_nets.items()}
            for pin, function in cell.functions.items():
                yield f"assign {names[pin]} = {logic.format_verilog(function, names)};"
            if register := cell.register:
                clock = logic.format_verilog(register.clock, names)
                next_state = logic.format_verilog(register.next_state, names)
                assignments_by_clock[clock].append(f"{names[register.state]} <= {next_state};")
    for clock, assignments in assignments_by_clock.items():
        yield from (f"always @(posedge {clock}) begin", *assignments, "end")
    yield "endmodule"


def _format_instance(cell: Cell, index: int, pin_nets: dict[str, int]) -> str:
    connections = []
    for port in cell.port_widths:
        nets = [net for pin, net in pin_nets.items() if pin.partition("[")[0] == port]
        connections.append(f".{port}({_format_concatenation(nets)})")
    return f"{cell.name} {cell.name}_{index}({', '.join(connections)});"


def _format_concatenation(nets: Sequence[int]) -> str:
    return "{" + ",\n".join(f"n{net}" for net in reversed(nets)) + "}"
