"""Checks and backups for the files that training, evaluation and sweeps write."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from spikegate.support.errors import UserError
from spikegate.support.files import FileKind, check_output, write_atomically

_FILE_HEAD_BYTES = 256


def check_outputs(outputs: Mapping[Path, FileKind], input_paths: Sequence[Path]) -> None:
    """Apply `check_output` to each of `outputs`, and reject a path below a regular file."""
    for path, kind in outputs.items():
        ancestor = next(parent for parent in path.absolute().parents if parent.exists())
        if not ancestor.is_dir():
            raise UserError(f"{ancestor}: is not a directory, so {path} cannot be written")
        check_output(path, kind, input_paths)


def create_backup(path: Path) -> Path | None:
    """Copy `model.pt` to `model.N.pt`, with N above every existing backup's number.

    Return the copy's path, or None if `path` is absent or empty.
    """
    if not path.exists() or not path.stat().st_size:
        return None
    pattern = re.compile(rf"{re.escape(path.stem)}\.(\d+){re.escape(path.suffix)}", re.IGNORECASE)
    matches = (pattern.fullmatch(sibling.name) for sibling in path.parent.iterdir())
    backup_number = 1 + max((int(match[1]) for match in matches if match), default=0)
    backup_path = path.with_name(f"{path.stem}.{backup_number}{path.suffix}")
    with write_atomically(backup_path) as temporary_path:
        shutil.copy2(path, temporary_path)
    return backup_path


def read_file_head(path: Path) -> bytes:
    """Return the first bytes of `path`, which suffice to identify its kind."""
    with path.open("rb") as file:
        return file.read(_FILE_HEAD_BYTES)
