"""`EventReplayBuffer` against a list model."""

import numpy as np

from rtl.unrolled.replay import EventReplayBuffer
from sim.tests.blocks.bench import NO_STALLS, check_stream, encode_events, make_spike_vectors


def test_each_vector_is_repeated():
    vectors = [encode_events(vector, 1) for vector in make_spike_vectors(25, 8)]
    inputs = [event for events in vectors for event in events]
    expected = [event for events in vectors for event in events * 3]
    check_stream(EventReplayBuffer(8, 3), inputs, expected)


def test_latency_matches_the_attribute():
    events = encode_events(np.zeros(8, bool), 8)
    cycle_count = check_stream(EventReplayBuffer(8, 1), events, events, [NO_STALLS])
    assert cycle_count == EventReplayBuffer.latency
