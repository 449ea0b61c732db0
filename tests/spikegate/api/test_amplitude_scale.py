"""A recording at another scale gets the same classes, or an error that names the scale."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import spikegate
from model.training.checkpoint import load_checkpoint
from sensing import clips, preprocessing, scale
from sensing.preparation import calibrate_activity_detector
from sensing.simulator.channel import RecordingSpec
from spikegate.support.errors import UserError
from tests.recordings import generate_noise, write_clip_list

NETWORK = spikegate.load(Path(__file__).parents[2] / "formats/version1/convolutional.npz")
NOISE = generate_noise(1760, 4) / 10


def add_movement(amplitude):
    return NOISE + np.outer(np.exp(0.9j * np.arange(1760)), [0, amplitude, 0, 0])


def replace_settings(settings):
    return replace(NETWORK, about=replace(NETWORK.about, preprocessing=settings))


@pytest.fixture(params=["host", "front end"])
def classify(request, tmp_path):
    def classify_recording(cir, network=NETWORK):
        np.save(path := tmp_path / "a.npy", cir)
        if request.param == "host":
            answers = spikegate.run(network, spikegate.read_samples(path, network))
        else:
            answers = spikegate.run_raw(network, path)
        return {"idle" if answer.idle else answer.winner for answer in answers}

    return classify_recording


def test_training_scale_is_accepted(classify):
    assert classify(add_movement(200)) == {1}
    assert classify(NOISE) == classify(0 * NOISE) == {"idle"}


@pytest.mark.parametrize(("factor", "side"), [(1 / 4, "below"), (2**-15, "below"), (1000, "above")])
def test_different_scale_is_refused(factor, side, classify):
    with pytest.raises(UserError, match=f"a.npy: .*amplitude scale is {side} training's"):
        classify(factor * add_movement(200))


def test_larger_scale_preserves_class_without_clamp(classify):
    network = replace_settings(replace(NETWORK.about.preprocessing, clamp=None))
    assert classify(8 * add_movement(200), network) == classify(add_movement(200), network)
    with pytest.raises(UserError, match="amplitude scale is below"):
        classify(add_movement(200) / 4, network)


def test_stored_noise_floor_separates_weak_movement_from_a_small_scale(classify, tmp_path):
    network = replace_settings(
        calibrate_activity_detector(
            NETWORK.about.preprocessing, clips.find_clips(write_clip_list(tmp_path))
        )
    )
    assert classify(add_movement(60), network) == {"idle"}
    with pytest.raises(UserError, match="amplitude scale is below"):
        classify(0.3 * add_movement(200), network)


def test_quietest_training_scene_is_at_the_correct_scale():
    statistics = np.zeros(1000, preprocessing.STATISTICS)
    statistics["noise_floor"] = statistics["best_bin_noise"] = np.geomspace(0.01, 1, 1000)
    statistics["peak"] = NETWORK.about.preprocessing.gate_peak / 2
    statistics["contrast"] = 100
    settings = scale.add_training_scale(NETWORK.about.preprocessing, statistics)
    assert scale.find_scale_error(statistics, settings) is None
    statistics["noise_floor"][7] /= 4
    statistics["best_bin_noise"][7] = statistics["peak"][7]  # movement in every window
    assert scale.find_scale_error(statistics, settings)[0] == 7


def test_har_accepts_a_weak_movement_from_its_training_data():
    settings = load_checkpoint(Path(spikegate.__file__).parent / "bundled/har.pt")[1].preprocessing
    cir = RecordingSpec(0, 1, "hands", 9, 7481).simulate_cir()
    statistics = next(preprocessing.iter_samples(cir, settings)).statistics.reshape(1)
    assert statistics["peak"] < settings.gate_peak
    assert scale.find_scale_error(statistics, settings) is None


def test_front_end_refuses_to_round_divided_integers():
    network = replace_settings(replace(NETWORK.about.preprocessing, gain=1.0, clamp=None))
    cir = add_movement(2000)
    assert list(spikegate.run_raw(network, cir)) and list(spikegate.run_raw(network, cir.round()))
    with pytest.raises(UserError, match=r"amplitude scale is below .* binary fractions"):
        list(spikegate.run_raw(network, cir.round() / 4))


def test_front_end_refuses_a_signal_that_rounds_to_zero_without_a_gate():
    settings = replace(NETWORK.about.preprocessing, gate_peak=None, gate_contrast=None)
    with pytest.raises(UserError, match="scale is too small for the front end"):
        list(spikegate.run_raw(replace_settings(settings), add_movement(200) / 32768))
