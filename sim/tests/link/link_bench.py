"""cocotb tests of `LinkEndpoint` on its byte streams, without the UART. test_link.py runs them.

A test's name starts with `test_` and its input source, by which test_link.py selects it.
"""

from itertools import islice
from pathlib import Path

import cocotb
import numpy as np
import pytest
from cocotb.task import bridge, resume
from cocotb.triggers import Timer

from boards.driver import Driver
from boards.protocol import END, ESCAPE
from quant import golden
from quant.ir import serialization
from quant.ir.front_end import get_front_end_config
from rtl.frontend.spi import MIN_CYCLES_PER_BIT
from sensing import fixed_point
from sim.verification import generate_test_packets, generate_test_samples
from sim.virtual_board.bench import BATCH_BYTES, PERIOD_NS, ByteChannel
from spikegate.support.errors import UserError

NETWORK = serialization.load_network(Path("network.npz"))
FRONT_END = get_front_end_config(NETWORK)
TIMEOUT = {"timeout_time": 10, "timeout_unit": "ms"}
TO_BOARD = 0
TO_HOST = 1
BYTE_FAULTS = {
    "dropped": lambda byte, rng: [],
    "flipped": lambda byte, rng: [byte ^ 1 << rng.integers(8)],
    "replaced": lambda byte, rng: [rng.choice([0, END, ESCAPE, 255])],
    "repeated": lambda byte, rng: [byte, byte],
    "inserted": lambda byte, rng: [rng.choice([0, END, ESCAPE, rng.integers(256)]), byte],
}
FAULTS = [*BYTE_FAULTS, "board reset", "host crash"]


class HostCrashError(Exception):
    """Aborts the driver in the middle of a transfer."""


class FaultInjectingPort:
    """A serial port that injects one fault, at one byte offset in one direction."""

    def __init__(self, channel):
        self.channel = channel
        self.receive_buffer = b""
        self.set_fault(None)

    def set_fault(self, fault, direction=TO_BOARD, offset=-1, rng=None):
        self.fault = fault
        self.direction = direction
        self.offset = offset
        self.rng = rng
        self.byte_counts = [0, 0]  # by direction
        self.injected = False

    async def apply_fault(self, data, direction):
        index = self.offset - self.byte_counts[direction]
        self.byte_counts[direction] += len(data)
        if direction != self.direction or not 0 <= index < len(data):
            return data
        self.injected = True
        if self.fault == "board reset":
            await self.channel.reset()
            return data
        if self.fault == "host crash":
            await self.channel.exchange(data[:index] if direction == TO_BOARD else b"")
            raise HostCrashError
        replacement = BYTE_FAULTS[self.fault](data[index], self.rng)
        return data[:index] + bytes(map(int, replacement)) + data[index + 1 :]

    async def exchange_bytes(self, tx_data, cycle_count=0):
        rx_data = await self.channel.exchange(tx_data, cycle_count)
        self.receive_buffer += await self.apply_fault(rx_data, TO_HOST)

    @property
    def in_waiting(self):
        return len(self.receive_buffer)

    @resume
    async def write(self, data):
        for start in range(0, len(data), BATCH_BYTES // 2):
            chunk = data[start : start + BATCH_BYTES // 2]
            await self.exchange_bytes(await self.apply_fault(chunk, TO_BOARD))

    @resume
    async def read(self, size=1):
        for _ in range(8):
            if not self.receive_buffer:
                await self.exchange_bytes(b"", 250)
        data = self.receive_buffer
        self.receive_buffer = b""
        return data


async def start_board(dut):
    dut.cs_n.value = 1
    dut.sck.value = 0
    channel = ByteChannel(dut)
    await channel.reset()
    return FaultInjectingPort(channel)


@bridge
def collect_replies(replies):
    return list(replies)


def summarize_replies(replies):
    return [(reply.sequence, reply.result, reply.idle, reply.gap) for reply in replies]


def compute_expected_replies(packets):
    codes, idle = fixed_point.run_front_end(packets, FRONT_END)
    results = golden.classify_samples(NETWORK, codes)
    return [(index, result, idle[index], False) for index, result in enumerate(results)]


@cocotb.test()
async def test_samples_are_classified_despite_1000_faults(dut):
    port = await start_board(dut)
    codes = generate_test_samples(NETWORK)
    expected = golden.classify_samples(NETWORK, codes)
    assert len({*expected[:3]}) == 3, "the results must differ, so that a stale one is detected"

    def check_sample(driver, index):
        (reply,) = driver.classify(codes[index : index + 1])
        assert reply.result == expected[index]

    def run_trials():
        check_sample(Driver(port, NETWORK), 0)
        session_byte_counts = port.byte_counts
        error_count = 0
        injected_count = 0
        for seed in range(1100):
            rng = np.random.default_rng(seed)
            driver = None
            fault = FAULTS[seed % len(FAULTS)]
            direction = seed // len(FAULTS) % 2
            port.set_fault(fault, direction, rng.integers(session_byte_counts[direction]), rng)
            try:
                driver = Driver(port, NETWORK)
                check_sample(driver, seed % 3)
            except HostCrashError:
                driver = None
            except UserError as error:
                assert fault == "board reset" and "was reset" in str(error), (seed, error)
                error_count += 1
            injected_count += port.injected
            port.set_fault(None)
            try:
                driver = driver or Driver(port, NETWORK)
                check_sample(driver, (seed + 1) % 3)
            except UserError as error:  # a reset during a result is detected by the next call
                assert fault == "board reset" and "was reset" in str(error), (seed, error)
                check_sample(driver, (seed + 1) % 3)
        assert injected_count >= 1000 and error_count > 50

    await bridge(run_trials)()


@cocotb.test()
async def test_uart_results_are_independent_of_block_boundaries(dut):
    port = await start_board(dut)
    packets = generate_test_packets(FRONT_END, 12)
    driver = await bridge(Driver)(port, NETWORK)
    for boundaries in ([], [1, 2, 40, 41, 150]):
        replies = await collect_replies(driver.stream(np.split(packets, boundaries)))
        assert summarize_replies(replies) == compute_expected_replies(packets)
    assert {reply.idle for reply in replies} == {False, True}

    codes, _ = fixed_point.run_front_end(packets, FRONT_END)
    spikes = golden.run(NETWORK, codes, spikes=True).spikes
    assert replies[-1].counters.event_counts == (spikes[0].sum(), spikes[1].sum())
    assert 0 < replies[0].counters.cycle_count < replies[-1].counters.cycle_count
    with pytest.raises(UserError, match=r"takes raw packets \(--front-end\), not prepared"):
        next(driver.classify(generate_test_samples(NETWORK)))


async def send_spi_packet(dut, number, data):
    """Send at the maximum rate, with edges that drift relative to the board's clock."""
    half_period = Timer(MIN_CYCLES_PER_BIT * PERIOD_NS * 500 + 100, "ps")
    dut.cs_n.value = 0
    for bit in np.unpackbits(np.frombuffer(bytes([number % 256]) + data, np.uint8)):
        dut.copi.value = int(bit)
        dut.sck.value = 0
        await half_period
        dut.sck.value = 1
        await half_period
    dut.sck.value = 0
    await half_period
    dut.cs_n.value = 1
    await half_period
    await half_period


async def run_spi_sensor(
    dut, sample_count, corrupt_packet=lambda number, data: (number, data), stalled_packets=range(0)
):
    """Return the replies and the expected ones. The host does not read in `stalled_packets`."""
    port = await start_board(dut)
    packets = generate_test_packets(FRONT_END, sample_count)
    driver = await bridge(Driver)(port, NETWORK)
    for number, packet in enumerate(packets):
        await send_spi_packet(dut, *corrupt_packet(number, packet.tobytes()))
        if number not in stalled_packets:
            await port.exchange_bytes(b"")
    replies = await collect_replies(islice(driver.watch(), sample_count))
    return replies, compute_expected_replies(packets)


@cocotb.test(**TIMEOUT)
async def test_spi_yields_one_result_per_sample(dut):
    replies, expected = await run_spi_sensor(dut, 4)
    assert summarize_replies(replies) == expected
    assert replies[-1].counters.dropped_word_count == 0


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(fault=["short", "long", "odd", "skipped"])
async def test_spi_fault_flags_only_the_affected_sample(dut, fault):
    fault_number = FRONT_END.count_packets(1) + 2

    def corrupt_packet(number, data):
        if number == fault_number:
            data = {"short": data[:5], "long": data + data, "odd": data + b"\0"}.get(fault, data)
        if fault == "skipped" and number >= fault_number:
            number += 1
        return number, data

    replies, expected = await run_spi_sensor(dut, 3, corrupt_packet)
    assert [reply.gap for reply in replies] == [False, True, False]
    assert summarize_replies(replies)[::2] == expected[::2]


@cocotb.test(**TIMEOUT)
async def test_spi_overflow_is_flagged_and_counted(dut):
    stalled_packets = range(FRONT_END.count_packets(9))
    replies, expected = await run_spi_sensor(dut, 16, stalled_packets=stalled_packets)
    assert [reply.sequence for reply in replies] == list(range(16))
    valid_replies = [reply for reply in replies if not reply.gap]
    assert summarize_replies(valid_replies) == [expected[reply.sequence] for reply in valid_replies]
    assert len(valid_replies) < 16 and not replies[-1].gap
    assert replies[-1].counters.dropped_word_count > 0
