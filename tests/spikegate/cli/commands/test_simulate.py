"""`spikegate simulate` writes recordings in DISC's layout, and overwrites none."""

from pathlib import Path


def test_existing_recordings_are_not_overwritten(command):
    arguments = ("simulate", "data", "--subjects", 1, "--recordings", 1, "--seconds", 0.1)
    assert not command(*arguments).error
    recordings = {path: path.read_bytes() for path in Path("data").glob("PERSON1/*_1_1.mat")}
    assert len(recordings) == 4
    assert "never overwritten" in command(*arguments, "--seed", 1).error
    assert {path: path.read_bytes() for path in recordings} == recordings
