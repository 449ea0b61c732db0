"""`spikegate segment` writes a clip list and its plots, and loses no file."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from sensing.clips import find_clips
from tests import gestures


@pytest.fixture
def recordings(tmp_path):
    for label in ("pull", "push"):
        cir, _ = gestures.generate_gestures(label, 3)
        gestures.save_recording(tmp_path / f"data/{label}.npz", cir)
    gestures.save_recording(tmp_path / "data/idle.npz", gestures.generate_background(2000))


def list_plots():
    return sorted(path.name for path in Path("clips-plots").iterdir())


def test_directory_becomes_a_clip_list(command, recordings):
    result = command("segment", "data", "--background", "data/idle.npz", "--length", 600)
    assert not result.error
    assert "Wrote 6 clips of 600 packets" in result.out and "are automatic" in result.out
    assert "--split-by-time" in result.err
    assert ["data/pull.npz", "pull", "1", "3"] in [
        row.split()[:4] for row in result.out.split("\n")
    ]
    clips = find_clips(Path("clips.csv"))
    label_counts = Counter(clip.label for clip in clips)
    assert (label_counts["pull"], label_counts["push"]) == (3, 3)
    assert (clips[-1].label, clips[-1].start, clips[-1].stop) == ("no activity", 0, 2000)
    assert list_plots() == ["001-pull.png", "002-push.png", "003-idle.png"]


def test_recording_without_repetitions_is_reported(command, recordings):
    result = command("segment", "data")
    assert not result.error
    assert "idle.npz gives no clip: it has no movement" in result.err
    assert "--background" in result.err
    contents = Path("clips.csv").read_text()
    assert "idle" not in contents
    assert "no movement" in command("segment", "data/idle.npz").error
    assert Path("clips.csv").read_text() == contents


def test_edited_list_is_backed_up_and_stale_plots_are_removed(command, recordings):
    for _ in range(2):
        assert not command("segment", "data/pull.npz", "data/push.npz").error
    assert not Path("clips.1.csv").exists()
    edited = Path("clips.csv").read_text().replace(",pull,", ",away,")
    Path("clips.csv").write_text(edited)
    shutil.copy("clips-plots/001-pull.png", "clips-plots/copy.png")
    assert "clips.1.csv" in command("segment", "$\\frac$ [b]手=data/push.npz").err
    assert Path("clips.1.csv").read_text() == edited
    assert list_plots() == ["001-push.png", "copy.png"]


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("files.csv", "is an input"),
        ("notes.txt", "is not a clip list"),
        ("data/push.npz", "a clip list must be one of"),
    ],
)
def test_other_files_are_not_replaced(output, message, command, recordings):
    Path("files.csv").write_text("file\ndata/push.npz\n")
    Path("notes.txt").write_text("notes")
    contents = Path(output).read_bytes()
    assert message in command("segment", "files.csv", "-o", output).error
    assert Path(output).read_bytes() == contents
