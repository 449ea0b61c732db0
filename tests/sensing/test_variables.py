import numpy as np
import pytest

from sensing import recordings
from sensing.clips import Clip
from sensing.defaults import derive_preprocessing_config
from sensing.preparation import prepare_samples
from sensing.selection import Selection
from spikegate.support.errors import UserError
from tests.recordings import generate_noise
from tests.sensing.mat_files import MAT_WRITERS
from tests.sensing.synthetic import SMALL_SETTINGS

CIR = generate_noise(130, 5)
OTHER_CIR = generate_noise(130, 5, seed=1)


@pytest.fixture(params=MAT_WRITERS)
def write_mat(request, tmp_path):
    def write_variables(**variables):
        MAT_WRITERS[request.param](tmp_path / "a.mat", variables)
        return tmp_path / "a.mat"

    return write_variables


def test_only_candidate_is_read_without_disc_settings(write_mat):
    path = write_mat(
        note="desk", time=np.arange(130.0), calibration=CIR[0], image=CIR.real, radar={"iq": CIR}
    )
    np.testing.assert_array_equal(recordings.read_recording(path).cir, CIR)
    settings = derive_preprocessing_config([Clip(path)])
    assert (settings.first_bin, settings.stop_bin, settings.bins) == (0, None, 5)
    assert (settings.clamp, settings.packet_rate, settings.range_step) == (None, None, None)


def test_named_variable_has_the_metadata_of_its_innermost_struct(write_mat):
    path = write_mat(
        FRAMES={"CIR": OTHER_CIR},
        radar={"rx": {"iq": CIR, "packet_rate": 500}, "range_start": 0.25},
        other={"range_step": 9},
        packet_rate=1000,
        range_step=0.5,
    )
    recording = recordings.read_recording(path, Selection(variable="radar.rx.iq"))
    np.testing.assert_array_equal(recording.cir, CIR)
    assert (recording.packet_rate, recording.range_start, recording.range_step) == (500, 0.25, 0.5)
    assert not recording.is_disc
    assert recordings.read_recording(path, Selection(variable="frames.cir")).is_disc


@pytest.mark.parametrize(
    ("variable", "problem"),
    [
        (None, "has no FRAMES.CIR, and several arrays"),
        ("rx3", "has no array 'rx3'"),
        ("radar", "has no array 'radar'"),
    ],
)
def test_ambiguous_or_absent_variable_lists_the_arrays(variable, problem, write_mat):
    path = write_mat(note="desk", rx1=CIR, radar={"rx2": CIR}, packet_rate=1)
    listing = r"radar.rx2, complex of shape \(130, 5\); rx1, complex of .*; note, text [^;]*$"
    with pytest.raises(UserError, match=f"a.mat: {problem}.*--variable.*: {listing}"):
        recordings.read_recording(path, Selection(variable=variable))


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"data": CIR.real}, "data is float32 of shape .* must be complex"),
        ({"a": CIR.real, "b": 1}, "no array of complex values or I/Q pairs.* a, float32"),
        ({"data": CIR, "packet_rate": "5"}, "packet_rate must be one real number, not text"),
        ({"data": CIR, "range_step": 0}, "range_step must be positive"),
    ],
)
def test_invalid_variable_is_refused(variables, message, write_mat):
    with pytest.raises(UserError, match=message):
        recordings.read_recording(write_mat(**variables))


def test_variables_of_an_archive_are_cached_separately(tmp_path):
    np.savez(tmp_path / "a.npz", cir=CIR, rx=CIR, RX=OTHER_CIR)
    np.save(tmp_path / "other.npy", OTHER_CIR)
    default_codes, named_codes, expected = (
        prepare_samples([clip], SMALL_SETTINGS).codes
        for clip in (
            Clip(tmp_path / "a.npz"),
            Clip(tmp_path / "a.npz", selection=Selection(variable="RX")),
            Clip(tmp_path / "other.npy"),
        )
    )
    np.testing.assert_array_equal(named_codes, expected)
    assert (default_codes != expected).any()


def test_variable_of_another_format_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", CIR)
    with pytest.raises(UserError, match=r"variable applies only to \.mat and \.npz"):
        recordings.read_recording(tmp_path / "a.npy", Selection(variable="cir"))
