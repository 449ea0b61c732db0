"""Connects a core to the byte streams of the protocol in `boards.protocol`."""

from typing import Any

from amaranth import Cat, ClockSignal, Const, Instance, Module, ResetInserter, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from boards import protocol
from boards.protocol import InputSource
from quant.ir.front_end import get_front_end_config
from quant.ir.network import Network
from quant.packing.beats import count_input_beats
from rtl.core import CoreVerilog
from rtl.frontend import spi
from rtl.frontend.core import make_output_shape
from rtl.frontend.overflow import OverflowHandler
from rtl.frontend.sample_flags import SAMPLE_FLAGS
from rtl.interfaces.link.counters import PerformanceCounters
from rtl.interfaces.link.detection_recorder import LED_COUNT, DetectionRecorder
from rtl.interfaces.link.framing import Deframer, Framer
from rtl.interfaces.link.receiver import LinkReceiver
from rtl.interfaces.link.sample_buffer import SampleBuffer
from rtl.interfaces.link.transmitter import SESSION_PORTS, LinkTransmitter, pack_flags
from rtl.layers.readout import make_result_shape
from rtl.lib.stream import add_counter, make_always_ready_stream
from rtl.plan import FoldedPlan, UnrolledPlan, get_folding, split_layers
from sensing.fixed_point import COMPONENT_BITS
from spikegate.support.bits import BYTE_BITS
from spikegate.support.errors import UserError

CLASS_LED_COUNT = LED_COUNT - 2


class LinkEndpoint(wiring.Component):
    """The board's side of the link protocol, with the core.

    It instantiates the text of `core`, so the verified Verilog is the synthesized Verilog.
    A core that takes several rows per beat is faster than any UART, and gets a `SampleBuffer`.

    Parameters:
        network: The network that `core` implements, with at most 256 classes.
        core: The generated Verilog to instantiate.
        capacity: The size of the receive buffer in bytes, one less than a power of two.

    Ports:
        i (in, stream of 8): Received bytes.
        o (out, stream of 8): Bytes to transmit.
        leds (out, 8): Bits 0 to 5 are the class, bit 6 is undecided, and bit 7 marks a result.
            All are 0 if there is no result, or if the front end has flagged it. A detector with
            the front end shows its last event instead; see `DetectionRecorder`.
        `spi.PINS` (in, 1 each): Present only if the input source is SPI.

    Rate: At most one input byte per 4 cycles.
    Latency: That of the core, which receives a frame's body only after the CRC check.
    Stalls: `i` has no backpressure; credit limits the host. Backpressure on `o` stalls the core.
    """

    def __init__(self, network: Network, core: CoreVerilog, capacity: int) -> None:
        if network.classes > 2**BYTE_BITS:
            raise UserError(f"the link carries {2**BYTE_BITS} classes, not {network.classes}")
        self.network = network
        self.core = core
        self.capacity = capacity
        ports = {
            "i": In(make_always_ready_stream(BYTE_BITS)),
            "o": Out(stream.Signature(BYTE_BITS)),
            "leds": Out(LED_COUNT),
        }
        if core.plan.source is InputSource.SPI:
            ports |= {name: In(1) for name in spi.PINS}
        super().__init__(ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        network = self.network
        plan = self.core.plan
        input_bits = self.core.widths["i"]
        has_front_end = plan.source is not InputSource.SAMPLES
        flags = tuple(SAMPLE_FLAGS.members) if has_front_end else ()
        identity = protocol.Identity.from_network(
            network, self.capacity, plan.row_count, plan.source, get_folding(plan)
        )
        m.submodules.deframer = deframer = Deframer()
        m.submodules.receiver = receiver = LinkReceiver(
            2 * COMPONENT_BITS if has_front_end else input_bits, self.capacity
        )
        m.submodules.transmitter = transmitter = LinkTransmitter(
            make_result_shape(network.classes, network.count_range, *flags),
            protocol.make_result_layout(network, has_front_end=has_front_end),
            identity.encode(),
        )
        m.submodules.framer = framer = Framer()
        wiring.connect(m, wiring.flipped(self.i), deframer.i)
        wiring.connect(m, deframer.o, receiver.i)
        wiring.connect(m, transmitter.o, framer.i)
        wiring.connect(m, framer.o, wiring.flipped(self.o))
        for name in SESSION_PORTS:
            m.d.comb += getattr(transmitter, name).eq(getattr(receiver, name))

        # The reset is registered because it fans out to the whole core. A result that is still
        # valid during the reset cycle belongs to the previous session, and is masked.
        core_reset = Signal(init=1)
        result_valid = Signal()
        m.d.sync += core_reset.eq(receiver.hello)
        m.d.comb += transmitter.i.valid.eq(result_valid & ~core_reset)

        core_input = receiver.o
        word_dropped = Const(0)
        if plan.row_count > 1:
            sample_buffer = SampleBuffer(input_bits, count_input_beats(network, plan.row_count))
            m.submodules.sample_buffer = ResetInserter(core_reset)(sample_buffer)
            wiring.connect(m, receiver.o, sample_buffer.i)
            m.d.comb += sample_buffer.result_valid.eq(result_valid)
            m.d.comb += transmitter.cycle_count.eq(sample_buffer.cycle_count)
            core_input = sample_buffer.o
        if plan.source is InputSource.SPI:
            overflow_handler = self._add_spi_input(m, core_reset)
            core_input = overflow_handler.o
            word_dropped = overflow_handler.dropped

        # A detector's event follows the result's bits.
        core_output = Signal(self.core.widths["o"])
        m.d.comb += transmitter.i.payload.eq(core_output)
        probes = {}
        if has_front_end:
            probes = self._add_counters(m, core_reset, word_dropped, transmitter)
        elif isinstance(plan, FoldedPlan):
            probes = {"o_checksum__payload": transmitter.checksum}
        m.submodules.core = Instance(
            self.core.name,
            i_clk=ClockSignal(),
            i_rst=core_reset,
            i_i__valid=core_input.valid,
            i_i__payload=Value.cast(core_input.payload) | Const(0, input_bits),
            o_i__ready=core_input.ready,
            o_o__valid=result_valid,
            o_o__payload=core_output,
            i_o__ready=transmitter.i.ready,
            **probes,
        )

        if has_front_end and network.about.event_rule:
            self._add_detection_recorder(m, core_reset, core_output, transmitter)
        else:
            self._add_result_leds(m, transmitter, flags)
        return m

    def _add_result_leds(
        self, m: Module, transmitter: LinkTransmitter, flags: tuple[str, ...]
    ) -> None:
        """Show the last result on `leds`, unless one of its `flags` is set."""
        result = transmitter.last_result
        class_leds = (result.winner | Const(0, CLASS_LED_COUNT))[:CLASS_LED_COUNT]
        led_pattern = Cat(class_leds, result.undecided, 1)
        led_enable = transmitter.has_result & ~Cat(result[name] for name in flags).any()
        m.d.sync += self.leds.eq(led_pattern & led_enable.replicate(len(led_pattern)))

    def _add_detection_recorder(
        self, m: Module, core_reset: Signal, core_output: Signal, transmitter: LinkTransmitter
    ) -> None:
        """Supply the last event to `transmitter` and to `leds`."""
        recorder = DetectionRecorder(make_output_shape(self.network))
        m.submodules.detection_recorder = ResetInserter(core_reset)(recorder)
        detection = recorder.detection
        counts = zip(transmitter.detection_counts, detection.counts, strict=True)
        m.d.comb += [
            recorder.i.valid.eq(transmitter.i.valid & transmitter.i.ready),
            recorder.i.payload.eq(core_output),
            transmitter.detection_count.eq(recorder.count),
            transmitter.detection_age.eq(recorder.age),
            transmitter.detection_winner.eq(detection.winner),
            transmitter.detection_flags.eq(pack_flags(detection)),
            *(field.eq(count) for field, count in counts),
            self.leds.eq(recorder.leds),
        ]

    def _add_spi_input(self, m: Module, core_reset: Signal) -> OverflowHandler:
        """Add the SPI target, and return the component whose output feeds the core."""
        spi_target = spi.SpiTarget(get_front_end_config(self.network).bin_count)
        overflow_handler = OverflowHandler()
        m.submodules.spi = ResetInserter(core_reset)(spi_target)
        m.submodules.overflow_handler = ResetInserter(core_reset)(overflow_handler)
        m.d.comb += [getattr(spi_target, name).eq(getattr(self, name)) for name in spi.PINS]
        wiring.connect(m, spi_target.o, overflow_handler.i)
        return overflow_handler

    def _add_counters(
        self, m: Module, core_reset: Signal, word_dropped: Value, transmitter: LinkTransmitter
    ) -> dict[str, Any]:
        """Count cycles, dropped words and events. Return the probe connections of the core."""
        plan = self.core.plan
        assert isinstance(plan, UnrolledPlan)
        conv_layers, dense_layers = split_layers(self.network)
        statistics = Module()
        probes = {}
        event_strobes = []
        stages = zip(dense_layers, plan.parallelism, strict=True)
        for index, (layer, parallelism) in enumerate(stages, len(conv_layers)):
            added = Signal()
            probes[f"o_added{index}__valid"] = added
            # The probe pulses once per event and neuron group.
            group_count = layer.neuron_count // parallelism.accumulator_count
            _, last_group = add_counter(statistics, added, group_count, "group")
            event_strobes.append(added & last_group)
        strobes = Cat(1, word_dropped, event_strobes)
        totals = Cat(
            transmitter.total_cycle_count, transmitter.dropped_word_count, transmitter.event_counts
        )
        statistics.submodules.counters = counters = PerformanceCounters(len(strobes))
        statistics.d.comb += [
            counters.strobes.eq(strobes),
            counters.latch.eq(transmitter.i.valid & transmitter.i.ready),
            totals.eq(counters.totals),
        ]
        m.submodules.statistics = ResetInserter(core_reset)(statistics)
        return probes
