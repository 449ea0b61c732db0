import pytest

from sensing.clips import Clip
from sensing.preparation import prepare_samples
from tests.recordings import generate_noise
from tests.sensing.synthetic import SMALL_SETTINGS, write_npz


@pytest.mark.parametrize("file_name", ["x", "index.npz"])
@pytest.mark.parametrize(
    "corrupt_bytes",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:200] + b"?!" + data[202:]],
    ids=["empty", "truncated", "overwritten"],
)
def test_corrupt_entry_is_rebuilt(file_name, corrupt_bytes, tmp_path):
    clips = [Clip(write_npz(tmp_path / "a.npz", generate_noise(200, 4)))]
    original = prepare_samples(clips, SMALL_SETTINGS)
    expected = (original.codes.tolist(), original.start_indices.tolist())
    (path,) = tmp_path.rglob(file_name)
    path.write_bytes(corrupt_bytes(path.read_bytes()))
    rebuilt = prepare_samples(clips, SMALL_SETTINGS)
    assert (rebuilt.codes.tolist(), rebuilt.start_indices.tolist()) == expected
