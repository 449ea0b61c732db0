import numpy as np
import pytest

from sensing.augmentation import Augmentation


@pytest.mark.parametrize("speed", [0.7, 1.0, 1.5])
def test_speed_scales_the_doppler_shift(speed):
    tone = np.exp(0.2j * np.arange(1000))[:, None]
    resampled = Augmentation(speed).resample_clip(tone, 400, 600, np.random.default_rng(0))
    assert len(resampled) == 200
    np.testing.assert_allclose(np.angle(resampled[1:] / resampled[:-1]), 0.2 * speed, rtol=0.02)
