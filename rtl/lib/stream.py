"""Stream signatures and control-logic helpers that components share."""

from amaranth import Module, Mux, Shape, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import data, stream

DUPLICATE_ATTRIBUTE = "spikegate_copy"  # Verilog attribute of a register that must not be merged


def make_always_ready_stream(shape: ShapeLike) -> stream.Signature:
    """Return the signature of a stream without backpressure.

    Long pipelines use it, so that they need no high-fanout clock enable.
    """
    return stream.Signature(shape, always_ready=True)


def make_event_layout(input_count: int) -> data.StructLayout:
    """Return the layout of an address event in a vector of `input_count` spikes.

    `spike` marks a spike at `index`. A vector's `last` event is sent with or without a spike.
    """
    return data.StructLayout({"index": range(input_count), "spike": 1, "last": 1})


def add_counter(m: Module, enable: Value, period: int, name: str) -> tuple[Signal, Signal]:
    """Return a counter of `enable` cycles modulo `period`, and a register set at its last value."""
    value = Signal(range(period), name=name)
    last = Signal(init=period == 1, name=f"{name}_last")
    if period > 1:
        with m.If(enable):
            m.d.sync += [value.eq(Mux(last, 0, value + 1)), last.eq(value == period - 2)]
    return value, last


def add_delay(m: Module, strobe: Value, cycle_count: int) -> Value:
    """Return `strobe` delayed by `cycle_count` cycles. Unlike a `Datapath`, it has a reset."""
    for _ in range(cycle_count):
        register = Signal(Shape.cast(strobe.shape()), name="strobe")
        m.d.sync += register.eq(strobe)
        strobe = register
    return strobe


def duplicate_register(m: Module, value: Value) -> Signal:
    """Return `value` one cycle later, in a register without reset that synthesis does not merge.

    Each duplicate can then be placed next to its load.
    """
    register = Signal(value.shape(), name="copy", reset_less=True, attrs={DUPLICATE_ATTRIBUTE: 1})
    m.d.sync += register.eq(value)
    return register
