"""The unrolled core: a network's stages, connected in a pipeline."""

from typing import Any

from amaranth import Cat, ClockDomain, DomainRenamer, Module, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from quant.ir.network import Network
from quant.packing.beats import count_beat_bits
from rtl.lib.clock_gating import ClockGateController
from rtl.lib.stream import make_always_ready_stream
from rtl.plan import UnrolledPlan
from rtl.unrolled.stages.mapping import map_to_stages
from rtl.unrolled.stages.stage import Probes


class UnrolledCore(wiring.Component):
    """Classifies a stream of samples, with one pipeline stage per layer and built-in weights.

    Parameters:
        network: The integer network.
        plan: The parallelism of each stage.

    Ports:
        i: In, stream of `count_beat_bits(network, plan.row_count)` bits. Samples, in the layout
            of `quant.packing.beats`. If `get_sample_hop(network, plan.source)` is not None, it is
            a continuous stream of windows instead, and a sample starts every hop.
        o: Out, stream of `result_layout`. One result per sample.
        spikes{n}, membranes{n}, added{n}: Out, always-ready streams. Probes of layer n; only dense
            layers have `added{n}`. Synthesis removes unconnected probes, so the simulated core
            is the one that is built. With a stream of windows, a convolution's probes show each
            window once, and a dense layer's show each complete sample.

    Rate: At most one beat per cycle, with no gap needed between samples.
    Latency: Depends on the spike rates; see `rtl.planning.latency`.
    Stalls: Both `i` and `o` may stall. One cycle of reset discards every sample in flight.
    """

    def __init__(self, network: Network, plan: UnrolledPlan) -> None:
        self._components: dict[str, wiring.Component] = {}
        self._probes: Probes = {}
        for stage in map_to_stages(network, plan):
            self._components[stage.name] = component = stage.build_component()
            self._probes |= stage.get_probes(component)
        *_, last_component = self._components.values()
        super().__init__(
            {
                "i": In(stream.Signature(count_beat_bits(network, plan.row_count))),
                "o": Out(stream.Signature(last_component.o.payload.shape())),
                **{
                    name: Out(make_always_ready_stream(len(_concatenate_payloads(probes))))
                    for name, probes in self._probes.items()
                },
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        source = wiring.flipped(self.i)
        for name, component in self._components.items():
            if hasattr(platform, "add_clock_gate"):
                m.domains += (domain := ClockDomain(name))
                m.submodules[f"{name}_clock_gate"] = ClockGateController(component, domain)
                m.submodules[name] = DomainRenamer(name)(component)
            else:
                m.submodules[name] = component
            wiring.connect(m, source, component.i)
            source = component.o
        wiring.connect(m, source, wiring.flipped(self.o))
        for name, probes in self._probes.items():
            port = getattr(self, name)
            m.d.comb += port.valid.eq(probes[0].valid)
            m.d.comb += port.payload.eq(_concatenate_payloads(probes))
        return m


def _concatenate_payloads(ports: list[stream.Interface]) -> Value:
    return Cat(port.payload for port in ports)
