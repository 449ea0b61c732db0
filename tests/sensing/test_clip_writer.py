"""A written clip list reads back unchanged."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from sensing.clip_writer import format_clip_list
from sensing.clips import Clip, find_clips
from sensing.selection import Selection
from spikegate.support.errors import UserError


def write_and_read(clips, path):
    path.write_bytes(format_clip_list(clips, path, "automatic"))
    return [replace(clip, path=clip.path.resolve()) for clip in find_clips(path)]


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@pytest.mark.parametrize(
    "name", ["a,b;c", '"a"', " a", "a\tb", "a\nb", "a\rb", "a\\b", "=1+1", '-"a",', "手势é", "file"]
)
def test_any_name_reads_back(name, suffix, tmp_path):
    (path := tmp_path / f"{name}.npy").touch()
    label = " ".join(name.split())
    clips = [Clip(path, label, label, 0, 9), Clip(path, label, label, 9, 20, Selection(2, 0))]
    assert write_and_read(clips, tmp_path / f"clips{suffix}") == clips


def test_paths_are_relative_and_formulas_are_text(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "link").symlink_to("a/b")
    (path := tmp_path / "x.npz").touch()
    clips = [Clip(path, "=1+1", "1", 0, 9, Selection(antenna="all", variable="v"))]
    assert write_and_read(clips, tmp_path / "link/clips.csv") == clips
    assert (tmp_path / "link/clips.csv").read_text().splitlines() == [
        "file,label,group,start,stop,antenna,variable,note",
        "../../x.npz, =1+1,1,0,9,all,v,automatic",
    ]


def test_undecodable_name_is_refused():
    with pytest.raises(UserError, match="not valid Unicode"):
        format_clip_list([Clip(Path(os.fsdecode(b"\xff.npy")))], Path("clips.csv"), "")
