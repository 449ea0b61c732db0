import numpy as np
import pytest
from amaranth import Fragment
from amaranth.hdl import MemoryInstance

from quant.ir.layers import Dense
from rtl.layers.event_encoder import (
    AddressEventEncoder,
    MultichannelEventEncoder,
    compute_encoder_queue_geometry,
    make_event_encoder,
)
from rtl.lib.fifo import Fifo
from sim.tests.blocks.bench import check_stream, encode_events, make_spike_vectors, pack_fields
from tests.networks import make_layer


@pytest.mark.parametrize(("input_count", "width"), [(5, 1), (24, 8), (15, 3)])
def test_encoder_takes_one_cycle_per_spike_or_empty_beat(input_count, width):
    vectors = make_spike_vectors(30, input_count)
    beats = vectors.reshape(-1, width)
    expected = [event for vector in vectors for event in encode_events(vector, width)]
    encoder = AddressEventEncoder(input_count, width)
    cycle_count = check_stream(encoder, map(pack_fields, beats), expected)
    assert cycle_count == beats.sum(axis=1).clip(min=1).sum() + 1


@pytest.mark.parametrize(("width", "stride", "pool"), [(3, 3, 4), (3, 4, 1), (2, 5, 2)])
def test_pooled_beats_share_their_indices(width, stride, pool):
    vectors = make_spike_vectors(20, 3 * pool * width)
    index_width = (3 * stride - 1).bit_length()
    expected = []
    for beats in vectors.reshape(len(vectors), -1, width):
        indices = [beat // pool * stride + bit for beat, bit in np.argwhere(beats).tolist()]
        expected += [index | 1 << index_width for index in indices]
        if not beats[-1].any():
            expected.append(2 * stride)
        expected[-1] |= 2 << index_width
    encoder = AddressEventEncoder(3 * stride, width, stride=stride, pool=pool)
    check_stream(encoder, map(pack_fields, vectors.reshape(-1, width)), expected)


def test_multichannel_encoder_sends_vectors_in_channel_order():
    vectors = make_spike_vectors(45, 15)
    beats = vectors.reshape(-1, 3, 15).swapaxes(1, 2).reshape(-1, 3)
    expected = [event for vector in vectors for event in encode_events(vector, 1)]
    check_stream(MultichannelEventEncoder(15, 3), map(pack_fields, beats), expected)


def test_multichannel_encoder_latency():
    expected = encode_events(np.array([True]), 1)
    assert check_stream(MultichannelEventEncoder(1, 1), [1], expected) == Fifo.latency + 3


def iter_memory_sizes(fragment):
    if isinstance(fragment, MemoryInstance):
        yield fragment._data.depth, fragment._data.shape
    for child, *_ in fragment.subfragments:
        yield from iter_memory_sizes(child)


@pytest.mark.parametrize(("interleave", "row_count"), [(1, 1), (2, 1), (2, 2)])
def test_queue_geometry_matches_the_elaborated_encoder(interleave, row_count):
    layer = make_layer(Dense, "dense", np.ones((2, 12)), interleave=interleave)
    depth, width, queue_count = compute_encoder_queue_geometry(layer, 2, row_count)
    fragment = Fragment.get(make_event_encoder(layer, 2, row_count), None)
    assert list(iter_memory_sizes(fragment)) == [(depth, width)] * queue_count
