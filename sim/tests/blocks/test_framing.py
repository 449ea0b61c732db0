"""`Framer` and `Deframer` against the host's `Frame`."""

import numpy as np

from boards.protocol import END, ESCAPE, ESCAPED, Frame, FrameKind
from rtl.interfaces.link.framing import Deframer, Framer
from sim.tests.blocks.bench import INPUT_STALLS, NO_STALLS, check_stream

LAST = 1 << 8  # in a TX_BEAT
FRAME_END = 1 << 8  # in an RX_BEAT
CRC_OK = 1 << 9
BODY_BYTES = [0, END, ESCAPE, ESCAPED[END]]
FRAMES = [
    Frame(
        FrameKind.DATA,
        number,
        bytes(np.random.default_rng(number).choice(BODY_BYTES, number % 7).tolist()),
    )
    for number in range(256)
]


def list_content_bytes(frame):
    return [frame.kind, frame.number, *frame.body]


def test_framer_matches_the_host_encoder():
    frames = FRAMES[END - 4 : ESCAPE + 4]  # includes the numbers that need escaping, END and ESCAPE
    beats = []
    for frame in frames:
        beats += list_content_bytes(frame)
        beats[-1] |= LAST
    check_stream(Framer(), beats, list(b"".join(frame.encode() for frame in frames)))


def test_deframer_removes_escaping_and_flags_corrupt_frames():
    wire_bytes = [END, END]
    expected = []
    for frame in FRAMES:
        corrupt = frame.number % 3 == 0
        wire_bytes += [frame.kind ^ corrupt, *frame.encode()[1:]]
        expected += [frame.kind ^ corrupt, *list_content_bytes(frame)[1:]]
        expected.append(FRAME_END if corrupt else FRAME_END | CRC_OK)

    def mask_undefined_bits(beat):
        return beat & (FRAME_END | CRC_OK) if beat & FRAME_END else beat & 0xFF

    check_stream(Deframer(), wire_bytes, expected, [NO_STALLS, INPUT_STALLS], mask_undefined_bits)
