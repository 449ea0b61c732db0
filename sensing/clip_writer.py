"""Formats clips as a list that `sensing.clips.find_clips` reads."""

import csv
import io
import os
from collections.abc import Sequence
from pathlib import Path

from sensing.clips import Clip
from spikegate.support.errors import UserError

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def format_clip_list(clips: Sequence[Clip], path: Path, note: str) -> bytes:
    """Return the contents of the clip list `path`, with `note` in a last column of every row."""
    selection_columns = {name: None for clip in clips for name in clip.selection.get_specified()}
    text = io.StringIO()
    writer = csv.DictWriter(
        text,
        ["file", "label", "group", "start", "stop", *selection_columns, "note"],
        delimiter="\t" if path.suffix.lower() == ".tsv" else ",",
        lineterminator="\n",
    )
    writer.writeheader()
    for clip in clips:
        cells = {
            "file": _format_path(clip.path, path),
            "label": clip.label,
            "group": clip.group,
            "start": clip.start,
            "stop": clip.stop or "",
            **clip.selection.get_specified(),
            "note": note,
        }
        cells = {name: _escape_formula(str(value)) for name, value in cells.items()}
        try:
            "".join(map(str, cells.values())).encode()
        except UnicodeEncodeError:
            raise UserError(f"{clip.path}: its path, label or group is not valid Unicode") from None
        writer.writerow(cells)
    return text.getvalue().encode()


def _format_path(recording_path: Path, list_path: Path) -> str:
    # The directories are resolved because ".." leaves the target of a symbolic link.
    path = recording_path.parent.resolve() / recording_path.name
    try:
        text = Path(os.path.relpath(path, list_path.parent.resolve())).as_posix()
    except ValueError:  # another drive, on Windows
        text = path.as_posix()
    return f"./{text}" if text[0].isspace() or text.startswith(_FORMULA_PREFIXES) else text


def _escape_formula(text: str) -> str:
    """Add a space, which the reader strips, so that a spreadsheet keeps `text` as text."""
    return f" {text}" if text.startswith(_FORMULA_PREFIXES) else text
