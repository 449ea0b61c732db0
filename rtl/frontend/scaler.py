"""Clamping and min-max scaling of one component (real or imaginary) of a row."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from rtl.lib.pipeline import Datapath, make_term
from rtl.lib.stream import add_delay
from sensing.fixed_point import COMPONENT_BITS, CONSTANT_ROW_CODE
from sensing.settings import MAX_CODE
from spikegate.support.bits import BYTE_BITS


class MinMaxScaler(wiring.Component):
    """Scales a row to 8-bit codes in two passes: one to find its extremes, and one to divide.

    A constant row yields `CONSTANT_ROW_CODE`.

    Parameters:
        clamp: Limit of the magnitude of `value - mean`. If None, `mean` is ignored.

    Ports:
        value: In, `signed(COMPONENT_BITS)`. It must be stable from `setup_cycles` cycles before
            `measure` or `scale`, until the operation ends.
        mean: In, `signed(COMPONENT_BITS)`, with the same timing.
        first: In, 1 bit. With `measure`, marks the first value of a row.
        measure: In, 1 bit. Includes the value in the row's minimum and maximum.
        scale: In, 1 bit. Starts the restoring division that computes the value's code.
        code: Out, 8 bits.

    Rate: One operation at a time.
    Latency: `latency` cycles from `scale` to `code`.
    Stalls: None; `code` is held until the next operation.
    """

    setup_cycles = 4
    latency = 3 + 2 * BYTE_BITS

    def __init__(self, clamp: int | None) -> None:
        self.clamp = clamp
        super().__init__(
            {
                "value": In(signed(COMPONENT_BITS)),
                "mean": In(signed(COMPONENT_BITS)),
                "first": In(1),
                "measure": In(1),
                "scale": In(1),
                "code": Out(BYTE_BITS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.datapath = datapath = Datapath(inputs_stable=True)
        value = self.value
        span_range = range(2**COMPONENT_BITS)
        if self.clamp is not None:
            limit = min(self.clamp or 2**COMPONENT_BITS, 2**COMPONENT_BITS)
            centered = datapath.add_register(self.value - self.mean)
            below_limit = datapath.add_register(centered < -limit)
            above_limit = datapath.add_register(centered > limit)
            clamped = Mux(below_limit, -limit, Mux(above_limit, limit, centered))
            value = datapath.add_register(clamped, range(-limit, limit + 1))
            span_range = span_range[: 2 * limit + 1]
        minimum = Signal.like(value, reset_less=True)
        maximum = Signal.like(value, reset_less=True)
        for extreme, is_exceeded in ((minimum, value < minimum), (maximum, value > maximum)):
            with m.If(self.measure & (self.first | datapath.add_register(is_exceeded))):
                m.d.sync += extreme.eq(value)

        # code = (2 * MAX_CODE * offset + span) // (2 * span), which rounds half up.
        span = datapath.add_register(maximum - minimum, span_range)
        offset = datapath.add_register(value - minimum, span_range)
        product_terms = make_term(offset, span_range).multiply_constant(2 * MAX_CODE)
        dividend = datapath.build_adder_tree([*product_terms, make_term(span, span_range)])
        remainder = Signal(len(span) + BYTE_BITS + 1, reset_less=True)
        difference = datapath.add_register(remainder[BYTE_BITS:] - span)
        phase = Signal(2 * BYTE_BITS)  # one-hot; a quotient bit takes two cycles
        quotient = Signal(BYTE_BITS, reset_less=True)
        load = add_delay(m, self.scale, dividend.cycle)
        assert dividend.cycle + 1 + len(phase) <= self.latency
        m.d.sync += phase.eq(phase << 1 | load)
        step_enable = add_delay(m, phase[::2].any(), 1)
        with m.If(load):
            m.d.sync += remainder.eq(dividend.scaled_value)
        with m.Elif(step_enable):
            restored = Mux(difference[-1], remainder[BYTE_BITS:], difference)
            m.d.sync += remainder.eq(Cat(0, remainder[:BYTE_BITS], restored))
            m.d.sync += quotient.eq(Cat(~difference[-1], quotient))
        span_nonzero = datapath.add_register(span.any())
        m.d.comb += self.code.eq(Mux(span_nonzero, quotient, CONSTANT_ROW_CODE))
        return m
