from dataclasses import replace

import numpy as np

from sensing import preprocessing, recordings
from sensing.clips import Clip
from sensing.preparation import prepare_samples
from tests.recordings import generate_noise
from tests.sensing.synthetic import SMALL_SETTINGS, write_npz


def test_clip_equals_a_file_of_its_packets_and_short_clips_are_counted(tmp_path):
    cir = generate_noise(300, 4)
    full_path = write_npz(tmp_path / "a.npz", cir)
    slice_path = write_npz(tmp_path / "b.npz", cir[101:160])
    clips = [Clip(full_path, stop=39), Clip(full_path, start=101, stop=160), Clip(slice_path)]
    prepared = prepare_samples(clips, replace(SMALL_SETTINGS, clamp=50.0))
    assert prepared.clip_indices.tolist() == [1, 1, 2, 2]
    assert prepared.short_clip_count == 1
    np.testing.assert_array_equal(prepared.codes[:2], prepared.codes[2:])


def test_cache_key_depends_on_contents_and_settings_but_not_on_path(tmp_path, monkeypatch):
    path = write_npz(tmp_path / "a.npz", generate_noise(60, 4))
    original = prepare_samples([Clip(path)], SMALL_SETTINGS)
    assert isinstance(original.codes, np.memmap)
    assert prepare_samples([Clip(path)], replace(SMALL_SETTINGS, rows=1)).codes.shape[3] == 1
    path = path.rename(tmp_path / "moved.npz")
    with monkeypatch.context() as patch:
        patch.setattr(recordings, "open_recording", None)
        assert prepare_samples([Clip(path)], SMALL_SETTINGS).key == original.key
    write_npz(path, generate_noise(60, 4, seed=1))
    assert (prepare_samples([Clip(path)], SMALL_SETTINGS).codes != original.codes).any()


def test_limit_skips_hashing_and_the_remaining_packets(tmp_path, monkeypatch):
    path = write_npz(tmp_path / "a.npz", generate_noise(4000, 4))
    expected = prepare_samples([Clip(path)], SMALL_SETTINGS).codes[:3]
    block_lengths = []
    compute_windows = preprocessing.compute_windows

    def record_block(cir, *arguments):
        block_lengths.append(len(cir))
        return compute_windows(cir, *arguments)

    monkeypatch.setattr(preprocessing, "_READ_VALUES", 300)
    monkeypatch.setattr(preprocessing, "compute_windows", record_block)
    monkeypatch.setattr("hashlib.file_digest", None)
    prepared = prepare_samples([Clip(path), Clip(tmp_path / "absent.npy")], SMALL_SETTINGS, limit=3)
    np.testing.assert_array_equal(prepared.codes, expected)
    assert sum(block_lengths) < 200
