"""Compares the fixed-point front end with the floating-point preprocessing."""

from dataclasses import replace

import numpy as np
import pytest

from sensing import fixed_point, preprocessing
from sensing.fixed_point import FrontEndConfig
from spikegate.support.errors import UserError
from tests.sensing.synthetic import FRONT_END_SETTINGS, generate_recording


@pytest.mark.parametrize("packet_count", [13, 14, 15, 16])
def test_unclamped_codes_differ_only_in_rounding_ties(packet_count):
    settings = replace(FRONT_END_SETTINGS, packets=packet_count)
    cir = generate_recording(0, 300, sample_count=2)
    raw = fixed_point.digitize_recording(cir, settings)
    codes, _ = fixed_point.run_front_end(raw, FrontEndConfig.from_preprocessing(settings))
    difference = codes.astype(int) - preprocessing.compute_samples(cir, settings)[0]
    assert set(difference.ravel()) <= {0, 1}
    assert difference.mean() < 0.01


def test_clutter_estimate_converges_and_is_causal():
    settings = replace(FRONT_END_SETTINGS, clamp=150)
    config = FrontEndConfig.from_preprocessing(settings)
    cir = generate_recording(0, 100, sample_count=5)
    raw = fixed_point.digitize_recording(cir, settings)
    codes, _ = fixed_point.run_front_end(raw, config)
    float_codes, *_ = preprocessing.compute_samples(cir, settings)
    assert np.abs(codes[-1] - float_codes[-1].astype(int)).mean() < 1.5
    prefix_codes, _ = fixed_point.run_front_end(raw[: config.count_packets(2)], config)
    np.testing.assert_array_equal(prefix_codes, codes[:2])


@pytest.mark.parametrize("window_hop", [8, 20])
@pytest.mark.parametrize("block_count", [2, 300])
def test_result_is_independent_of_the_block_size(block_count, window_hop):
    settings = replace(FRONT_END_SETTINGS, clamp=150, window_hop=window_hop, windows=5)
    config = FrontEndConfig.from_preprocessing(settings)
    raw = fixed_point.digitize_recording(generate_recording(0, 100, sample_count=2), settings)
    blocks = np.array_split(raw, block_count)
    actual = [codes for codes, _ in fixed_point.iter_samples(blocks, config)]
    assert len(actual) == config.count_samples(len(raw))
    np.testing.assert_array_equal(actual, fixed_point.run_front_end(raw, config)[0])


@pytest.mark.parametrize("sample_hop", [1, 2, 5, 7])
def test_detector_samples_are_slices_of_the_window_stream(sample_hop):
    cir = generate_recording(0, 100, sample_count=2)
    cir[300:330] *= 8
    settings = replace(FRONT_END_SETTINGS, clamp=150, gate_peak=600, windows=1)
    raw = fixed_point.digitize_recording(cir, settings)
    window_codes, window_idle = fixed_point.run_front_end(
        raw, FrontEndConfig.from_preprocessing(settings)
    )
    settings = replace(settings, windows=5, sample_hop=sample_hop, gate_contrast=1000)
    config = FrontEndConfig.from_preprocessing(settings, is_detector=True)
    samples = list(fixed_point.iter_samples(np.array_split(raw, 50), config))

    starts = range(0, len(window_codes) - 4, sample_hop)
    assert config.count_samples(len(raw)) == len(starts)
    assert config.count_packets(len(starts)) == (starts[-1] + 4) * 8 + 16
    assert {is_idle for _, is_idle in samples} == {False, True}
    for start, (codes, is_idle) in zip(starts, samples, strict=True):
        np.testing.assert_array_equal(codes, np.hstack(window_codes[start : start + 5]))
        assert is_idle == window_idle[start : start + 5].all()


@pytest.mark.parametrize("window_hop", [8, 20])
def test_single_packets_in_a_reused_array_equal_one_block(window_hop, monkeypatch):
    monkeypatch.setattr(fixed_point, "_MAX_CHUNK_WORDS", 500)
    settings = replace(FRONT_END_SETTINGS, clamp=150, gate_peak=300, window_hop=window_hop)
    config = FrontEndConfig.from_preprocessing(settings)
    raw = fixed_point.digitize_recording(generate_recording(0, 100), settings)
    expected = fixed_point.FrontEnd(config).push(raw)
    assert set(expected.has_peak) == {False, True}

    front_end = fixed_point.FrontEnd(config)
    block = np.empty_like(raw[:1])
    outputs = []
    for packet in raw:
        block[0] = packet
        outputs.append(front_end.push(block))
    codes, has_peak, _ = zip(*outputs, strict=True)
    np.testing.assert_array_equal(np.concatenate(codes, axis=1), expected.codes)
    np.testing.assert_array_equal(np.concatenate(has_peak), expected.has_peak)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (20_000, "40000 at a gain of 2")])
def test_value_outside_int16_is_refused(value, message):
    cir = np.full((1, 6), value, complex)
    with pytest.raises(UserError, match=message):
        fixed_point.digitize_recording(cir, replace(FRONT_END_SETTINGS, gain=2))
