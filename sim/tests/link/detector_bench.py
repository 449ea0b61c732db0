"""cocotb tests of an event detector's `LinkEndpoint`, with the conventions of link_bench.py."""

from itertools import islice

import cocotb
import numpy as np
from cocotb.task import bridge

from boards.driver import Driver
from boards.protocol import END, Frame, FrameKind
from quant.events import EventDecoder
from sim.expected_outputs import compute_recording_outputs
from sim.scoreboard import ResultWord
from sim.tests.link.link_bench import (
    FRONT_END,
    NETWORK,
    TIMEOUT,
    collect_replies,
    send_spi_packet,
    start_board,
)
from sim.verification import generate_test_packets

PACKETS = generate_test_packets(FRONT_END, 60)
EXPECTED = compute_recording_outputs(NETWORK, PACKETS).words
EVENT_INDICES = [index for index, word in enumerate(EXPECTED) if word.detection]


def convert_replies(replies):
    return [ResultWord(reply.result, reply.idle, reply.gap, reply.detection) for reply in replies]


def compute_leds(words):
    detections = [word.detection for word in words if word.detection]
    if not detections:
        return 0
    return detections[-1].gap | len(detections) % 2 << 1 | detections[-1].result.argmax + 1 << 2


def drop_result_frames(port, sample_indices):
    """Make `port` lose the RESULT frames of the samples at `sample_indices`."""
    partial_frame = b""

    def is_dropped(encoded):
        frame = Frame.decode(encoded)
        return frame and frame.kind == FrameKind.RESULT and frame.number - 1 in sample_indices

    async def exchange_bytes(tx_data, cycle_count=0):
        nonlocal partial_frame
        rx_data = partial_frame + await port.channel.exchange(tx_data, cycle_count)
        *frames, partial_frame = rx_data.split(bytes([END]))
        port.receive_buffer += b"".join(
            frame + bytes([END]) for frame in frames if not is_dropped(frame)
        )

    port.exchange_bytes = exchange_bytes


def check_recovered_events(replies, lost_indices):
    """The frames of the first three events are in `lost_indices`, the last two in one burst."""
    assert [reply.sequence for reply in replies] == sorted({*range(len(EXPECTED))} - lost_indices)
    events = [
        (reply.sequence - reply.detection_age, reply.detection, reply.missed_detection_count)
        for reply in replies
        if reply.detection
    ]
    assert events == [
        (index, EXPECTED[index].detection, int(index == EVENT_INDICES[2]))
        for index in EVENT_INDICES
        if index != EVENT_INDICES[1]
    ]


def select_lost_indices():
    first, second, third, *_ = EVENT_INDICES
    return {first, first + 1, *range(second, third + 1)}


@cocotb.test(**TIMEOUT)
async def test_uart_events_are_independent_of_block_boundaries(dut):
    driver = await bridge(Driver)(await start_board(dut), NETWORK)
    for boundaries in ([], [1, 2, 40, 41, 150]):
        replies = await collect_replies(driver.stream(np.split(PACKETS, boundaries)))
        assert convert_replies(replies) == EXPECTED
        assert not any(reply.detection_age or reply.missed_detection_count for reply in replies)


@cocotb.test(**TIMEOUT)
async def test_uart_leds_show_the_last_event(dut):
    port = await start_board(dut)
    driver = await bridge(Driver)(port, NETWORK)
    boundaries = [FRONT_END.count_packets(count) for count in range(1, len(EXPECTED))]
    replies = driver.stream(np.split(PACKETS, boundaries))
    assert EVENT_INDICES[0] > 0 and len({EXPECTED[i].detection for i in EVENT_INDICES}) > 2
    for index in range(len(EXPECTED)):
        await collect_replies(islice(replies, 1))
        assert dut.leds.value == compute_leds(EXPECTED[: index + 1])
    await bridge(Driver)(port, NETWORK)
    assert dut.leds.value == 0


@cocotb.test(**TIMEOUT)
async def test_uart_event_survives_the_loss_of_its_frame(dut):
    port = await start_board(dut)
    drop_result_frames(port, lost_indices := select_lost_indices())
    driver = await bridge(Driver)(port, NETWORK)
    check_recovered_events(await collect_replies(driver.stream(PACKETS)), lost_indices)


@cocotb.test(**TIMEOUT)
async def test_spi_event_survives_the_loss_of_its_frame(dut):
    port = await start_board(dut)
    drop_result_frames(port, lost_indices := select_lost_indices())
    driver = await bridge(Driver)(port, NETWORK)
    for number, packet in enumerate(PACKETS):
        await send_spi_packet(dut, number, packet.tobytes())
        await port.exchange_bytes(b"")
    replies = await collect_replies(islice(driver.watch(), len(EXPECTED) - len(lost_indices)))
    check_recovered_events(replies, lost_indices)


@cocotb.test(**TIMEOUT)
async def test_spi_overflow_flags_the_event_that_spans_it(dut):
    port = await start_board(dut)
    driver = await bridge(Driver)(port, NETWORK)
    stalled_packets = range(FRONT_END.count_packets(18))  # in which the host does not read
    led_patterns = set()
    for number, packet in enumerate(PACKETS):
        await send_spi_packet(dut, number, packet.tobytes())
        if number not in stalled_packets:
            await port.exchange_bytes(b"")
        led_patterns.add(int(dut.leds.value))
    replies = await collect_replies(islice(driver.watch(), len(EXPECTED)))
    assert replies[-1].counters.dropped_word_count > 0
    words = convert_replies(replies)
    decoder = EventDecoder(NETWORK.about.event_rule)
    for word, expected in zip(words, EXPECTED, strict=True):
        assert word.gap or (word.result, word.idle) == (expected.result, expected.idle)
        assert word.detection == decoder.push(word.result, idle=word.idle, gap=word.gap)
    gap_flags = [word.detection.gap for word in words if word.detection]
    assert any(gap_flags) and not gap_flags[-1]
    assert led_patterns == {compute_leds(words[:count]) for count in range(len(words) + 1)}
