import numpy as np

from sensing.clutter import ClutterTracker
from sensing.settings import PreprocessingConfig

SETTINGS = PreprocessingConfig(packets=2, window_hop=2)


def track_window_means(means):
    cir = np.repeat(np.array(means, np.complex64), 2)[:, None]
    return ClutterTracker(SETTINGS).update(cir)[:, 0]


def test_time_constant_doubles_with_the_window_count():
    real, imaginary = track_window_means([8 + 1j, 16 + 1j, 4 + 1j, 24 + 1j])
    assert real.tolist() == [8, 12, 8, 12]  # the weights are 1, 1/2, 1/2 and 1/4
    assert imaginary.tolist() == [1, 1, 1, 1]


def test_time_constant_is_limited():
    assert track_window_means([0] * 1000 + [128])[0, -1] == 1


def test_windows_without_finite_values_are_skipped():
    assert track_window_means([np.nan, 8, np.inf, 16])[0].tolist() == [0, 8, 8, 12]
