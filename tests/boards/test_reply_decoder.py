"""The frame bodies are literals, because the host and the gateware share the field tables."""

from dataclasses import replace

import pytest

from boards.protocol import Counters, Frame, FrameKind, Reply
from boards.reply_decoder import ReplyDecoder
from quant.events import Detection
from quant.golden import Result
from quant.ir.event_rule import EventRule
from quant.ir.layers import Readout
from tests.networks import make_sensing_network

NETWORK = make_sensing_network()
DETECTOR = replace(NETWORK, about=replace(NETWORK.about, event_rule=EventRule()))
RESULT_BODY = bytes.fromhex("02 05 04030201 08070605 0100 0200 0301")
COUNTER_FIELDS = bytes.fromhex("0a000000 0b000000 0c000000 0d000001")
DETECTION_FIELDS = bytes.fromhex("01 04 0400 0602 0500")
DETECTION = Detection(Result((4, 0x206, 5), 1, False), gap=True)


def decode_body(body, network=NETWORK):
    return ReplyDecoder(network).decode(Frame(FrameKind.RESULT, 8, body))


def make_detector_frame(result_count, detection_count, detection_age):
    totals = (result_count, detection_count, detection_age)
    total_fields = b"".join((total % 2**16).to_bytes(2, "little") for total in totals)
    body = RESULT_BODY + COUNTER_FIELDS + total_fields + DETECTION_FIELDS
    return Frame(FrameKind.RESULT, result_count % 256, body)


@pytest.mark.parametrize(
    ("suffix", "counters"), [(b"", None), (COUNTER_FIELDS, Counters(10, 11, (12, 0x0100000D)))]
)
def test_result_wire_format(suffix, counters):
    assert decode_body(RESULT_BODY + suffix) == Reply(
        sequence=7,
        result=Result((1, 2, 0x103), 2, True, Readout.SPIKE_COUNT),
        idle=False,
        gap=True,
        cycle_count=0x01020304,
        checksum=0x05060708,
        counters=counters,
    )


def test_membrane_readout_is_signed():
    network = replace(NETWORK, readout=Readout.MEMBRANE)
    body = bytes(10) + b"\xff" * network.count_bytes * network.classes
    assert decode_body(body, network).result.counts == (-1, -1, -1)


@pytest.mark.parametrize("body", [RESULT_BODY[:-1], RESULT_BODY + COUNTER_FIELDS[:-1]])
def test_truncated_result_is_rejected(body):
    with pytest.raises(ValueError, match=f"body has {len(body)} bytes"):
        decode_body(body)


def test_detector_without_the_front_end_has_the_plain_frame():
    assert decode_body(RESULT_BODY, DETECTOR) == decode_body(RESULT_BODY)


def test_each_event_is_delivered_once_or_counted_as_missed():
    decoder = ReplyDecoder(DETECTOR)

    def decode_totals(*totals):
        reply = decoder.decode(make_detector_frame(*totals))
        return reply.sequence, reply.detection, reply.detection_age, reply.missed_detection_count

    assert decode_totals(1, 0, 1) == (0, None, 0, 0)
    assert decode_totals(2, 1, 0) == (1, DETECTION, 0, 0)
    assert decoder.decode(make_detector_frame(2, 1, 0)) is None
    assert decode_totals(3, 1, 1) == (2, None, 0, 0)
    assert decode_totals(7, 2, 2) == (6, DETECTION, 2, 0)
    assert decode_totals(1000, 5, 300) == (999, DETECTION, 300, 2)
    for total in (30_000, 60_000):
        decode_totals(total, total - 1000, 0)
    assert decode_totals(70_000, 66_000, 9) == (69_999, DETECTION, 9, 6999)
