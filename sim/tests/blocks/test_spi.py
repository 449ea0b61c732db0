import numpy as np
import pytest

from rtl.frontend.spi import MIN_CYCLES_PER_BIT, SpiTarget
from sim.tests.blocks.bench import run_testbench

WORDS = [[1, -2], [0x1234, -0x8000], [0x7FFF, 0x00FF]]
DESELECT_CYCLES = 12


def encode_packet(sequence_number):
    """Return the bits of a packet of `WORDS`, in transmission order."""
    packet = bytes([sequence_number]) + np.array(WORDS, "<i2").tobytes()
    return np.unpackbits(np.frombuffer(packet, np.uint8)).tolist()


def receive_packets(packets, *, starts_selected=False):
    """Return the output words and their gap flags, each as one list per packet."""
    target = SpiTarget(len(WORDS))
    deselected = [(0, 0, 1)] * DESELECT_CYCLES
    waveform = [] if starts_selected else [*deselected]
    for bits in packets:
        for bit in bits:
            waveform += [(0, bit, 0)] * (MIN_CYCLES_PER_BIT - 2) + [(1, bit, 0)] * 2
        waveform += [(0, 0, 0), *deselected]
    outputs = []

    async def drive_pins(context):
        for levels in waveform:
            for pin, level in zip((target.sck, target.copi, target.cs_n), levels, strict=True):
                context.set(pin, level)
            await context.tick()
            if context.get(target.o.valid):
                word = context.get(target.o.payload)
                outputs.append([*word.parts, word.gap])

    run_testbench(target, drive_pins)
    fields = np.reshape(outputs, (-1, len(WORDS), 3))
    return fields[..., :2].tolist(), fields[..., 2].tolist()


def test_valid_packets_have_no_gap_when_the_sequence_number_wraps():
    words, gaps = receive_packets([encode_packet(255), encode_packet(0)])
    assert words == [WORDS] * 2
    assert not np.any(gaps)


@pytest.mark.parametrize(
    ("invalid_packet", "next_sequence_number"),
    [
        (encode_packet(1)[:-1], 2),
        (encode_packet(1)[:40], 2),
        ([*encode_packet(1), 0], 2),
        (encode_packet(1) + [0] * 32, 2),
        (encode_packet(5), 6),
    ],
    ids=["one bit short", "two words short", "one bit long", "one word long", "out of sequence"],
)
def test_invalid_packet_is_marked_and_preserves_alignment(invalid_packet, next_sequence_number):
    packets = [encode_packet(0), invalid_packet, encode_packet(next_sequence_number)]
    words, gaps = receive_packets(packets)
    assert len(words) == 3 and words[0] == words[2] == WORDS
    assert gaps[1][-1] and not any(gaps[0] + gaps[2])


def test_packet_in_progress_at_reset_is_ignored():
    words, gaps = receive_packets([encode_packet(0)[20:], encode_packet(1)], starts_selected=True)
    assert words == [WORDS]
    assert not np.any(gaps)
