"""`LinkReceiver` against a frame-level model of the protocol."""

from collections import Counter

import numpy as np

from boards.protocol import Frame, FrameKind, get_body_size
from rtl.interfaces.link.receiver import LinkReceiver
from sim.tests.blocks.bench import run_testbench

CAPACITY = 15
CYCLES_PER_BYTE = 4


class ReceiverBench:
    """Sends frames, and records the strobes and the output bytes."""

    def __init__(self, dut, context):
        self.dut = dut
        self.context = context
        self.strobe_counts = Counter()
        self.output = b""

    async def run_cycles(self, cycle_count):
        dut = self.dut
        for _ in range(cycle_count):
            for name in ("hello", "poll", "status_request"):
                self.strobe_counts[name] += self.context.get(getattr(dut, name))
            if self.context.get(dut.o.valid) and self.context.get(dut.o.ready):
                self.output += self.context.get(dut.o.payload).to_bytes(2, "little")
            await self.context.tick()
            self.context.set(dut.i.valid, 0)

    async def send_frame(self, frame, crc_ok=True):
        beats = [{"byte": byte} for byte in (frame.kind, frame.number, *frame.body)]
        for beat in [*beats, {"end": 1, "crc_ok": crc_ok}]:
            self.context.set(self.dut.i.payload, beat)
            self.context.set(self.dut.i.valid, 1)
            await self.run_cycles(CYCLES_PER_BYTE)


def test_receiver_matches_the_model():
    dut = LinkReceiver(16, CAPACITY)
    rng = np.random.default_rng(0)

    async def testbench(context):
        bench = ReceiverBench(dut, context)
        context.set(dut.o.ready, 1)
        hello_number = None
        expected_number = 0
        credit = CAPACITY
        expected_output = b""
        strobe_counts = Counter()
        for index in range(150):
            kind = rng.choice([FrameKind.HELLO, FrameKind.POLL, *[FrameKind.DATA] * 8])
            if index < 3:  # DATA before the first HELLO is dropped
                kind = FrameKind.DATA
            number = expected_number if rng.random() < 0.7 else int(rng.integers(256))
            body = rng.bytes(get_body_size(CAPACITY)) if kind == FrameKind.DATA else b""
            crc_ok = rng.random() < 0.8
            await bench.send_frame(Frame(int(kind), number, body), crc_ok)
            await bench.run_cycles(12)

            strobe_counts["status_request"] += 1
            if crc_ok and kind == FrameKind.HELLO:
                strobe_counts["hello"] += 1
                hello_number = number
                expected_number = 0
                credit = CAPACITY
            elif crc_ok and kind == FrameKind.POLL:
                strobe_counts["poll"] += 1
            elif crc_ok and hello_number is not None and number == expected_number:
                strobe_counts["status_request"] += 1  # when the body has left the buffer
                expected_number += 1
                credit += len(body)
                expected_output += body
            assert (bench.output, bench.strobe_counts) == (expected_output, strobe_counts)
            assert context.get(dut.connected) == (hello_number is not None)
            assert context.get(dut.hello_number) == (hello_number or 0)
            assert context.get(dut.expected_number) == expected_number
            assert context.get(dut.credit) == credit
        assert len(expected_output) > 100 and min(strobe_counts.values()) > 3

    run_testbench(dut, testbench)


def test_frame_that_overflows_the_buffer_is_dropped_entirely():
    dut = LinkReceiver(16, CAPACITY)
    frames = [Frame(FrameKind.DATA, number, bytes([number + 1] * 12)) for number in range(2)]

    async def testbench(context):
        bench = ReceiverBench(dut, context)
        for frame in (Frame(FrameKind.HELLO, 0), *frames):
            await bench.send_frame(frame)
        context.set(dut.o.ready, 1)
        await bench.run_cycles(50)
        assert (bench.output, context.get(dut.expected_number)) == (frames[0].body, 1)
        await bench.send_frame(frames[1])
        await bench.run_cycles(50)
        assert bench.output == frames[0].body + frames[1].body

    run_testbench(dut, testbench)
