"""The event-driven accumulation of a dense layer: each event selects a word of weights to add."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from amaranth import Cat, Module, Mux, Shape, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from quant.ir.layers import BINARY_RANGE, SIGNED_RANGE, Dense
from quant.ir.ranges import compute_sum_bounds, compute_weight_bounds
from rtl.cost import MemoryShape
from rtl.lib.pipeline import Datapath, Term, make_term
from rtl.lib.ram import Ram
from rtl.lib.stream import (
    add_counter,
    add_delay,
    duplicate_register,
    make_always_ready_stream,
    make_event_layout,
)
from rtl.plan import DenseParallelism
from spikegate.support.arrays import NumpyArray

# Weight bits per slice of accumulators. To limit fan-out, each slice has separate ROMs and a
# copy of the control registers.
_SLICE_BITS = 72
_MIN_INTERVAL_CYCLES = 2


@dataclass(frozen=True, eq=False)
class WeightBank:
    """The weights that one event port addresses. An event is one set bit of one input."""

    weights: NumpyArray  # (neurons, columns)
    pool: int = 1  # adjacent inputs that share a column
    input_range: tuple[int, int] = BINARY_RANGE

    @property
    def bit_index_width(self) -> int:
        """The number of low bits of an event's index that select a bit of its input."""
        if self.input_range == SIGNED_RANGE:
            return 1
        return ceil_log2(self.input_range[1].bit_length())

    @property
    def event_count(self) -> int:
        """The number of distinct event indices."""
        return self.weights.shape[1] * self.pool << self.bit_index_width


def compute_synapse_latency(banks: Sequence[WeightBank]) -> int:
    """Return `SynapseArray.latency`: the address registers, the ROM and the adders."""
    return Ram.latency + _compute_addend_depth(banks) + 3


def compute_vector_interval(parallelism: DenseParallelism, min_interval_cycles: int) -> int:
    """Return the minimum number of cycles between two vectors of a `SynapseArray`."""
    return max(min_interval_cycles, parallelism.beat_count, _MIN_INTERVAL_CYCLES)


def list_weight_memories(
    layer: Dense, parallelism: DenseParallelism, banks: Sequence[WeightBank]
) -> list[MemoryShape]:
    """Return the ROMs of a `SynapseArray`: one per slice and bank."""
    group_count = _count_padded_groups(layer, parallelism)
    weight_width = _get_weight_shape(layer).width
    return [
        MemoryShape(bank.weights.shape[1] * group_count, len(lanes) * weight_width, is_rom=True)
        for lanes in _list_slices(layer, parallelism)
        for bank in banks
    ]


def _compute_addend_depth(banks: Sequence[WeightBank]) -> int:
    """Return the pipeline registers between the ROMs and the accumulators."""
    if len(banks) == 1 and not banks[0].bit_index_width:
        return 0  # the accumulator's enable masks the ROM's word
    return 1 + ceil_log2(len(banks))


def _count_padded_groups(layer: Dense, parallelism: DenseParallelism) -> int:
    """Padding the groups to a power of two makes a ROM address a concatenation, not a product."""
    return 1 << ceil_log2(layer.neuron_count // parallelism.accumulator_count)


def _list_slices(layer: Dense, parallelism: DenseParallelism) -> list[range]:
    lanes = range(parallelism.accumulator_count)
    slice_size = max(1, _SLICE_BITS // _get_weight_bounds(layer).bits)
    return [lanes[start : start + slice_size] for start in lanes[::slice_size]]


def _get_weight_shape(layer: Dense) -> Shape:
    return Shape.cast(_get_weight_bounds(layer).range)


_get_weight_bounds = lru_cache(maxsize=64)(compute_weight_bounds)


class SynapseArray(wiring.Component):
    """Accumulates the weights of a vector's events, for one group of neurons at a time.

    A group is `accumulator_count` neurons. Each vector must arrive once per group.

    Parameters:
        layer: The dense layer.
        parallelism: The number of accumulators, and of sums per output beat.
        banks: The weights behind each event port.
        min_interval_cycles: The minimum number of cycles between two vectors.

    Ports:
        i{n}: In, stream of `event_layout(banks[n].event_count)`. Also `i[n]`.
        o: Out, always-ready stream of `update_count` weighted sums.
        has_space: In, 1 bit. The consumer of `o` can accept another group's sums.
        added: Out, always-ready stream of `len(banks)` bits. A probe of the banks that add a
            word of weights in this cycle.

    Rate: One event per cycle and bank, and one more cycle per vector. A group's sums are output
        while the next group's are accumulated.
    Latency: `latency` cycles from the cycle that ends a vector to its first sums.
    Stalls: `o` cannot be stalled. Instead, a vector does not end until `has_space` is high and
        `interval_cycles` have passed since the previous one, and `i` stalls meanwhile.
    """

    def __init__(
        self,
        layer: Dense,
        parallelism: DenseParallelism,
        banks: Sequence[WeightBank],
        min_interval_cycles: int,
    ) -> None:
        self.layer = layer
        self.parallelism = parallelism
        self.banks = banks
        self.interval_cycles = compute_vector_interval(parallelism, min_interval_cycles)
        self.latency = compute_synapse_latency(banks)
        self._sum_range = compute_sum_bounds(layer).range
        sum_layout = data.ArrayLayout(self._sum_range, parallelism.update_count)
        super().__init__(
            {
                **{
                    f"i{index}": In(stream.Signature(make_event_layout(bank.event_count)))
                    for index, bank in enumerate(banks)
                },
                "o": Out(make_always_ready_stream(sum_layout)),
                "has_space": In(1),
                "added": Out(make_always_ready_stream(len(banks))),
            }
        )
        self.i = [getattr(self, f"i{index}") for index in range(len(banks))]

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        parallelism = self.parallelism
        slices = _list_slices(self.layer, parallelism)
        depth = _compute_addend_depth(self.banks)
        # Both are indexed by slice, then by bank. A command is an add enable and a bit index.
        roms = [[self._make_rom(bank, lanes) for bank in self.banks] for lanes in slices]
        commands = [
            [Signal(1 + bank.bit_index_width, name="command") for bank in self.banks]
            for _ in slices
        ]
        m.submodules.banks = path = Datapath()
        addends = [
            self._build_addend(path, slice_roms, slice_commands, offset)
            for lanes, slice_roms, slice_commands in zip(slices, roms, commands, strict=True)
            for offset in range(len(lanes))
        ]
        assert addends[0].cycle == depth

        bank_done = Signal(len(self.i))
        may_finish = Signal()
        finish = bank_done.all() & may_finish  # the accumulators use this cycle to unload
        interval_timer = Signal(range(self.interval_cycles))
        with m.If(finish):
            m.d.sync += interval_timer.eq(self.interval_cycles - _MIN_INTERVAL_CYCLES)
            m.d.sync += bank_done.eq(0)
        with m.Elif(interval_timer != 0):
            m.d.sync += interval_timer.eq(interval_timer - 1)
        m.d.sync += may_finish.eq(self.has_space & ~finish & (interval_timer == 0))

        group_count = self.layer.neuron_count // parallelism.accumulator_count
        group, _ = add_counter(m, finish, group_count, "group")
        for bank_index, (bank, port) in enumerate(zip(self.banks, self.i, strict=True)):
            transfer = port.valid & port.ready
            m.d.comb += port.ready.eq(~bank_done[bank_index])
            with m.If(transfer & port.payload.last):
                m.d.sync += bank_done[bank_index].eq(1)
            bit_index = port.payload.index[: bank.bit_index_width]
            column = port.payload.index[bank.bit_index_width + exact_log2(bank.pool) :]
            address = duplicate_register(m, Cat(group, column))
            request = add_delay(m, Cat(transfer & port.payload.spike, bit_index), 2)
            command = add_delay(m, request, Ram.latency - 1)
            m.d.comb += self.added.payload[bank_index].eq(command[0])
            for slice_index in range(len(slices)):
                rom = roms[slice_index][bank_index]
                m.submodules[f"weights{bank_index}_slice{slice_index}"] = rom
                m.d.comb += rom.address.eq(duplicate_register(m, address))
                m.d.comb += rom.read_request.eq(request[0])
                if depth:
                    m.d.comb += commands[slice_index][bank_index].eq(duplicate_register(m, command))
        m.d.comb += self.added.valid.eq(self.added.payload.any())

        add_enable = add_delay(m, self.added.valid, depth)
        unload = Signal(init=1)  # also high after a reset, to clear the accumulators
        m.d.sync += unload.eq(add_delay(m, finish, self.latency - 3))
        shift_register = [
            Signal(self._sum_range, reset_less=True, name="output_sum")
            for _ in range(parallelism.accumulator_count)
        ]
        for lanes in slices:
            slice_add_enable = duplicate_register(m, add_enable)
            slice_unload = duplicate_register(m, unload)
            for lane in lanes:
                accumulator = Signal(self._sum_range, reset_less=True)
                with m.If(slice_unload):
                    m.d.sync += accumulator.eq(0)
                with m.Elif(slice_add_enable):
                    m.d.sync += accumulator.eq(accumulator + addends[lane].scaled_value)
                source = lane + parallelism.update_count
                shifted = shift_register[source] if source < len(shift_register) else accumulator
                m.d.sync += shift_register[lane].eq(Mux(slice_unload, accumulator, shifted))

        for lane in range(parallelism.update_count):
            m.d.comb += self.o.payload[lane].eq(shift_register[lane])
        _, last_beat = add_counter(m, self.o.valid, parallelism.beat_count, "beat")
        m.d.sync += self.o.valid.eq(
            add_delay(m, finish, self.latency - 1) | self.o.valid & ~last_beat
        )
        return m

    def _build_addend(
        self, path: Datapath, roms: Sequence[Ram], commands: Sequence[Signal], offset: int
    ) -> Term:
        """Return what all banks add, in one cycle, to the accumulator at `offset` in a slice."""
        weight_range = _get_weight_bounds(self.layer).range
        if not _compute_addend_depth(self.banks):
            return make_term(roms[0].data[offset], weight_range)
        terms = []
        for bank, rom, command in zip(self.banks, roms, commands, strict=True):
            weight = rom.data[offset]
            low, high = weight_range[0], weight_range[-1]
            bit_index = command[1:]
            if bank.input_range == SIGNED_RANGE:
                weight = Mux(bit_index, -weight, weight)
                low, high = min(low, -high), max(high, -low)
            elif bank.bit_index_width:
                max_shift = bank.input_range[1].bit_length() - 1
                weight = weight << bit_index
                low, high = low << max_shift, high << max_shift
            addend_range = range(low, high + 1)
            masked = path.add_register(Mux(command[0], weight, 0), addend_range)
            terms.append(make_term(masked, addend_range, 1))
        return path.build_adder_tree(terms)

    def _make_rom(self, bank: WeightBank, lanes: range) -> Ram:
        """Return the ROM of `bank` for the accumulators `lanes`: a word per column and group."""
        column_count = bank.weights.shape[1]
        words = bank.weights.T.reshape(column_count, -1, self.parallelism.accumulator_count)
        padding = _count_padded_groups(self.layer, self.parallelism) - words.shape[1]
        words = np.pad(words[..., lanes], [(0, 0), (0, padding), (0, 0)])
        contents = words.reshape(-1, len(lanes)).tolist()
        word_layout = data.ArrayLayout(_get_weight_shape(self.layer), len(lanes))
        return Ram(word_layout, len(contents), contents)
