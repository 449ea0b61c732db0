"""A flat netlist of library cells, as arrays of net indices.

Area and energy are attributed to partitions: one for each layer, and a last one for the rest.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from rtl.backends.asic.cell import Cell
from rtl.backends.asic.library import Library
from spikegate.support.arrays import NumpyArray

LAYER_PATTERN = r"(?:encoder\.conv(\d+)_row\d+|dense(\d+))"  # a submodule path within the core
LOW_NET = 0
HIGH_NET = 1
UNDEFINED_NET = 2


@dataclass(frozen=True)
class InstanceGroup:
    """All instances of one cell. Each array has an element for each instance."""

    cell: Cell
    names: list[str]
    partitions: NumpyArray
    nets: dict[str, NumpyArray]  # by pin name, and by the two state names of a flip-flop


@dataclass(frozen=True)
class Netlist:
    groups: list[InstanceGroup]
    wires: dict[str, list[int]]  # the nets of each port and probe, least significant bit first
    input_names: tuple[str, ...]
    net_count: int
    partition_count: int

    @classmethod
    def from_yosys_json(
        cls,
        module: dict[str, Any],
        library: Library,
        layer_count: int,
        probe_widths: dict[str, int],
    ) -> Self:
        """Convert the flattened `module` of Yosys's JSON netlist."""
        net_indices: dict[object, int] = defaultdict(lambda: len(net_indices))
        net_indices |= {"0": LOW_NET, "1": HIGH_NET, "x": UNDEFINED_NET}
        instances_by_type: dict[str, dict[str, dict[str, object]]] = defaultdict(dict)
        for name, instance in module["cells"].items():
            instances_by_type[instance["type"]][name] = {
                f"{port}[{index}]" if len(bits) > 1 else port: bit
                for port, bits in instance["connections"].items()
                for index, bit in enumerate(bits)
            }
        groups = []
        for cell_type, instances in instances_by_type.items():
            cell = library.cells[cell_type]
            states = (cell.register.state, cell.register.inverted_state) if cell.register else ()
            # A state variable or an unconnected pin gets a new net.
            nets = {
                pin: np.array(
                    [net_indices[pins.get(pin, (name, pin))] for name, pins in instances.items()]
                )
                for pin in (*cell.pins, *states)
            }
            partitions = np.array([_get_partition(name, layer_count) for name in instances])
            groups.append(InstanceGroup(cell, list(instances), partitions, nets))
        wires = {
            name: [net_indices[bit] for bit in bits]
            for name, bits in _collect_wire_bits(module, probe_widths).items()
        }
        inputs = (name for name, port in module["ports"].items() if port["direction"] == "input")
        return cls(groups, wires, tuple(inputs), len(net_indices), layer_count + 1)

    @property
    def cell_count(self) -> int:
        return sum(len(group.names) for group in self.groups)

    @property
    def state_nets(self) -> NumpyArray:
        """The nets that determine all others: inputs, flip-flop states and macro outputs."""
        arrays = [np.array(self.wires[name]) for name in self.input_names if name != "clk"]
        for group in self.groups:
            if group.cell.register:
                arrays.append(group.nets[group.cell.register.state])
            elif group.cell.memory:
                arrays += [nets for pin, nets in group.nets.items() if pin.startswith("B_DOUT")]
        return np.concatenate(arrays)

    def sum_by_layer(
        self, quantity: Literal["area", "leakage"], *, macros: bool | None = None
    ) -> NumpyArray:
        """Return the total `quantity` of each partition.

        `macros` selects the macros (True), the standard cells (False) or both (None).
        """
        totals = np.zeros(self.partition_count)
        for group in self.groups:
            if macros in (None, bool(group.cell.memory)):
                instance_counts = np.bincount(group.partitions, minlength=self.partition_count)
                totals += getattr(group.cell, quantity) * instance_counts
        return totals


def _get_partition(instance_name: str, layer_count: int) -> int:
    match = re.match(rf"core\.{LAYER_PATTERN}\.", instance_name)
    return int(match[1] or match[2]) if match else layer_count


def _collect_wire_bits(module: dict[str, Any], probe_widths: dict[str, int]) -> dict[str, list]:
    """Return Yosys's bits for each port of `module`, and for each probe's valid and payload."""
    wire_bits = {name: port["bits"] for name, port in module["ports"].items()}
    for probe, width in probe_widths.items():
        subscripts = [f"[{bit}]" for bit in range(width)] if width > 1 else [""]
        for name, suffixes in ((f"{probe}__valid", [""]), (f"{probe}__payload", subscripts)):
            wire_bits[name] = [
                module["netnames"][f"core.{name}{suffix}"]["bits"][0] for suffix in suffixes
            ]
    return wire_bits
