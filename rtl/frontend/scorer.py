"""Scores the motion in a range bin by the interquartile ranges of its first differences."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from rtl.frontend.sorter import InsertionSorter
from rtl.lib.pipeline import Datapath, make_term
from rtl.lib.stream import add_delay, make_always_ready_stream
from sensing.fixed_point import COMPONENT_BITS, QUARTILE_DENOMINATOR, FrontEndConfig

SWEEP_COUNT = 4  # over a bin's window: real, inverted real, imaginary, inverted imaginary
_DIFFERENCE_BITS = COMPONENT_BITS + 1
_QUARTILE_RANGE_BITS = _DIFFERENCE_BITS + 2
SCORE_BITS = 2 * _QUARTILE_RANGE_BITS + 1
SWEEP_BEAT = data.StructLayout(
    {
        "parts": data.ArrayLayout(signed(COMPONENT_BITS), 2),
        "sweep": range(SWEEP_COUNT),
        "first": 1,
        "last": 1,
    }
)


class BinScorer(wiring.Component):
    """Computes the sum of the squared interquartile ranges of a bin's two components.

    The upper quartile is the lower quartile of the inverted values, so one sorter finds both.

    Parameters:
        config: Supplies `quartile`, the position of the lower quartile in a sorted window.

    Ports:
        i: In, always-ready stream of `SWEEP_BEAT`: the bin's window, `SWEEP_COUNT` times.
            `first` and `last` delimit each sweep.
        o: Out, always-ready stream of `SCORE_BITS` bits. The payload is held for more than
            `min_sweep_period` cycles.

    Rate: At most one value per 2 cycles. Sweeps must be separated by `sweep_gap_cycles` cycles,
        and start at least `min_sweep_period` cycles apart.
    Latency: `latency` cycles from the last value of the last sweep.
    Stalls: None.
    """

    sweep_gap_cycles = 8
    min_sweep_period = _QUARTILE_RANGE_BITS + 2
    latency = sweep_gap_cycles + _QUARTILE_RANGE_BITS + 2

    def __init__(self, config: FrontEndConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(make_always_ready_stream(SWEEP_BEAT)),
                "o": Out(make_always_ready_stream(SCORE_BITS)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        beat = self.i.payload
        index, fraction = self.config.quartile_position
        m.submodules.sorter = sorter = InsertionSorter(_DIFFERENCE_BITS, index + 2)
        value = Signal(signed(COMPONENT_BITS), reset_less=True)
        previous_value = Signal(signed(COMPONENT_BITS), reset_less=True)
        inversion_mask = beat.sweep[0].replicate(COMPONENT_BITS)
        component = Mux(beat.sweep[1], beat.parts[1], beat.parts[0]) ^ inversion_mask
        with m.If(self.i.valid):
            m.d.sync += [value.eq(component), previous_value.eq(Mux(beat.first, component, value))]
        difference = (value - previous_value)[:_DIFFERENCE_BITS]
        m.d.sync += [
            sorter.clear.eq(self.i.valid & beat.first),
            sorter.i.valid.eq(add_delay(m, self.i.valid, 1)),
            # Offset binary, because the sorter compares unsigned values.
            sorter.i.payload.eq(Cat(difference[:-1], ~difference[-1])),
        ]

        m.submodules.quartile = datapath = Datapath(inputs_stable=True)
        lower = make_term(sorter.values[index], range(2**_DIFFERENCE_BITS))
        upper = make_term(sorter.values[index + 1], range(2**_DIFFERENCE_BITS))
        quartile = datapath.build_adder_tree(
            [
                *lower.multiply_constant(QUARTILE_DENOMINATOR - fraction),
                *upper.multiply_constant(fraction),
            ]
        )
        sweep_done = self.i.valid & beat.last
        quartile_valid = add_delay(m, sweep_done, self.sweep_gap_cycles - 1)
        sweep = Signal.like(beat.sweep)
        assert 2 + sorter.latency + quartile.cycle < self.sweep_gap_cycles
        with m.If(sweep_done):
            m.d.sync += sweep.eq(beat.sweep)
        # The offsets of the two quartiles cancel modulo 2**_QUARTILE_RANGE_BITS.
        quartile_range = Signal(_QUARTILE_RANGE_BITS, reset_less=True)
        with m.If(quartile_valid):
            m.d.sync += quartile_range.eq(Mux(sweep[0], quartile_range, 0) - quartile.scaled_value)

        # A shift-and-add multiplier accumulates the square into the score.
        load = add_delay(m, quartile_valid & sweep[0], 1)
        multiplier = Signal(_QUARTILE_RANGE_BITS)
        multiplicand = Signal(2 * _QUARTILE_RANGE_BITS, reset_less=True)
        score = Signal(SCORE_BITS, reset_less=True)
        m.d.sync += multiplier.eq(Mux(load, quartile_range, multiplier >> 1))
        m.d.sync += multiplicand.eq(Mux(load, quartile_range, multiplicand << 1))
        with m.If(add_delay(m, quartile_valid & (sweep == 1), 1)):
            m.d.sync += score.eq(0)
        with m.Elif(multiplier[0]):
            m.d.sync += score.eq(score + multiplicand)
        last_quartile = quartile_valid & (sweep == SWEEP_COUNT - 1)
        score_valid = add_delay(m, last_quartile, self.latency - self.sweep_gap_cycles + 1)
        m.d.comb += [self.o.valid.eq(score_valid), self.o.payload.eq(score)]
        return m
