import numpy as np
import pytest

from rtl.frontend.sample_flags import SampleFlagCombiner
from sim.tests.blocks.bench import check_stream, pack_fields


@pytest.mark.parametrize(
    ("window_count", "sample_hop"), [(1, 1), (1, 3), (2, 1), (4, 4), (5, 2), (6, 3), (3, 7)]
)
def test_sample_is_idle_if_all_windows_are_and_has_a_gap_if_any_has(window_count, sample_hop):
    rng = np.random.default_rng(0)
    rate = 0.5 / window_count
    idle = rng.random(150) > rate
    gap = rng.random(150) < rate
    expected = [
        pack_fields([idle[start:][:window_count].all(), gap[start:][:window_count].any()])
        for start in range(0, len(idle) - window_count + 1, sample_hop)
    ]
    assert len({*expected}) == 4
    inputs = map(pack_fields, zip(idle, gap, strict=True))
    check_stream(SampleFlagCombiner(window_count, sample_hop), inputs, expected)
