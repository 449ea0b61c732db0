"""The activity detector, which classifies a sample as idle by the scores of its range bins.

Min-max scaling amplifies noise to full scale, so the network cannot detect an empty room.
"""

from dataclasses import replace

import numpy as np

from sensing import preprocessing
from sensing.settings import PreprocessingConfig
from spikegate.support.arrays import NumpyArray

# The peak threshold is this factor times this quantile of the training samples' peak scores.
_PEAK_FACTOR = 0.7
_PEAK_QUANTILE = 0.005
_MAX_FALSE_NEGATIVE_RATE = 0.01  # fraction of training samples that the contrast test may reject
_NOISE_FALSE_POSITIVE_RATE = 0.003  # fraction of white-noise samples that pass the contrast test
_NOISE_BIN_COUNT = 1000  # simulated to estimate the distribution of white noise's energy


def detect_idle(activity: NumpyArray, settings: PreprocessingConfig) -> NumpyArray:
    """Return whether each sample fails the peak test or the contrast test.

    `activity` is (samples, 2), from `preprocessing.get_activity`.
    """
    is_weak, is_uniform = compare_thresholds(activity, settings)
    return is_weak | is_uniform


def compare_thresholds(activity: NumpyArray, settings: PreprocessingConfig) -> NumpyArray:
    """Return (2, samples): whether the peak, and whether the contrast, is at most its threshold."""
    thresholds = [settings.gate_peak, settings.gate_contrast]
    return (activity <= [-1 if threshold is None else threshold for threshold in thresholds]).T


def fit_thresholds(settings: PreprocessingConfig, activity: NumpyArray) -> PreprocessingConfig:
    """Return `settings` with `gate_peak` and `gate_contrast` fitted to active samples.

    `activity` is (samples, 2), from `preprocessing.get_activity`. The peak test rejects noise whose
    level is constant. The contrast test rejects noise whose level differs between recordings: its
    threshold is just above the contrast of white noise.
    """
    from scipy.stats import norm

    peaks, contrasts = activity.T
    noise_shape = (2, _NOISE_BIN_COUNT, settings.packets_per_sample)
    noise = np.random.default_rng(0).standard_normal(noise_shape, np.float32)
    energy = (preprocessing.compute_scores(noise, settings) ** 2).mean(axis=0)
    z_score = norm.isf(_NOISE_FALSE_POSITIVE_RATE / settings.used_bin_count)
    noise_contrast = 1 + z_score * energy.std() / energy.mean()
    contrast = float(min(noise_contrast, np.quantile(contrasts, _MAX_FALSE_NEGATIVE_RATE)))
    return replace(
        settings,
        gate_peak=_PEAK_FACTOR * float(np.quantile(peaks, _PEAK_QUANTILE)),
        gate_contrast=contrast if contrast > 1 else None,
    )
