"""`UserError`, and the conversion of file-parsing errors to it."""

import errno
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path

GIGABYTE = 10**9
MAX_DATA_GB = 16  # size limit of a recording or a file of samples
_ARCHIVE_SUFFIXES = (".npz", ".pt", ".pth", ".ckpt")
_SYSTEM_ERRNOS = (errno.EACCES, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EPERM)


class UserError(Exception):
    """An error that the user can correct. The message states the cause in one line."""


@contextmanager
def wrap_read_errors(
    path: Path, description: str, max_gigabytes: float = MAX_DATA_GB
) -> Iterator[None]:
    """Convert errors raised while reading `path` to a `UserError` that names the file.

    `description` is the expected format, with its article, as in "a network file". A file is
    refused if its size, or an archive's uncompressed size, exceeds `max_gigabytes`.
    Parsers of ZIP, pickle, HDF5 and MATLAB files raise a dozen unrelated types on damaged input.
    """
    if not path.is_file():
        raise UserError(f"{path}: " + ("is a directory" if path.is_dir() else "no such file"))
    try:
        check_byte_count(path.stat().st_size, max_gigabytes)
        if path.suffix.lower() in _ARCHIVE_SUFFIXES and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                uncompressed_bytes = sum(member.file_size for member in archive.infolist())
            check_byte_count(uncompressed_bytes, max_gigabytes)
        yield
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:
        # An operating system error does not indicate that the file is invalid.
        if isinstance(error, OSError) and error.errno == errno.ENOMEM:
            raise MemoryError(f"Could not map {path} into the address space.") from error
        if isinstance(error, OSError) and error.errno in _SYSTEM_ERRNOS:
            raise
        raise UserError(f"{path}: truncated, damaged or not {description}") from error


@contextmanager
def prefix_errors(name: str) -> Iterator[None]:
    """Start the message of a `UserError` in the block with `name`."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{name}: {error}") from None


def check_byte_count(byte_count: int, max_gigabytes: float = MAX_DATA_GB) -> None:
    """Raise `UserError` if `byte_count` exceeds `max_gigabytes`."""
    if byte_count > max_gigabytes * GIGABYTE:
        raise UserError(
            f"holds {byte_count / GIGABYTE:.3g} GB, and the limit is {max_gigabytes:g} GB"
        )


def convert_integer(name: str, value: object, minimum: int) -> int | None:
    """Return the optional argument `name` as an int of at least `minimum`."""
    if value is None:
        return None
    if not isinstance(value, Integral) or int(value) < minimum:
        raise UserError(f"{name} must be an integer of at least {minimum}, not {value!r}")
    return int(value)
