"""Estimates the static clutter of each range bin."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from rtl.lib.ram import Ram
from rtl.lib.stream import add_delay, make_always_ready_stream
from sensing.fixed_point import COMPONENT_BITS, MAX_CLUTTER_SHIFT, FrontEndConfig


class ClutterEstimator(wiring.Component):
    """An exponential moving average of one component (real or imaginary) of each range bin.

    Parameters:
        config: Supplies `bin_count` and `mean_shift`.

    Ports:
        bin: In, `range(bin_count)`. The bin to read or update.
        i: In, always-ready stream of `signed(COMPONENT_BITS)`: the `2**mean_shift` values to
            average for the next update.
        update: In, 1 bit. Moves the mean of `bin` towards that average by `2**-shift` of the
            difference.
        shift: In, `range(MAX_CLUTTER_SHIFT + 1)`. If 0, the stored mean is ignored, so the RAM
            needs no initialization.
        mean: Out, `signed(COMPONENT_BITS)`. The mean of `bin`.

    Rate: One value per cycle. An update takes 5 cycles, in which the inputs must be stable.
    Latency: `Ram.latency` cycles from `bin` to `mean`.
    Stalls: None.
    """

    def __init__(self, config: FrontEndConfig) -> None:
        self.config = config
        super().__init__(
            {
                "bin": In(range(config.bin_count)),
                "i": In(make_always_ready_stream(signed(COMPONENT_BITS))),
                "update": In(1),
                "shift": In(range(MAX_CLUTTER_SHIFT + 1)),
                "mean": Out(signed(COMPONENT_BITS)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        width = COMPONENT_BITS + self.config.mean_shift
        m.submodules.means = means = Ram(signed(width), self.config.bin_count)
        total = Signal(signed(width))
        previous_mean = Signal(signed(width + 1), reset_less=True)
        error = Signal(signed(width + 1), reset_less=True)
        correction = Signal(signed(width + 1), reset_less=True)
        with m.If(means.write):
            m.d.sync += total.eq(0)
        with m.Elif(self.i.valid):
            m.d.sync += total.eq(total + self.i.payload)
        m.d.sync += [
            previous_mean.eq(Mux(self.shift.any(), means.data, 0)),
            error.eq(total - previous_mean),
            correction.eq(error >> self.shift),
            means.write_data.eq(previous_mean + correction),
        ]
        m.d.comb += [
            means.address.eq(self.bin),
            means.write_address.eq(self.bin),
            means.write.eq(add_delay(m, self.update, 4)),
            self.mean.eq(means.data >> self.config.mean_shift),
        ]
        return m
