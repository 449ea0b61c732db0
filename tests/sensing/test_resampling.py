import numpy as np
import pytest

from sensing.resampling import resample_packets


@pytest.mark.parametrize(("speed", "packet_count"), [(0.5, 19), (1, 10), (1.5, 7), (4, 3), (10, 1)])
def test_ramp_is_scaled_in_time_in_any_blocks(speed, packet_count):
    cir = (np.arange(10)[:, None] * [1, 2j]).astype(np.complex64)
    resampled = resample_packets(cir, speed)
    expected = speed * np.arange(packet_count)[:, None] * [1, 2j]
    assert np.array_equal(resampled[:], expected)
    assert np.array_equal(np.concatenate([resampled[:2], resampled[2:]]), expected)
