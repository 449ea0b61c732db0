"""Overwrite protection, atomic writes and the cache directory."""

import os
import shutil
import uuid
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from spikegate.support.errors import UserError


@dataclass(frozen=True)
class FileKind:
    """A kind of output file. `matches` tests the contents of an existing regular file."""

    description: str  # with its article, as in "a network file"
    matches: Callable[[Path], bool]


def check_output(path: Path, kind: FileKind, input_paths: Iterable[Path] = ()) -> None:
    """Refuse to replace one of `input_paths`, or any non-empty file that is not of `kind`.

    Call it before the work that produces the output, so that a refusal costs no time.
    """
    _check_regular_file(path)
    if not path.exists():
        return
    if any(input_path.exists() and input_path.samefile(path) for input_path in input_paths):
        raise UserError(f"{path}: is an input, and would be overwritten")
    if path.stat().st_size and not kind.matches(path):
        raise UserError(
            f"{path}: exists and is not {kind.description}; choose another path, or delete it"
        )


def list_zip_members(path: Path) -> list[str]:
    """Return the member names of the archive `path`, or none if it is not a ZIP archive."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except zipfile.BadZipFile:
        return []


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary file that is renamed to `path` only if the block ends normally.

    If `path` is a symbolic link, its target is replaced.
    """
    _check_regular_file(path)
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())  # otherwise a power failure could leave an empty file
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def _check_regular_file(path: Path) -> None:
    if path.is_dir():
        raise UserError(f"{path}: is a directory; name a file to write")
    if path.exists() and not path.is_file():
        raise UserError(f"{path}: is a pipe, socket or device; name a regular file to write")


def get_cache_directory(name: str) -> Path:
    """Create and return the cache directory `name`, under `SPIKEGATE_CACHE` if that is set."""
    root = os.environ.get("SPIKEGATE_CACHE") or platformdirs.user_cache_dir("spikegate")
    directory = Path(root).resolve() / name
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def trim_cache(current_entry: Path, max_bytes: int) -> None:
    """Evict the least recently used siblings of `current_entry` until all fit in `max_bytes`.

    An entry is a directory of files. `current_entry` is marked as used, and is never evicted.
    """
    current_entry.touch()
    total_bytes = 0
    with suppress(FileNotFoundError):  # another process is trimming, and completes the eviction
        entries = filter(Path.is_dir, current_entry.parent.iterdir())
        for entry in sorted(entries, key=lambda entry: entry.stat().st_mtime, reverse=True):
            total_bytes += sum(file.stat().st_size for file in entry.iterdir())
            if total_bytes > max_bytes and entry != current_entry:
                shutil.rmtree(entry, ignore_errors=True)
