import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sensing.framing import FrameBuffer


@given(st.integers(1, 6), st.integers(1, 9), st.lists(st.integers(0, 14), max_size=12))
def test_frames_are_independent_of_the_blocks(length, hop, block_lengths):
    stream = np.arange(2 * sum(block_lengths)).reshape(-1, 2)
    buffer = FrameBuffer(length, hop)
    frames = []
    stop = 0
    for block_length in block_lengths:
        block = stream[stop : stop + block_length].copy()
        stop += block_length
        frames += buffer.push_frames(block).tolist()
        block[:] = -1  # a caller may reuse its array
        starts = range(0, stop - length + 1, hop)
        assert frames == [stream[start : start + length].tolist() for start in starts]
        assert buffer.frame_count == len(starts)
