import numpy as np
import pytest
import scipy.io

from sensing import numpy_files, recordings
from sensing.selection import Selection
from spikegate.support.errors import UserError
from tests.recordings import generate_noise
from tests.sensing.mat_files import MAT_WRITERS, write_mat_v73

ANTENNAS = np.stack([generate_noise(48, 5, seed) for seed in range(3)])
ALL_COLUMNS = np.column_stack(
    [ANTENNAS[antenna, :, bin_index] for bin_index in range(5) for antenna in range(3)]
)
FILE_WRITERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, array: np.save(path, np.asfortranarray(array)),
    "small.npz": np.savez,
    "streamed.npz": np.savez,
    "streamed_compressed.npz": np.savez_compressed,
    "streamed_fortran.npz": lambda path, array: np.savez(path, np.asfortranarray(array)),
    "classic.mat": lambda path, array: scipy.io.savemat(path, {"data": array}),
    "v73.mat": lambda path, array: write_mat_v73(path, {"data": array}),
}


def convert_to_pairs(cir, dtype="i2"):
    return np.stack([cir.real, cir.imag], axis=-1).astype(dtype)


@pytest.fixture
def read_npy(tmp_path):
    def write_and_read(array, antenna=None):
        np.save(tmp_path / "a.npy", array)
        return recordings.read_recording(tmp_path / "a.npy", Selection(antenna=antenna))

    return write_and_read


@pytest.mark.parametrize("encode", [np.asarray, convert_to_pairs])
@pytest.mark.parametrize(
    ("cir", "antenna", "expected"),
    [
        (ANTENNAS, 1, ANTENNAS[1]),
        (ANTENNAS, "all", ALL_COLUMNS),
        (ANTENNAS[2:], None, ANTENNAS[2]),
        (ANTENNAS[0], None, ANTENNAS[0]),
        (ANTENNAS[0], "all", ANTENNAS[0]),
        (ANTENNAS[0, :, :1], 0, ANTENNAS[0, :, :1]),
    ],
)
@pytest.mark.parametrize("name", FILE_WRITERS)
def test_every_container_gives_the_same_packets(
    name, cir, antenna, expected, encode, tmp_path, monkeypatch
):
    if name.startswith("streamed"):
        monkeypatch.setattr(numpy_files, "_MIN_STREAMED_BYTES", 0)
    FILE_WRITERS[name](tmp_path / name, encode(cir))
    with recordings.open_recording(tmp_path / name, Selection(antenna=antenna)) as recording:
        assert recording.cir.shape == expected.shape
        assert recording.bins_per_antenna == cir.shape[-1]
        for start, stop in ((3, 20), (17, 40), (18, 19), (45, 99), (0, 48)):
            np.testing.assert_array_equal(
                recording.cir[start:stop], expected[start:stop], strict=True
            )


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i2", "u2", "i4", "i8", "f2", "f4", "f8"])
def test_pairs_of_any_real_dtype_are_exact(dtype, read_npy):
    large_value = min(np.iinfo(dtype).max, 2**40 + 1) if np.dtype(dtype).kind in "iu" else 0.5
    pairs = np.tile(np.array([large_value, 3], dtype), (4, 3, 1))
    assert read_npy(pairs).cir.tolist() == [[complex(large_value, 3)] * 3] * 4


@pytest.mark.parametrize("write_mat", MAT_WRITERS.values())
def test_disc_defaults_to_beam_0(write_mat, tmp_path):
    write_mat(tmp_path / "a.mat", {"FRAMES": {"CIR": ANTENNAS}})
    for antenna, expected in ((None, ANTENNAS[0]), (2, ANTENNAS[2]), ("all", ALL_COLUMNS)):
        recording = recordings.read_recording(tmp_path / "a.mat", Selection(antenna=antenna))
        np.testing.assert_array_equal(recording.cir, expected)
        assert recording.is_disc


@pytest.mark.parametrize(
    ("array", "antenna", "message"),
    [
        (ANTENNAS, None, "holds 3 antennas.*--antenna.*choose 0 to 2, or all"),
        (ANTENNAS, 3, "has no antenna 3.*choose 0 to 2, or all"),
        (ANTENNAS[0], 1, "has no antenna 1: it holds one"),
        (ANTENNAS.transpose(1, 2, 0), 0, "48 antennas, 5 packets and 3 range bins; transpose"),
        (ANTENNAS.transpose(1, 0, 2), "all", "48 antennas, 3 packets and 5 range bins; transpose"),
        (np.zeros((100, 120, 3), complex), 0, "100 antennas, 120 packets and 3 range bins"),
        (convert_to_pairs(ANTENNAS.transpose(1, 2, 0)), 0, "48 antennas, 5 packets"),
        (np.zeros((2, 48, 5), "i2"), None, "if axis 0 holds I and Q, move it to the end"),
        (np.zeros((48, 2, 5), "i2"), None, "if axis 1 holds I and Q"),
        (np.zeros((2, 48, 2), "i2"), None, "either its first or its last axis may hold I and Q"),
        (np.zeros((48, 2), "i2"), None, r"\(packets, range bins\).*followed by the I/Q axis"),
        (np.zeros((48, 5, 2), bool), None, "is bool of shape .* must be complex"),
        (ANTENNAS[None], 0, r"shape \(1, 3, 48, 5\), and a recording is \(packets"),
        (ANTENNAS[:0], "all", r"shape \(0, 48, 5\)"),
    ],
)
def test_invalid_axes_are_refused_with_the_cause(array, antenna, message, read_npy):
    with pytest.raises(UserError, match=f"a.npy: .*{message}"):
        read_npy(array, antenna)
