"""The AXI4-Stream wrapper of a core."""

from typing import Any

from amaranth import (
    Cat,
    ClockDomain,
    ClockSignal,
    Const,
    Instance,
    Module,
    Mux,
    ResetSignal,
    Signal,
)
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from quant.golden import Result
from quant.ir.network import Network
from quant.packing.beats import count_input_beats
from rtl.core import CoreVerilog
from rtl.layers.readout import make_result_shape
from rtl.lib.fifo import Fifo
from rtl.lib.stream import add_counter
from spikegate.support.bits import BYTE_BITS

_HEADER_FIELD_BITS = 16  # of the class field, and of the flags field
_MAX_SAMPLES_IN_FLIGHT = 7


def pack_result_word(network: Network, result: Result, *, misframed: bool = False) -> int:
    """Return the value of `m_axis_tdata` that `AxiCore` sends for `result`."""
    count_bits = BYTE_BITS * network.count_bytes
    counts = sum(
        count % 2**count_bits << count_bits * index for index, count in enumerate(result.counts)
    )
    flags = result.undecided | misframed << 1
    return result.argmax | flags << _HEADER_FIELD_BITS | counts << 2 * _HEADER_FIELD_BITS


class AxiCore(wiring.Component):
    """A core with AXI4-Stream input and output. TLAST ends each sample and each result.

    After an early TLAST, the sample is padded with zeros. Without TLAST, it ends at its nominal
    length. In both cases the result is flagged as misframed, and the next sample is unaffected.

    Parameters:
        network: The network that `core` implements.
        core: The generated Verilog to instantiate.

    Ports:
        aclk (in, 1), aresetn (in, 1): Clock, and synchronous active-low reset.
        s_axis_* (in): The core's input beats. TDATA is rounded up to whole bytes.
        m_axis_* (out): One beat per result. From bit 0: class (16 bits), flags (16 bits:
            undecided, misframed), then `network.count_bytes` bytes per class.

    Rate and latency: Those of the core; the data path has no register.
    Stalls: `m_axis_tready` stalls the core. `s_axis_tready` is low while the core stalls, during
        padding, and while the queue of flags for samples in flight is full.
    """

    def __init__(self, network: Network, core: CoreVerilog) -> None:
        self.network = network
        self.core = core
        input_bits = -(-core.widths["i"] // BYTE_BITS) * BYTE_BITS
        output_bits = 2 * _HEADER_FIELD_BITS + BYTE_BITS * network.count_bytes * network.classes
        super().__init__(
            {
                "aclk": In(1),
                "aresetn": In(1),
                "s_axis_tdata": In(input_bits),
                "s_axis_tvalid": In(1),
                "s_axis_tlast": In(1),
                "s_axis_tready": Out(1),
                "m_axis_tdata": Out(output_bits),
                "m_axis_tvalid": Out(1),
                "m_axis_tlast": Out(1),
                "m_axis_tready": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.sync = ClockDomain()
        m.d.comb += [ClockSignal().eq(self.aclk), ResetSignal().eq(~self.aresetn)]
        m.submodules.misframed = misframed = Fifo(1, _MAX_SAMPLES_IN_FLIGHT)
        network = self.network
        padding = Signal()
        input_valid = Signal()
        input_ready = Signal()
        result_valid = Signal()
        transfer = input_valid & input_ready
        beat_count = count_input_beats(network, self.core.plan.row_count)
        _, last_beat = add_counter(m, transfer, beat_count, "beat")
        with m.If(transfer):
            m.d.sync += padding.eq((padding | self.s_axis_tlast) & ~last_beat)

        result = Signal(make_result_shape(network.classes, network.count_range))
        fields = [
            (result.winner, _HEADER_FIELD_BITS),
            (Cat(result.undecided, misframed.o.payload), _HEADER_FIELD_BITS),
            *((count, BYTE_BITS * network.count_bytes) for count in result.counts),
        ]
        m.d.comb += [
            input_valid.eq((self.s_axis_tvalid | padding) & misframed.i.ready),
            self.s_axis_tready.eq(input_ready & misframed.i.ready & ~padding),
            misframed.i.valid.eq(transfer & last_beat),
            misframed.i.payload.eq(padding | ~self.s_axis_tlast),
            self.m_axis_tvalid.eq(result_valid & misframed.o.valid & self.aresetn),
            misframed.o.ready.eq(self.m_axis_tvalid & self.m_axis_tready),
            self.m_axis_tlast.eq(1),
        ]
        with m.If(self.m_axis_tvalid):
            m.d.comb += self.m_axis_tdata.eq(
                Cat((value | Const(0, width))[:width] for value, width in fields)
            )
        input_data = Mux(self.s_axis_tvalid & ~padding, self.s_axis_tdata, 0)
        m.submodules.core = Instance(
            self.core.name,
            i_clk=ClockSignal(),
            i_rst=ResetSignal(),
            i_i__valid=input_valid,
            i_i__payload=input_data[: self.core.widths["i"]],
            o_i__ready=input_ready,
            o_o__valid=result_valid,
            o_o__payload=result,
            i_o__ready=misframed.o.ready,
        )
        return m
