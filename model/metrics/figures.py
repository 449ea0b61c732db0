"""Writes figures without interpreting their text or losing another program's files."""

import re
import warnings
from collections.abc import Collection
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from model.training.outputs import create_backup, read_file_head
from spikegate.support.files import FileKind, write_atomically

disable_math_text = rc_context({"text.parse_math": False})  # a label may contain dollar signs

FIGURE_FILE = FileKind(
    "a Matplotlib PNG figure", lambda path: b"tEXtSoftware\0Matplotlib" in read_file_head(path)
)
FIGURE_DPI = 120

_AUTHOR = "spikegate"


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` to `path`. A figure of another program there becomes a numbered backup."""
    if path.exists() and not _is_own_figure(path):
        create_backup(path)
    with write_atomically(path) as temporary_path, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a placeholder
        figure.savefig(temporary_path, dpi=FIGURE_DPI, metadata={"Author": _AUTHOR})


def remove_stale_figures(
    directory: Path, name_pattern: re.Pattern[str], current_paths: Collection[Path]
) -> None:
    """Delete the figures that `save_figure` wrote and that match, except `current_paths`."""
    for path in directory.glob("*.png"):
        is_stale = name_pattern.fullmatch(path.name) and path not in current_paths
        if is_stale and path.is_file() and _is_own_figure(path):
            path.unlink()


def _is_own_figure(path: Path) -> bool:
    return f"tEXtAuthor\0{_AUTHOR}".encode() in read_file_head(path)
