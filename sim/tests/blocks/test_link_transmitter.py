"""`LinkTransmitter` against the host's decoders."""

from dataclasses import replace

import numpy as np
import pytest

from boards.protocol import STATUS_LAYOUT, Counters, Frame, FrameKind, Reply, make_result_layout
from boards.reply_decoder import ReplyDecoder
from quant.golden import Result
from quant.ir.layers import Readout
from rtl.frontend.sample_flags import SAMPLE_FLAGS
from rtl.interfaces.link.transmitter import LinkTransmitter
from rtl.layers.readout import make_result_shape
from sim.tests.blocks.bench import run_testbench
from tests.networks import make_sensing_network

NETWORK = make_sensing_network()
IDENTITY = b"identity"


def make_transmitter(network, has_front_end):
    flags = SAMPLE_FLAGS.members if has_front_end else ()
    return LinkTransmitter(
        make_result_shape(network.classes, network.count_range, *flags),
        make_result_layout(network, has_front_end=has_front_end),
        IDENTITY,
    )


async def pulse_signals(context, *signals):
    for level in (1, 0):
        for signal in signals:
            context.set(signal, level)
        await context.tick()


async def receive_frames(context, dut):
    """Return all pending frames, received with random backpressure."""
    rng = np.random.default_rng(0)
    frames = []
    content = []
    idle_cycle_count = 0
    while idle_cycle_count < 8:
        context.set(dut.o.ready, rng.random() < 0.5)
        *_, valid, ready, beat = await context.tick().sample(
            dut.o.valid, dut.o.ready, dut.o.payload
        )
        idle_cycle_count = 0 if valid else idle_cycle_count + 1
        if valid and ready:
            content.append(beat.byte)
            if beat.last:
                frames.append(Frame(content[0], content[1], bytes(content[2:])))
                content = []
    assert not content
    context.set(dut.o.ready, 0)
    return frames


@pytest.mark.parametrize("has_front_end", [False, True])
@pytest.mark.parametrize("readout", Readout)
def test_host_decodes_every_result_field(readout, has_front_end):
    network = replace(NETWORK, readout=readout)
    dut = make_transmitter(network, has_front_end)
    decoder = ReplyDecoder(network)
    counts = (network.count_range[0], 1, network.count_range[-1])
    counters = Counters(0x11121314, 0x21222324, (0x31323334, 0x41424344))

    async def testbench(context):
        context.set(dut.cycle_count, 0x01020304)
        context.set(dut.checksum, 0xF1F2F3F4)
        if has_front_end:
            context.set(dut.total_cycle_count, counters.cycle_count)
            context.set(dut.dropped_word_count, counters.dropped_word_count)
            context.set(dut.event_counts, counters.event_counts)
        for index, flag in enumerate(["undecided", "idle", "gap"][: 3 if has_front_end else 1]):
            context.set(dut.i.payload, {"counts": counts, "winner": 2, flag: 1})
            await pulse_signals(context, dut.i.valid)
            (frame,) = await receive_frames(context, dut)
            assert (frame.kind, frame.number) == (FrameKind.RESULT, index + 1)
            assert decoder.decode(frame) == Reply(
                sequence=index,
                result=Result(counts, 2, flag == "undecided", readout),
                idle=flag == "idle",
                gap=flag == "gap",
                cycle_count=0x01020304,
                checksum=0xF1F2F3F4,
                counters=counters if has_front_end else None,
            )

    run_testbench(dut, testbench)


def test_requests_are_prioritized_and_merged():
    dut = make_transmitter(NETWORK, has_front_end=False)
    identity = Frame(FrameKind.IDENTITY, 77, IDENTITY)
    status = Frame(FrameKind.STATUS, 9, STATUS_LAYOUT.encode({"credit": 0x1234, "connected": 1}))

    async def testbench(context):
        context.set(dut.hello_number, identity.number)
        context.set(dut.expected_number, status.number)
        context.set(dut.credit, 0x1234)
        context.set(dut.connected, 1)
        await pulse_signals(context, dut.status_request, dut.hello)
        await pulse_signals(context, dut.status_request, dut.poll)
        assert not context.get(dut.i.ready)
        assert await receive_frames(context, dut) == [identity, status]

        await pulse_signals(context, dut.i.valid)
        (result,) = await receive_frames(context, dut)
        await pulse_signals(context, dut.status_request, dut.poll)
        assert await receive_frames(context, dut) == [status, result]

        await pulse_signals(context, dut.hello)  # discards the last result
        await pulse_signals(context, dut.poll)
        assert await receive_frames(context, dut) == [identity]

    run_testbench(dut, testbench)
