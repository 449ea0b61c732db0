import numpy as np
import pytest

from rtl.lib.deserializer import ByteDeserializer
from sim.tests.blocks.bench import check_stream, pack_fields


@pytest.mark.parametrize(("width", "byte_count"), [(3, 1), (16, 2), (21, 3)])
def test_deserializer_assembles_little_endian_beats(width, byte_count):
    beats = np.random.default_rng(0).integers(0, 256, (30, byte_count))
    expected = [pack_fields(beat, 8) % 2**width for beat in beats]
    cycle_count = check_stream(ByteDeserializer(width), beats.ravel(), expected)
    assert cycle_count == len(beats) * (byte_count + 1) - 1
