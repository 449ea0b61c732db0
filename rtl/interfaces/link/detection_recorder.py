"""Holds a detector's last event, which every RESULT frame repeats and the LEDs show."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from boards.protocol import DETECTOR_COUNTER_MODULUS
from rtl.lib.stream import make_always_ready_stream

LED_COUNT = 8


class DetectionRecorder(wiring.Component):
    """Counts events, and stores the last one with its age. The counters wrap around.

    Parameters:
        decision_shape: The output of a `DecisionRule`.

    Ports:
        i (in, always-ready stream of `decision_shape`): One beat per sample.
        count (out, 16): The number of events.
        detection (out, `decision_shape`'s `detection`): The last event, or 0 before the first.
        age (out, 16): The samples since the last event or, before the first, since reset.
        leds (out, `LED_COUNT`): Bit 0 is the last event's gap flag, and bit 1 toggles at each
            event, so that a board with two LEDs shows both. The others hold its class plus 1.
            All are 0 before the first event.

    Rate: One sample per cycle.
    Latency: 1 cycle.
    Stalls: None.
    """

    def __init__(self, decision_shape: data.StructLayout) -> None:
        super().__init__(
            {
                "i": In(make_always_ready_stream(decision_shape)),
                "count": Out(range(DETECTOR_COUNTER_MODULUS)),
                "detection": Out(decision_shape.members["detection"]),
                "age": Out(range(DETECTOR_COUNTER_MODULUS)),
                "leds": Out(LED_COUNT),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        decision = self.i.payload
        class_number = Signal(range(len(self.detection.counts) + 1))
        with m.If(self.i.valid):
            m.d.sync += self.age.eq(Mux(decision.detected, 0, self.age + 1))
        with m.If(self.i.valid & decision.detected):
            m.d.sync += [
                self.count.eq(self.count + 1),
                self.detection.eq(decision.detection),
                class_number.eq(decision.detection.winner + 1),
            ]
        m.d.comb += self.leds.eq(Cat(self.detection.gap, self.count[0], class_number))
        return m
