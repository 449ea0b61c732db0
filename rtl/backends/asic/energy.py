"""Computes the energy of a simulated run from every pin transition and the library's tables.

The simulator records the state before each clock edge. The combinational logic is evaluated again
here, bit-parallel, with 64 cycles in each machine word. It has no delays, so there are no glitches.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtl.backends.asic import logic
from rtl.backends.asic.cell import LookupTable, Pin
from rtl.backends.asic.logic import Expression
from rtl.backends.asic.netlist import HIGH_NET, InstanceGroup, Netlist
from spikegate.support.arrays import NumpyArray

ENERGY_KINDS = ("logic", "flip-flops", "clock pins", "SRAM")
CYCLES_PER_WORD = 64  # the length of a run must be a multiple of this
_CHUNK_CYCLES = 128 * CYCLES_PER_WORD
_CHUNK_INSTANCES = 512
_CLOCK_SLEW_NS = 0.1  # assumed, since there is no clock tree
_ALL_ONES = ~np.uint64(0)
_RISING, _FALLING = range(2)


@dataclass(frozen=True)
class _EvaluationStep:
    """Evaluates `function` for instances whose inputs the earlier steps have computed."""

    function: Expression
    inputs: dict[str, NumpyArray]
    outputs: NumpyArray


class _TableUsage(NamedTuple):
    """The number of transitions of each instance to which an internal power table applies."""

    table: LookupTable
    related_pin: str | None
    counts: NumpyArray


class EnergyEstimator:
    """Computes the dynamic energy of runs of `netlist`."""

    def __init__(self, netlist: Netlist) -> None:
        self._netlist = netlist
        self._steps = _schedule_evaluation(netlist)
        self._is_clock = _mark_clock_nets(netlist)
        self._loads = _compute_loads(netlist)
        self._slews = _compute_slews(netlist, self._loads)
        self._energy_cache: dict[int, NumpyArray] = {}

    def compute_picojoules(self, states: NumpyArray) -> NumpyArray:
        """Return the energy without leakage, with shape (partitions, `ENERGY_KINDS`).

        `states` has shape (cycles + 1, bytes), and holds `Netlist.state_nets`, LSB first.
        """
        assert len(states) % CYCLES_PER_WORD == 1
        totals = np.zeros((self._netlist.partition_count, len(ENERGY_KINDS)))
        for first_cycle in range(0, len(states) - 1, _CHUNK_CYCLES):
            waveforms = self._evaluate_nets(states[first_cycle : first_cycle + _CHUNK_CYCLES + 1])
            for group in self._netlist.groups:
                for first_instance in range(0, len(group.names), _CHUNK_INSTANCES):
                    chunk = slice(first_instance, first_instance + _CHUNK_INSTANCES)
                    for kind, energies in self._iter_pin_energies(group, chunk, waveforms):
                        totals[:, ENERGY_KINDS.index(kind)] += np.bincount(
                            group.partitions[chunk], energies, len(totals)
                        )
        return totals

    def _evaluate_nets(self, states: NumpyArray) -> NumpyArray:
        """Return the waveform of every net, with shape (nets, words + 1).

        Each bit position holds one of 64 segments of the run, with one cycle in each
        word. A clock net is 1 in a cycle that ends with a pulse.
        """
        state_nets = self._netlist.state_nets
        word_count = len(states) // CYCLES_PER_WORD
        waveforms = np.zeros((self._netlist.net_count, word_count + 1), np.uint64)
        waveforms[[HIGH_NET, *self._netlist.wires["clk"]]] = _ALL_ONES
        packed = np.zeros((word_count + 1, len(state_nets), CYCLES_PER_WORD // 8), np.uint8)
        for bit in range(CYCLES_PER_WORD):
            segment = states[bit * word_count : (bit + 1) * word_count + 1]
            values = np.unpackbits(segment, axis=1, count=len(state_nets), bitorder="little")
            packed[..., bit // 8] |= values << bit % 8
        waveforms[state_nets] = packed.view(np.uint64)[..., 0].T
        for step in self._steps:
            inputs = {pin: waveforms[nets] for pin, nets in step.inputs.items()}
            waveforms[step.outputs] = _evaluate_words(step.function, inputs)
        return waveforms

    def _iter_pin_energies(
        self, group: InstanceGroup, chunk: slice, waveforms: NumpyArray
    ) -> Iterator[tuple[str, NumpyArray]]:
        """Yield, for each pin, the energy kind and the energy of each instance in `chunk`."""
        old_values = {}
        new_values = {}
        transitions = {}
        for name, nets in group.nets.items():
            waveform = waveforms[nets[chunk]]
            old = waveform[:, :-1]
            if self._is_clock[nets[0]]:  # data changes while the clock is still high
                new = old
                transitions[name] = (old, old)
            else:
                new = waveform[:, 1:]
                transitions[name] = (new & ~old, old & ~new)
            old_values[name] = old
            new_values[name] = new
        cell = group.cell
        for name, pin in cell.pins.items():
            is_clock = self._is_clock[group.nets[name][0]]
            edge_counts = [_count_bits(words) for words in transitions[name]]
            switching_energy = 0 if pin.is_output else pin.capacitance * cell.voltage**2 / 2
            energies = (edge_counts[_RISING] + edge_counts[_FALLING]) * switching_energy
            for edge, words in enumerate(transitions[name]):
                values = old_values if is_clock and edge == _RISING else new_values
                usages = _count_table_usages(pin, edge, words, values, transitions)
                internal_energy = sum(
                    usage.counts * self._get_edge_energies(group, name, usage)[chunk]
                    for usage in usages
                )
                if pin.is_output and usages:  # inputs that switch together share one output edge
                    usage_counts = np.maximum(sum(usage.counts for usage in usages), 1)
                    internal_energy = internal_energy * edge_counts[edge] / usage_counts
                energies = energies + internal_energy
            if cell.memory:
                yield "SRAM", energies
            elif is_clock:
                yield "clock pins", energies
            else:
                yield "flip-flops" if cell.register else "logic", energies

    def _get_edge_energies(self, group: InstanceGroup, pin: str, usage: _TableUsage) -> NumpyArray:
        """Return the internal energy of one transition on `pin`, for each instance of `group`."""
        key = id(usage.table)
        if key not in self._energy_cache:
            slews = self._slews[group.nets[usage.related_pin or pin]]
            self._energy_cache[key] = usage.table.interpolate(slews, self._loads[group.nets[pin]])
        return self._energy_cache[key]


def _mark_clock_nets(netlist: Netlist) -> NumpyArray:
    """Return a mask of the nets that `clk` or a clock gate drives."""
    is_clock = np.zeros(netlist.net_count, bool)
    is_clock[netlist.wires["clk"]] = True
    for group in netlist.groups:
        if gate := group.cell.clock_gate_pins:
            is_clock[group.nets[gate.output]] = True
    return is_clock


def _compute_loads(netlist: Netlist) -> NumpyArray:
    """Return the total input pin capacitance on each net."""
    loads = np.zeros(netlist.net_count)
    for group in netlist.groups:
        for name, pin in group.cell.pins.items():
            if not pin.is_output:
                np.add.at(loads, group.nets[name], pin.capacitance)
    return loads


def _compute_slews(netlist: Netlist, loads: NumpyArray) -> NumpyArray:
    """Return each net's slew: the mean over its driver's arcs, at an input slew of the clock's."""
    slews = np.full(netlist.net_count, _CLOCK_SLEW_NS)
    for group in netlist.groups:
        for name, pin in group.cell.pins.items():
            if pin.slew_tables and not group.cell.clock_gate_pins:
                nets = group.nets[name]
                input_slews = np.full(len(nets), _CLOCK_SLEW_NS)
                arcs = [table.interpolate(input_slews, loads[nets]) for table in pin.slew_tables]
                slews[nets] = np.mean(arcs, axis=0)
    return slews


def _count_table_usages(
    pin: Pin,
    edge: int,
    words: NumpyArray,
    values: dict[str, NumpyArray],
    transitions: dict[str, tuple[NumpyArray, NumpyArray]],
) -> list[_TableUsage]:
    """Assign the transitions in `words` to the internal power tables of `pin` for `edge`.

    Conditions are evaluated on `values`. A table without a condition gets the remainder.
    """
    usages = []
    unassigned = {}
    for power in sorted(pin.internal_powers, key=lambda power: power.condition is None):
        related_pin = power.related_pin if pin.is_output else None
        if related_pin not in unassigned:
            unassigned[related_pin] = words
            if related_pin:
                rising, falling = transitions[related_pin]
                unassigned[related_pin] = words & (rising | falling)
        assigned = unassigned[related_pin] & _evaluate_words(power.condition or "1", values)
        unassigned[related_pin] = unassigned[related_pin] ^ assigned
        if table := power.tables[edge]:
            usages.append(_TableUsage(table, related_pin, _count_bits(assigned)))
    return usages


def _evaluate_words(function: Expression, values: dict[str, NumpyArray]) -> NumpyArray:
    return logic.evaluate_expression(function, {"0": ~_ALL_ONES, "1": _ALL_ONES, **values})


def _count_bits(words: NumpyArray) -> NumpyArray:
    return np.bitwise_count(words).sum(axis=1, dtype=np.int32)


def _schedule_evaluation(netlist: Netlist) -> list[_EvaluationStep]:
    """Return steps that evaluate every cell output, in topological order."""
    unordered_steps = []
    is_computed = np.ones(netlist.net_count, bool)
    for group in netlist.groups:
        for name, function in group.cell.functions.items():
            inputs = {pin: group.nets[pin] for pin in logic.list_variables(function)}
            unordered_steps.append(_EvaluationStep(function, inputs, group.nets[name]))
            is_computed[group.nets[name]] = False
    steps: list[_EvaluationStep] = []
    while not is_computed.all():
        previous_step_count = len(steps)
        for step in unordered_steps:
            is_ready = ~is_computed[step.outputs]
            for nets in step.inputs.values():
                is_ready &= is_computed[nets]
            if is_ready.any():
                inputs = {pin: nets[is_ready] for pin, nets in step.inputs.items()}
                steps.append(_EvaluationStep(step.function, inputs, step.outputs[is_ready]))
                is_computed[step.outputs[is_ready]] = True
        assert len(steps) > previous_step_count, "the netlist has a combinational loop"
    return steps
