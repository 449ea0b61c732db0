from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensing import preprocessing, recordings
from sensing.settings import DISC, PreprocessingConfig
from tests.recordings import generate_noise
from tests.sensing.synthetic import SMALL_SETTINGS


@given(st.integers(2, 20), st.integers(1, 9), st.integers(1, 4), st.sampled_from([None, 60.0]))
def test_windows_match_the_direct_computation(packet_count, hop, row_count, clamp):
    cir = generate_noise(61, 8).astype(complex) * np.linspace(1, 1.1, 8) + 500
    settings = PreprocessingConfig(
        packet_count, hop, row_count, first_bin=1, stop_bin=7, clamp=clamp
    )
    actual = preprocessing.compute_windows(cir, settings)
    centred = cir[:, 1:7] - cir[:, 1:7].mean(axis=0)
    starts = range(0, len(cir) - packet_count + 1, hop)
    assert len(actual.bins) == len(starts)
    for window_index, start in enumerate(starts):
        components = np.stack([centred.real, centred.imag])[:, start : start + packet_count]
        differences = np.diff(components, axis=1, prepend=components[:, :1])
        lower_quartile, upper_quartile = np.percentile(differences, [25, 75], axis=1)
        best_bins = np.argsort(-np.hypot(*upper_quartile - lower_quartile))[:row_count]
        np.testing.assert_array_equal(actual.bins[window_index], best_bins)
        rows = components[..., best_bins].swapaxes(1, 2).clip(-(clamp or np.inf), clamp or np.inf)
        rows -= rows.min(axis=-1, keepdims=True)
        value_range = rows.max(axis=-1, keepdims=True)
        expected = np.where(value_range > 0, rows / value_range.clip(min=1e-9), 0.5)
        np.testing.assert_allclose(actual.rows[:, window_index], expected, atol=1e-3)


def test_windows_match_the_reference_implementation(reference):
    recording = recordings.read_recording(reference / "scae/disc_layout/PERSON1/WALKING_1_1.mat")
    expected = np.load(reference / "scae/expected/preprocessing.npz")
    actual = preprocessing.compute_windows(recording.cir, DISC)
    assert len(actual.bins) == 19
    np.testing.assert_array_equal(actual.bins[:18], expected["bins"])
    np.testing.assert_allclose(actual.rows[:, :18], expected["x"], atol=1e-6)


def test_constant_rows_become_mid_scale():
    (sample,), *_ = preprocessing.compute_samples(np.full((40, 3), 7 + 2j), SMALL_SETTINGS)
    assert (sample == 128).all()


def test_nan_bins_are_skipped_and_unusable_samples_are_counted():
    cir = generate_noise(120, 4)
    expected, *_ = preprocessing.compute_samples(cir[:, :3], SMALL_SETTINGS)
    cir[:, 3] = np.nan
    cir[100] = np.inf
    actual, nan_sample_count, _ = preprocessing.compute_samples(cir, SMALL_SETTINGS)
    assert len(expected) == 6
    assert nan_sample_count == 2
    np.testing.assert_array_equal(actual, expected[:4])


@pytest.mark.parametrize("sample_hop", [1, 2, 9])
@pytest.mark.parametrize("window_hop", [3, 8, 21])
@pytest.mark.parametrize("block_values", [1, 300])
def test_result_is_independent_of_the_block_size(block_values, window_hop, sample_hop, monkeypatch):
    settings = replace(SMALL_SETTINGS, clamp=80.0, window_hop=window_hop, sample_hop=sample_hop)
    cir = generate_noise(700, 4) + np.linspace(0, 90, 700, dtype="f")[:, None]
    cir[333, 1] = np.nan
    expected_codes = np.rint(preprocessing.compute_windows(cir, settings).rows * 255)
    expected_statistics = [
        sample.statistics for sample in preprocessing.iter_samples(cir, settings)
    ]
    monkeypatch.setattr(preprocessing, "_READ_VALUES", block_values)
    samples = list(preprocessing.iter_samples(cir, settings))
    first_windows = range(0, expected_codes.shape[1] - 3, sample_hop)
    assert [sample.start for sample in samples] == [index * window_hop for index in first_windows]
    for sample, index in zip(samples, first_windows, strict=True):
        np.testing.assert_array_equal(sample.codes, expected_codes[:, index : index + 4])
    assert [sample.statistics for sample in samples] == expected_statistics
