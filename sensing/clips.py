"""Clips: labelled packet ranges of the recordings that a directory, clip list or file names."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from sensing import clip_table
from sensing.selection import DEFAULT_SELECTION, Antenna, Selection, parse_antenna
from spikegate.support.errors import UserError, wrap_read_errors

_MAX_GB = 0.1
LIST_SUFFIXES = (".csv", ".tsv", ".txt")
_DISC_NAME_PATTERN = re.compile(r"([a-z]+)_(\d+)_\d+\.mat", re.IGNORECASE)


@dataclass(frozen=True)
class Clip:
    """Packets `start` up to `stop` of a recording. The group is a subject or a session.

    `selection` selects the data of a recording that holds several arrays, antennas or sensors.
    """

    path: Path
    label: str = ""
    group: str = ""
    start: int = 0
    stop: int | None = None
    selection: Selection = DEFAULT_SELECTION

    def __str__(self) -> str:
        if self.stop is None and not self.start:
            return str(self.path)
        return f"{self.path} (packets {self.start} to {self.stop or 'the end'})"


def find_clips(path: Path, selection: Selection = DEFAULT_SELECTION) -> list[Clip]:
    """Return the clips of `path`. Each field of `selection` applies where a clip specifies none."""
    if path.is_dir():
        clips = _list_disc_directory(path)
    elif path.suffix.lower() in LIST_SUFFIXES:
        clips = _read_clip_list(path)
    else:
        clips = [Clip(path)]
    return [replace(clip, selection=clip.selection.apply_defaults(selection)) for clip in clips]


def list_input_paths(path: Path, clips: Iterable[Clip]) -> list[Path]:
    """Return `path` and the recordings of its `clips`: the files that no output may replace."""
    return [path, *dict.fromkeys(clip.path for clip in clips)]


def normalize_name(text: str) -> str:
    """Return a label or a group as a clip list defines it: in NFC, with single spaces."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _list_disc_directory(directory: Path) -> list[Clip]:
    """Return a clip per PERSON<n>/<ACTIVITY>_<n>_<k>.mat, ignoring hidden directories."""
    clips = [
        Clip(path, match[1].lower(), str(int(match[2])))
        for path in sorted(directory.rglob("*"))
        if (match := _DISC_NAME_PATTERN.fullmatch(path.name))
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    ]
    if not clips:
        raise UserError(f"{directory}: holds no recordings named like PERSON1/WALKING_1_1.mat")
    return clips


def _read_clip_list(path: Path) -> list[Clip]:
    with wrap_read_errors(path, "a CSV clip list", _MAX_GB):
        clips = []
        for line_number, cells in clip_table.read_rows(path):
            try:
                clips.append(_parse_clip(path, cells))
            except UserError as error:
                raise UserError(f"line {line_number}: {error}") from None
        if not clips:
            raise UserError("lists no clips")
        return unify_case(clips)


def _parse_clip(list_path: Path, cells: dict[str, str]) -> Clip:
    start = _parse_integer(cells, "start") or 0
    stop = _parse_integer(cells, "stop")
    if stop is not None and stop <= start:
        raise UserError(f"stop ({stop}) is not after start ({start})")
    path = clip_table.find_recording(list_path, cells["file"])
    if path is None:
        raise UserError(f"there is no file {cells['file']!r} relative to the clip list")
    return Clip(
        path,
        label=_parse_name(cells, "label"),
        group=_parse_name(cells, "group"),
        start=start,
        stop=stop,
        selection=_parse_selection(cells),
    )


def _parse_selection(cells: dict[str, str]) -> Selection:
    return Selection(
        _parse_integer(cells, "sensor"),
        _parse_integer(cells, "subsweep"),
        _parse_antenna(cells),
        cells.get("variable") or None,
    )


def _parse_antenna(cells: dict[str, str]) -> Antenna | None:
    text = cells.get("antenna", "")
    if match := clip_table.INTEGER_PATTERN.fullmatch(text):
        return int(match[1])
    try:
        return parse_antenna(text or None)
    except UserError as error:
        raise UserError(f"{error}; rename the column if it is only a description") from None


def _parse_name(cells: dict[str, str], column: str) -> str:
    return normalize_name(cells.get(column, ""))


def _parse_integer(cells: dict[str, str], column: str) -> int | None:
    text = cells.get(column, "")
    if match := clip_table.INTEGER_PATTERN.fullmatch(text):
        return int(match[1])
    if text:
        raise UserError(f"{column} is {text!r}; it must be a non-negative integer, in digits alone")
    return None


def unify_case(clips: list[Clip]) -> list[Clip]:
    """Merge labels, and groups, that differ only in case. The first spelling is used."""
    labels: dict[str, str] = {}
    groups: dict[str, str] = {}
    return [
        replace(
            clip,
            label=labels.setdefault(clip.label.casefold(), clip.label),
            group=groups.setdefault(clip.group.casefold(), clip.group),
        )
        for clip in clips
    ]
