"""Ranks the range bins of a window by descending score."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from rtl.frontend.scorer import SCORE_BITS
from rtl.frontend.sorter import InsertionSorter
from rtl.lib.ram import Ram
from rtl.lib.stream import add_counter, add_delay, make_always_ready_stream

_CYCLES_PER_BIN = 4


def compute_search_cycles(bin_count: int) -> int:
    """Return the cycles from `BinRanker.search` to its result on `bin`."""
    return _CYCLES_PER_BIN * bin_count + Ram.latency + 1


class BinRanker(wiring.Component):
    """Stores a window's scores, and finds the bin with the next highest score on each search.

    Of two equal scores, the lower bin index ranks first.

    Parameters:
        bin_count: Number of range bins.

    Ports:
        i: In, always-ready stream of `SCORE_BITS` bits, in bin order. It restarts the ranking.
        search: In, 1 bit. Starts a search.
        done: Out, 1 bit. High in the last cycle of a search.
        bin: Out, `range(bin_count)`. The result, from the cycle after `done`.

    Rate: One score per cycle; one search at a time.
    Latency: `compute_search_cycles(bin_count)` cycles from `search` to `bin`.
    Stalls: None. No score may arrive during a search.
    """

    def __init__(self, bin_count: int) -> None:
        self.bin_count = bin_count
        super().__init__(
            {
                "i": In(make_always_ready_stream(SCORE_BITS)),
                "search": In(1),
                "done": Out(1),
                "bin": Out(range(bin_count)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        phase = Signal(_CYCLES_PER_BIN)  # one-hot during a search
        first_search = Signal()
        address, last_bin = add_counter(m, self.i.valid | phase[-1], self.bin_count, "address")
        m.d.sync += phase.eq(Cat(self.search | phase[-1] & ~last_bin, phase))
        # Keys are unique and ascend with rank, so a search finds the smallest above the previous.
        key = Cat(address, ~self.i.payload)
        m.submodules.keys = keys = Ram(len(key), self.bin_count)
        m.submodules.sorter = sorter = InsertionSorter(len(key), 1)
        previous_key = Signal(len(key), reset_less=True)
        is_candidate = Signal()
        m.d.sync += is_candidate.eq(first_search | (keys.data > previous_key))
        with m.If(self.i.valid):
            m.d.sync += first_search.eq(1)
        with m.If(self.done):
            m.d.sync += [previous_key.eq(sorter.values[0]), first_search.eq(0)]
        m.d.comb += [
            keys.write.eq(self.i.valid),
            keys.write_data.eq(key),
            keys.write_address.eq(address),
            keys.address.eq(address),
            sorter.clear.eq(phase[0] & (address == 0)),
            sorter.i.valid.eq(phase[-1] & is_candidate),
            sorter.i.payload.eq(keys.data),
            self.done.eq(add_delay(m, phase[-1] & last_bin, InsertionSorter.latency)),
            self.bin.eq(previous_key),
        ]
        return m
