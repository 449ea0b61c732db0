"""Labels and groups come from the arguments, a clip list or the paths."""

from pathlib import Path

import pytest

from sensing.sources import find_sources
from spikegate.support.errors import UserError


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_files(names):
    for path in map(Path, names.split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return names.split()


def describe_sources(*arguments, **options):
    sources, _ = find_sources(*arguments, **options)
    return " ".join(f"{source.label}@{source.group}" for source in sources)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("wave.h5 push.h5", "wave@1 push@1"),
        ("wave1.h5 Wave2.h5 push-01.h5 push-02.h5", "wave@1 wave@2 push@1 push@2"),
        ("wave_1.h5 wave_2.h5 push_3.h5 push_4.h5", "wave@1 wave@1 push@1 push@1"),
        ("label_tap_in_idx_1.h5 label_tap_in_idx_2.h5", "tap_in@1 tap_in@2"),
        ("mon/a.h5 mon/b.h5 tue/a.h5 tue/b.h5", "a@mon b@mon a@tue b@tue"),
        ("day1/a.h5 day2/a.h5", "a@day1 a@day2"),
        ("a/1.h5 a/2.h5 b/1.h5 b/2.h5", "a@1 a@2 b@1 b@2"),
        ("a/data_1.h5 a/data_2.h5 b/data_1.h5 b/data_2.h5", "a@1 a@2 b@1 b@2"),
        ("a/a_1.h5 a/a_2.h5 b/b_1.h5 b/b_2.h5", "a@1 a@2 b@1 b@2"),
        ("a/2027-01-08T10-00.h5 b/2027-01-08T11-00.h5", "a@1 b@1"),
        (
            "P1/SIT_1_1.mat P1/RUN_1_1.mat P2/SIT_2_1.mat P2/RUN_2_1.mat",
            "SIT@P1 RUN@P1 SIT@P2 RUN@P2",
        ),
        ("x=1y.h5", "x=1y@1"),
    ],
)
def test_labels_and_groups_come_from_paths(names, expected):
    assert describe_sources(create_files(names)) == expected


def test_arguments_take_precedence():
    create_files("a/mon.h5 a/tue.h5 a/notes.txt a/.hidden/x.h5 b[1]/mon.h5 b[1]/tue.h5")
    assert describe_sources(["up=a/*.h5", "down=b[1]"]) == "up@mon up@tue down@mon down@tue"
    assert describe_sources(["a", "x@7=b[1]/mon.h5"], label="y", group="z") == "y@z y@z x@7"


def test_background_is_not_also_a_class():
    create_files("a_1.h5 a_2.h5 idle_2.h5 room.h5")
    assert describe_sources(["."], ["idle_2.h5", "room.h5"]) == (
        "a@1 a@2 no activity@2 no activity@1"
    )


def test_clip_list_supplies_what_it_has():
    create_files("a.h5 b.h5")
    Path("files.csv").write_text("file,label,group\na.h5,wave,x\nb.h5,,x\n")
    assert describe_sources(["files.csv", "a.h5"]) == "wave@x b@x"
    assert find_sources(["files.csv"])[1] == [Path("files.csv")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x=b.h5"], "x=b.h5: no such file"),
        (["x="], "no such file"),
        (["x=a.h5", "y=./a.h5"], "has two labels, 'x' and 'y'"),
    ],
)
def test_invalid_argument_is_refused(arguments, message):
    create_files("a.h5")
    with pytest.raises(UserError, match=message):
        find_sources(arguments)
