"""cocotb tests of a board's pins. test_board.py writes their input files and runs them."""

import os
from dataclasses import replace
from pathlib import Path

import cocotb
import numpy as np
import pytest
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import Timer
from cocotbext.uart import UartSink, UartSource

from boards.driver import Driver
from boards.protocol import END, Frame, FrameKind
from quant import golden
from quant.ir import serialization
from quant.packing.weight_image import build_weight_image
from spikegate.support.errors import UserError

NETWORK = serialization.load_network(Path("network.npz"))
CODES = np.load("codes.npy")
EXPECTED = golden.classify_samples(NETWORK, CODES)
BIT_NS = float(os.environ["BIT_NS"])


class UartPort:
    """A serial port on the board's UART pins. `corrupt` is applied in both directions."""

    def __init__(self, dut, baud_ratio=1.0, corrupt=bytes):
        self.source = UartSource(dut.rx, 1e9 / BIT_NS * baud_ratio)
        self.sink = UartSink(dut.tx, 1e9 / BIT_NS * baud_ratio)
        self.source.log.setLevel("WARNING")
        self.sink.log.setLevel("WARNING")
        self.corrupt = corrupt
        self.written = b""

    @property
    def in_waiting(self):
        return self.sink.count()

    @resume
    async def write(self, data):
        self.written += data
        self.source.write_nowait(self.corrupt(data))

    @resume
    async def read(self, size=1):
        await self.source.wait()
        await self.sink.wait(round(4000 * BIT_NS), "ns")
        return bytes(self.corrupt(self.sink.read_nowait(min(size, self.sink.count()))))

    def list_sent_frames(self, kind):
        frames = filter(None, map(Frame.decode, self.written.split(bytes([END]))))
        return [frame for frame in frames if frame.kind == kind]


async def start_board(dut, locked=1, **port_options):
    Clock(dut.clk, 8, "ns", impl="gpi").start()
    port = UartPort(dut, **port_options)
    await cycle_pll_lock(dut, locked)
    return port


async def cycle_pll_lock(dut, locked=1):
    dut.locked.value = 0
    await Timer(100, "ns")
    dut.locked.value = locked
    await Timer(100, "ns")


@bridge
def classify_samples(port, codes=CODES, network=NETWORK):
    return [reply.result for reply in Driver(port, network).classify(codes)]


@cocotb.test()
@cocotb.parametrize(baud_ratio=[1.0, 0.98, 1.02])
async def test_classifies_within_baud_tolerance(dut, baud_ratio):
    port = await start_board(dut, baud_ratio=baud_ratio)
    assert dut.leds.value == 0
    assert await classify_samples(port) == EXPECTED
    assert dut.leds.value == 0x80 | EXPECTED[-1].undecided << 6 | EXPECTED[-1].argmax
    assert dut.high.value == 0b11


@cocotb.test()
async def test_leds_show_undecided(dut):
    (result,) = await classify_samples(await start_board(dut), 0 * CODES[:1])
    assert result.undecided and dut.leds.value == 0xC0


@cocotb.test()
async def test_credit_throttles_the_host_to_the_core_rate(dut):
    port = await start_board(dut)
    start_ns = cocotb.simtime.get_sim_time("ns")
    assert await classify_samples(port) == EXPECTED
    assert cocotb.simtime.get_sim_time("ns") - start_ns > 3 * len(port.written) * 10 * BIT_NS
    numbers = [frame.number for frame in port.list_sent_frames(FrameKind.DATA)]
    assert numbers == list(range(len(numbers))), "a DATA frame was retransmitted"


@cocotb.test()
async def test_frames_beyond_the_credit_are_retransmitted(dut):
    port = await start_board(dut)

    @bridge
    def classify_with_excess_credit():
        driver = Driver(port, NETWORK)
        driver._transport._credit += 200
        return [reply.result for reply in driver.classify(CODES[:1])]

    assert await classify_with_excess_credit() == EXPECTED[:1]
    assert port.list_sent_frames(FrameKind.POLL)


@cocotb.test()
async def test_recovers_from_line_noise(dut):
    rng = np.random.default_rng(0)

    def add_noise(data):
        """Drop 1% of the bytes, and flip a bit in another 1%."""
        draws = rng.integers(100, size=len(data))
        return bytes(
            byte ^ 0x10 if draw == 1 else byte
            for byte, draw in zip(data, draws, strict=True)
            if draw
        )

    port = await start_board(dut, corrupt=add_noise)
    assert await classify_samples(port, np.tile(CODES, (3, 1, 1))) == EXPECTED * 3
    assert len(port.list_sent_frames(FrameKind.POLL)) > 5


@cocotb.test()
async def test_frame_and_result_numbers_wrap(dut):
    port = await start_board(dut)
    assert (
        await classify_samples(port, np.zeros((23, *CODES.shape[1:]), np.uint8))
        == golden.classify_samples(NETWORK, 0 * CODES[:1]) * 23
    )
    assert len(port.list_sent_frames(FrameKind.DATA)) > 256


@cocotb.test()
async def test_recovers_from_a_partial_frame(dut):
    port = await start_board(dut)
    frames = [
        Frame(FrameKind.HELLO, 0),
        *(Frame(FrameKind.DATA, n, b"\xff" * 16) for n in range(3)),
    ]
    await port.source.write(b"".join(frame.encode() for frame in frames)[:-9] + b"\xdb")
    assert await classify_samples(port) == EXPECTED


@cocotb.test()
async def test_other_network_is_rejected(dut):
    output_layer = NETWORK.layers[-1]
    other_network = replace(
        NETWORK, layers=(*NETWORK.layers[:-1], replace(output_layer, bias=output_layer.bias + 1))
    )
    port = await start_board(dut)
    with pytest.raises(UserError, match=f"holds network {NETWORK.fingerprint}"):
        await classify_samples(port, network=other_network)
    assert not port.list_sent_frames(FrameKind.DATA)


@cocotb.test()
async def test_stays_in_reset_until_the_pll_locks(dut):
    with pytest.raises(UserError, match="is silent"):
        await classify_samples(await start_board(dut, locked=0))
    assert dut.tx.value == 1 and dut.high.value == 0b11


@cocotb.test()
async def test_reset_during_a_sample_is_reported(dut):
    port = await start_board(dut)

    async def lose_pll_lock():
        await Timer(round(2000 * BIT_NS), "ns")
        await cycle_pll_lock(dut)

    cocotb.start_soon(lose_pll_lock())
    with pytest.raises(UserError, match="was reset"):
        await classify_samples(port)


@cocotb.test()
async def test_sample_buffer_reports_the_core_latency(dut):
    port = await start_board(dut)
    replies = await bridge(lambda: list(Driver(port, NETWORK).classify(CODES)))()
    assert [reply.cycle_count for reply in replies] == np.load("cycle_counts.npy").tolist()


@cocotb.test()
async def test_folded_core_accepts_other_weights_and_rejects_another_shape(dut):
    port = await start_board(dut)
    *hidden_layers, output_layer = NETWORK.layers
    other_network = replace(
        NETWORK, layers=(*hidden_layers, replace(output_layer, weights=-output_layer.weights))
    )
    other_results = golden.classify_samples(other_network, CODES)
    assert await classify_samples(port, network=other_network) == other_results != EXPECTED
    other_shape = replace(
        NETWORK,
        layers=(*hidden_layers, replace(output_layer, reset_delay=not output_layer.reset_delay)),
    )
    with pytest.raises(UserError, match="takes networks of shape"):
        await classify_samples(port, network=other_shape)


@cocotb.test()
async def test_folded_core_with_a_corrupt_weight_is_detected(dut):
    def corrupt_image(network, folding):
        weights = build_weight_image(network, folding)
        return weights[:-1] + bytes([weights[-1] ^ 1])

    def classify_with_corrupt_weights():
        driver = Driver(port, NETWORK)
        transport = driver._transport
        folding = transport.perform_handshake().folding
        transport.send(corrupt_image(NETWORK, folding), busy_timeout=10)
        return list(driver.classify(CODES))

    port = await start_board(dut)
    with pytest.raises(UserError, match="not those that were loaded"):
        await bridge(classify_with_corrupt_weights)()
