"""A record of the SHA-256 of each file that builds wrote to a directory."""

import hashlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import msgspec

from spikegate.support.errors import UserError
from spikegate.support.files import write_atomically

MANIFEST = ".spikegate-manifest.json"


class _Manifest(msgspec.Struct):
    # By relative path. A file has two digests while a build is replacing it.
    spikegate_files: dict[str, list[str]]


def hash_contents(contents: bytes | Path) -> str:
    if isinstance(contents, bytes):
        return hashlib.sha256(contents).hexdigest()
    with contents.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def has_digest(path: Path, digests: list[str]) -> bool:
    """Return whether `path` is a regular file, and no symbolic link, with one of `digests`."""
    return path.is_file() and not path.is_symlink() and hash_contents(path) in digests


def read_manifest(directory: Path) -> dict[str, list[str]]:
    """Return the digests by relative path; none if `directory` has no manifest."""
    path = directory / MANIFEST
    try:
        files = msgspec.json.decode(path.read_bytes(), type=_Manifest).spikegate_files
    except FileNotFoundError:
        return {}
    except msgspec.DecodeError:
        raise UserError(f"{path}: is not a build manifest; move or delete it") from None
    return {name: digests for name, digests in files.items() if _is_inside_directory(name)}


def write_manifest(directory: Path, files: Mapping[str, list[str]]) -> None:
    with write_atomically(directory / MANIFEST) as temporary:
        temporary.write_bytes(msgspec.json.format(msgspec.json.encode(_Manifest(dict(files)))))


def _is_inside_directory(name: str) -> bool:
    path = PurePosixPath(name)
    return not path.is_absolute() and ".." not in path.parts
