import numpy as np
import pytest

from sensing import activity, fixed_point, preprocessing
from tests.sensing.synthetic import FRONT_END_SETTINGS, generate_recording

ACTIVE_TONE_RATIO = 6  # the tone's amplitude over the noise's standard deviation


def generate_recordings(noise_stds, tone_ratio, first_seed):
    return [
        generate_recording(seed, noise_std, tone_ratio * noise_std)
        for seed, noise_std in enumerate(noise_stds * 30, first_seed)
    ]


def measure_activity(cirs):
    return np.array([preprocessing.compute_samples(cir, FRONT_END_SETTINGS)[2][0] for cir in cirs])


@pytest.mark.parametrize("noise_stds", [[50], [5, 50, 500]], ids=["constant", "variable"])
def test_float_and_fixed_point_detectors_separate_noise_from_activity(noise_stds):
    training_activity = measure_activity(generate_recordings(noise_stds, ACTIVE_TONE_RATIO, 0))
    settings = activity.fit_thresholds(FRONT_END_SETTINGS, training_activity)
    config = fixed_point.FrontEndConfig.from_preprocessing(settings)
    for tone_ratio, expected_idle in ((0, True), (ACTIVE_TONE_RATIO, False)):
        cirs = generate_recordings(noise_stds, tone_ratio, 1000)
        for cir in cirs:
            raw = fixed_point.digitize_recording(cir, settings)
            _, is_idle = fixed_point.run_front_end(raw, config)
            assert is_idle.tolist() == [expected_idle]
        assert set(activity.detect_idle(measure_activity(cirs), settings)) == {expected_idle}


@pytest.mark.parametrize("noise_stds", [[50], [5, 50, 500]], ids=["constant", "variable"])
def test_no_sample_is_idle_without_thresholds(noise_stds):
    noise_activity = measure_activity(generate_recordings(noise_stds, 0, 0))
    assert not activity.detect_idle(noise_activity, FRONT_END_SETTINGS).any()
