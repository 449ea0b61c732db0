from dataclasses import replace

import pytest

from sensing.clips import Clip
from sensing.preparation import prepare_samples
from spikegate.support.errors import UserError
from tests.recordings import generate_noise
from tests.sensing.synthetic import SMALL_SETTINGS, write_npz


@pytest.mark.parametrize(
    ("overrides", "stop", "message"),
    [
        ({"packet_rate": 1000}, None, "packet rate is 500 Hz, and training's was 1000 Hz"),
        ({"range_start": 0.05}, None, "range start is 0.2 m"),
        ({"bins": 6}, None, "4 range bins, and training's had 6"),
        ({"stop_bin": 120}, None, "preprocessing needs 120"),
        ({}, 61, "a clip ends at 61, after its 60 packets"),
    ],
)
def test_incompatible_recording_is_refused(overrides, stop, message, tmp_path):
    path = write_npz(tmp_path / "a.npz", generate_noise(60, 4), packet_rate=500, range_start=0.2)
    with pytest.raises(UserError, match=f"a.npz: .*{message}"):
        prepare_samples([Clip(path, stop=stop)], replace(SMALL_SETTINGS, **overrides))


@pytest.mark.parametrize("overrides", [{"bins": 4}, {"stop_bin": 4}])
def test_transposed_recording_is_refused(overrides, tmp_path):
    path = write_npz(tmp_path / "a.npz", generate_noise(60, 4).T)
    with pytest.raises(UserError, match=r"4 packets and 60 range bins, .* transposed"):
        prepare_samples([Clip(path)], replace(SMALL_SETTINGS, **overrides))
