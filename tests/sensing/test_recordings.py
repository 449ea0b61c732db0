from unittest.mock import patch

import numpy as np
import pytest
import scipy.io
from scipy.io.matlab._mio5 import VarWriter5

from sensing import numpy_files, recordings
from sensing.selection import Selection
from spikegate.support.errors import UserError
from tests.recordings import generate_noise
from tests.sensing.a121_files import convert_to_records, write_a121
from tests.sensing.mat_files import write_mat_v73

CIR = generate_noise(48, 5)
BEAMS = np.stack([CIR, 0 * CIR])


@pytest.fixture(autouse=True)
def stream_small_archives(monkeypatch):
    monkeypatch.setattr(numpy_files, "_MIN_STREAMED_BYTES", 0)


def write_disc_v73(path, values, dtype="f8"):
    write_mat_v73(path, {"FRAMES": {"CIR": convert_to_records(values, dtype)}})


def write_compact_mat(path):
    """Write a classic .mat file as MATLAB does, with integer-valued doubles stored as int16."""
    write_element = VarWriter5.write_element

    def write_narrowed_element(writer, values, mdtype=None):
        write_element(writer, values.astype("i2") if values.dtype == float else values, mdtype)

    with patch.object(VarWriter5, "write_element", write_narrowed_element):
        scipy.io.savemat(path, {"FRAMES": {"CIR": BEAMS.astype(complex)}})
    assert path.stat().st_size < 5 * BEAMS.size


FILE_WRITERS = {
    "classic.mat": lambda path: scipy.io.savemat(path, {"FRAMES": {"CIR": BEAMS, "N": 1}}),
    "one_beam.MAT": lambda path: scipy.io.savemat(path, {"frames": {"cir": CIR}}),
    "compact.mat": write_compact_mat,
    "v73.mat": lambda path: write_disc_v73(path, BEAMS),
    "v73_compact.mat": lambda path: write_disc_v73(path, CIR, "i2"),
    "a121.h5": lambda path: write_a121(path, [CIR]),
    "plain.npy": lambda path: np.save(path, np.asfortranarray(CIR.astype(complex))),
    "compressed.npz": lambda path: np.savez_compressed(path, CIR),
    "fortran.npz": lambda path: np.savez(path, np.asfortranarray(CIR)),
    "only.npz": lambda path: np.savez(path, CIR),
    "named.npz": lambda path: np.savez(path, cir=CIR, time=np.arange(48), packet_rate=500),
}


@pytest.mark.parametrize("name", FILE_WRITERS)
def test_every_format_gives_the_same_recording(name, tmp_path):
    FILE_WRITERS[name](tmp_path / name)
    recording = recordings.read_recording(tmp_path / name)
    np.testing.assert_array_equal(recording.cir, CIR)
    assert recording.is_disc == name.lower().endswith(".mat")
    expected_metadata = {"a121.h5": (1000, 0.05, 0.03), "named.npz": (500, None, None)}
    if name in expected_metadata:
        assert (
            recording.packet_rate,
            recording.range_start,
            recording.range_step,
        ) == expected_metadata[name]


@pytest.mark.parametrize(
    ("name", "write_file", "message"),
    [
        ("real.npy", lambda path: np.save(path, CIR.real), "must be complex"),
        ("two.npz", lambda path: np.savez(path, a=CIR, b=CIR), "no cir.* a, .* b, "),
        ("cut.mat", lambda path: path.write_bytes(b"MATLAB"), "truncated"),
        ("notes.txt", lambda path: path.touch(), "must be one of"),
    ],
)
def test_invalid_recording_is_refused(name, write_file, message, tmp_path):
    write_file(tmp_path / name)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        recordings.read_recording(tmp_path / name)


@pytest.mark.parametrize("name", FILE_WRITERS)
def test_every_format_reads_any_slice(name, tmp_path):
    FILE_WRITERS[name](tmp_path / name)
    with recordings.open_recording(tmp_path / name) as recording:
        for packet_slice in (
            slice(3, 20),
            slice(17, 40),
            slice(18, 19),
            slice(45, 99),
            slice(0, 2),
        ):
            np.testing.assert_array_equal(recording.cir[packet_slice], CIR[packet_slice])


@pytest.mark.parametrize("value", ["1000", np.nan, np.inf, [1, 2], [], 1j, True, b"1"])
@pytest.mark.parametrize("name", ["packet_rate", "range_start", "range_step"])
def test_malformed_metadata_is_refused_by_name(name, value, tmp_path):
    np.savez(tmp_path / "a.npz", cir=CIR, **{name: value})
    with pytest.raises(UserError, match=f"a.npz: {name} must be [^\n]*$"):
        recordings.read_recording(tmp_path / "a.npz")


def test_subsweep_of_another_format_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", CIR)
    with pytest.raises(UserError, match="apply only to Acconeer A121"):
        recordings.read_recording(tmp_path / "a.npy", Selection(subsweep=0))
