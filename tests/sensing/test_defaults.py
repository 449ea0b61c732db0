import numpy as np
import pytest

from sensing.clips import Clip
from sensing.defaults import derive_preprocessing_config, select_step_count
from sensing.preparation import prepare_samples
from sensing.settings import PreprocessingConfig
from spikegate.support.errors import UserError
from tests.recordings import generate_noise
from tests.sensing.synthetic import write_npz


def write_clips(directory, lengths, *, has_stop):
    clips = []
    for index, length in enumerate(lengths):
        packet_count = length + 100 if has_stop else length
        np.save(directory / f"{index}.npy", generate_noise(packet_count, 4, seed=index))
        clips.append(Clip(directory / f"{index}.npy", stop=length if has_stop else None))
    return clips


@pytest.mark.parametrize("has_stop", [False, True])
@pytest.mark.parametrize(
    ("lengths", "window_count"),
    [
        ([1280, 1280, 1280, 1000], 30),
        ([1300, 1216], 36),  # 37 windows fit, which is prime
        (range(1300, 250, -50), 8),
        ([1300] * 8 + [300] * 8, 8),
        ([50_000, 8000], 232),
    ],
)
def test_every_clip_gives_a_sample(lengths, window_count, has_stop, tmp_path):
    clips = write_clips(tmp_path, lengths, has_stop=has_stop)
    settings = derive_preprocessing_config(clips)
    assert settings.windows == window_count
    assert set(prepare_samples(clips, settings).clip_indices) == set(range(len(clips)))


@pytest.mark.parametrize(
    ("length", "message"),
    [
        (200, r"5\.npy: has 200 packets.*--windows 5 .*--windows 39 "),
        (50, r"5\.npy: has 50 packets, and one window takes 64"),
    ],
)
def test_outlier_clip_is_refused_by_name(length, message, tmp_path):
    clips = write_clips(tmp_path, [1280] * 5 + [length], has_stop=False)
    with pytest.raises(UserError, match=message):
        derive_preprocessing_config(clips)
    assert derive_preprocessing_config(clips, windows=39).windows == 39


@pytest.mark.parametrize(
    ("window_count", "step_count"), [(232, 29), (39, 13), (24, 8), (8, 8), (5, 5), (1, 1)]
)
def test_select_step_count(window_count, step_count):
    assert select_step_count(window_count) == step_count


def test_other_sensor_uses_all_bins_and_its_stated_rate(tmp_path):
    path = write_npz(tmp_path / "a.npz", generate_noise(1280, 6), packet_rate=1000)
    expected = PreprocessingConfig(rows=6, windows=39, sample_hop=19, bins=6, packet_rate=1000)
    assert derive_preprocessing_config([Clip(path, stop=1280)]) == expected


@pytest.mark.parametrize(("peak", "gain"), [(-32768, 1), (1 << 20, 2**-8), (0.5, 8192)])
def test_gain_fits_the_front_end_input(peak, gain, tmp_path):
    path = write_npz(tmp_path / "a.npz", np.tile([0, peak], (64, 4, 1)))
    assert derive_preprocessing_config([Clip(path)]).gain == gain


@pytest.mark.parametrize(("shape", "is_warned"), [((100, 300), True), ((300, 100), False)])
def test_more_bins_than_packets_logs_a_warning(shape, is_warned, tmp_path, caplog):
    derive_preprocessing_config([Clip(write_npz(tmp_path / "a.npz", generate_noise(*shape)))])
    assert ("may be transposed" in caplog.text) == is_warned
