"""`StepSerializer` against a transposition."""

import numpy as np
import pytest

from rtl.unrolled.step_serializer import StepSerializer
from sim.tests.blocks.bench import check_stream, pack_fields


@pytest.mark.parametrize(("step_count", "beat_count"), [(2, 14), (3, 5)])
def test_steps_are_output_in_order_at_one_beat_per_cycle(step_count, beat_count):
    values = np.random.default_rng(0).integers(0, 8, (6, beat_count, step_count))
    inputs = [pack_fields(beat, 3) for beat in values.reshape(-1, step_count)]
    expected = values.swapaxes(1, 2).ravel().tolist()
    cycle_count = check_stream(StepSerializer(3, step_count, beat_count), inputs, expected)
    assert cycle_count == len(expected) - 1 + StepSerializer.latency
