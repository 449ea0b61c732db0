"""`SpikeCounter` against a sum."""

import pytest

from rtl.unrolled.spike_counter import SpikeCounter
from sim.tests.blocks.bench import check_stream, make_spike_vectors, pack_fields


@pytest.mark.parametrize(("channel_count", "pool"), [(3, 8), (4, 2), (1, 4), (5, 1)])
def test_counts_are_output_in_channel_order(channel_count, pool):
    spikes = make_spike_vectors(12 * channel_count, pool).reshape(12, channel_count, pool)
    inputs = map(pack_fields, spikes.swapaxes(1, 2).reshape(-1, channel_count))
    expected = spikes.sum(axis=-1).ravel().tolist()
    assert {0, pool} <= set(expected)
    cycle_count = check_stream(SpikeCounter(channel_count, pool), inputs, expected)
    assert cycle_count == 12 * (pool + channel_count) - 1
