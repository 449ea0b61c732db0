"""A core whose input is raw packets."""

from typing import Any

from amaranth import Cat, Module, Mux
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from quant.ir.front_end import get_front_end_config
from quant.ir.network import Network
from rtl.frontend.decision_rule import DecisionRule, make_decision_shape
from rtl.frontend.packet_buffer import SENSOR_WORD
from rtl.frontend.preprocessor import Preprocessor
from rtl.frontend.sample_flags import SAMPLE_FLAGS
from rtl.layers.readout import make_result_shape
from rtl.lib.stream import make_always_ready_stream
from rtl.plan import UnrolledPlan
from rtl.unrolled.core import UnrolledCore


def make_output_shape(network: Network) -> data.StructLayout:
    """Return the payload of `FrontEndCore.o`: a result, its flags, and a detector's event."""
    if network.about.event_rule:
        return make_decision_shape(network.classes, network.count_range)
    return make_result_shape(network.classes, network.count_range, *SAMPLE_FLAGS.members)


class FrontEndCore(wiring.Component):
    """A `Preprocessor` followed by an `UnrolledCore` and, for a detector, a `DecisionRule`.

    Parameters:
        network: The network, with its preprocessing parameters.
        plan: The plan of the core.

    Ports:
        i: In, stream of `SENSOR_WORD`: each packet's words in bin order.
        o: Out, stream of `make_output_shape(network)`, one beat per sample.
        codes: Out, always-ready stream of 16 bits. A probe of the preprocessor's output.
        The probe ports of the `UnrolledCore` are passed through.

    Rate: That of the `Preprocessor`, unless the core is slower. The core accepts at most one beat
        per 2 cycles.
    Latency: That of its components, plus 1 cycle.
    Stalls: A stall of `o` stalls `i` once the packet buffer is full.
    """

    def __init__(self, network: Network, plan: UnrolledPlan) -> None:
        self._network = network
        self._preprocessor = Preprocessor(get_front_end_config(network), network.layout.rows)
        self._core = UnrolledCore(network, plan)
        members = self._core.signature.members
        self._probes = {name: members[name] for name in members if name not in ("i", "o")}
        super().__init__(
            {
                "i": In(stream.Signature(SENSOR_WORD)),
                "o": Out(stream.Signature(make_output_shape(network))),
                "codes": Out(make_always_ready_stream(len(self._preprocessor.o.payload))),
                **self._probes,
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.front = preprocessor = self._preprocessor
        m.submodules.core = core = self._core
        wiring.connect(m, wiring.flipped(self.i), preprocessor.i)
        # The two are placed far apart. This register avoids a round trip of the handshake within
        # one cycle.
        m.d.comb += preprocessor.o.ready.eq(~core.i.valid)
        m.d.sync += core.i.valid.eq(Mux(core.i.valid, ~core.i.ready, preprocessor.o.valid))
        with m.If(preprocessor.o.ready):
            m.d.sync += core.i.payload.eq(preprocessor.o.payload)
        for name in self._probes:
            wiring.connect(m, getattr(core, name), wiring.flipped(getattr(self, name)))
        m.d.comb += [
            self.codes.valid.eq(preprocessor.o.valid & preprocessor.o.ready),
            self.codes.payload.eq(preprocessor.o.payload),
        ]

        output = self.o
        network = self._network
        if rule := network.about.event_rule:
            decision_rule = DecisionRule(
                rule, network.classes, network.count_range, network.readout
            )
            m.submodules.rule = decision_rule
            wiring.connect(m, decision_rule.o, wiring.flipped(self.o))
            output = decision_rule.i
        flags = preprocessor.flags
        m.d.comb += [
            output.valid.eq(core.o.valid & flags.valid),
            output.payload.eq(Cat(core.o.payload, flags.payload)),
            *(port.ready.eq(output.valid & output.ready) for port in (core.o, flags)),
        ]
        return m
