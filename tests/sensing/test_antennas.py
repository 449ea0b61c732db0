"""A selection of antennas, from training's settings to the samples and the front end's input."""

import numpy as np
import pytest
import scipy.io

from sensing import fixed_point
from sensing.clips import Clip
from sensing.defaults import derive_preprocessing_config
from sensing.preparation import prepare_samples
from sensing.segments import iter_segments
from sensing.selection import Selection
from sensing.settings import PREPROCESSING_SCHEMA
from spikegate.support.errors import UserError
from tests.recordings import generate_noise

BEAMS = np.stack([generate_noise(160, 128, seed) for seed in range(3)])
BEAMS[:, :, :10] *= 50  # the bins outside DISC's range would otherwise take every row
BEAMS[:, :, 120:] *= 50


@pytest.fixture
def write_clip(tmp_path):
    def write_array(cir, antenna=None, name="a.npy"):
        if name.endswith(".mat"):
            scipy.io.savemat(tmp_path / name, {"FRAMES": {"CIR": cir}})
        else:
            np.save(tmp_path / name, cir)
        return Clip(tmp_path / name, selection=Selection(antenna=antenna))

    return write_array


def derive_stored_settings(clips, **overrides):
    settings = derive_preprocessing_config(clips, **overrides)
    return PREPROCESSING_SCHEMA.decode(PREPROCESSING_SCHEMA.encode(settings), "preprocessing")


@pytest.mark.parametrize(
    ("name", "overrides"),
    [("a.mat", {}), ("a.npy", {"first_bin": 10, "stop_bin": 120, "clamp": 150})],
)
def test_used_bins_of_all_antennas_compete_without_an_option(name, overrides, write_clip):
    settings = derive_stored_settings([write_clip(BEAMS, "all", name)], **overrides)
    assert settings.used_bin_count == 330
    clip = write_clip(BEAMS, None, name)
    flat_clip = write_clip(np.hstack(BEAMS[:, :, 10:120]), name="flat.npy")
    flat_settings = derive_stored_settings([flat_clip], clamp=150)
    np.testing.assert_array_equal(
        prepare_samples([clip], settings).codes, prepare_samples([flat_clip], flat_settings).codes
    )
    for segment in iter_segments([clip], settings):
        words = fixed_point.digitize_recording(segment.packets[:], settings)
    for antenna, beam in enumerate(BEAMS):
        np.testing.assert_array_equal(words[:, antenna::3] @ [1, 1j], beam[:, 10:120])


@pytest.mark.parametrize("name", ["a.mat", "a.npy"])
@pytest.mark.parametrize(
    ("cir", "antenna", "expected_index"), [(BEAMS, None, 1), (BEAMS, 0, 0), (BEAMS[2], None, 2)]
)
def test_antenna_of_training_is_the_default(name, cir, antenna, expected_index, write_clip):
    settings = derive_stored_settings([write_clip(BEAMS, 1, name)])
    segments = iter_segments([write_clip(cir, antenna, name)], settings)
    np.testing.assert_array_equal(next(segments).packets[:], BEAMS[expected_index])


def test_training_on_different_antennas_stores_no_default(write_clip):
    settings = derive_stored_settings([write_clip(BEAMS, 1), write_clip(BEAMS, 2)])
    with pytest.raises(UserError, match="holds 3 antennas"):
        prepare_samples([write_clip(BEAMS)], settings)


@pytest.mark.parametrize(
    ("training_antenna", "cir", "antenna", "message"),
    [
        ("all", BEAMS[:2], None, "training used 3 antennas together, and the selected data has 2"),
        ("all", BEAMS, 0, "the selected data has 1"),
        ("all", np.hstack(BEAMS), None, "the selected data has 1"),
        ("all", BEAMS[..., :100], None, "it has 100 range bins, and training's had 128"),
        ("all", BEAMS.swapaxes(1, 2), None, "128 packets and 160 range bins.*transposed"),
        (0, BEAMS, "all", "all 3 of its antennas are selected, and training used one"),
    ],
)
def test_other_antennas_than_trainings_are_refused(
    training_antenna, cir, antenna, message, write_clip
):
    settings = derive_stored_settings([write_clip(BEAMS, training_antenna)])
    with pytest.raises(UserError, match=f"b.npy: .*{message}"):
        prepare_samples([write_clip(cir, antenna, "b.npy")], settings)
