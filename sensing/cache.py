"""Stores prepared samples on disk, with checksums that detect a damaged entry."""

import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from spikegate.support.arrays import NumpyArray
from spikegate.support.files import write_atomically

type Index = dict[str, NumpyArray]

_BLOCK_BYTES = 1 << 20


def load_or_create(
    directory: Path, write_codes: Callable[[IO[bytes]], Index]
) -> tuple[Path, Index]:
    """Return the file of codes in the cache entry `directory`, and the arrays that describe them.

    If the entry is absent or damaged, `write_codes` writes the file and returns the arrays.
    """
    codes_path = directory / "x"
    index_path = directory / "index.npz"
    try:
        with np.load(index_path) as archive:
            index = dict(archive)
        names = index.pop("names").tolist()
        if index.pop("crc") == _compute_crc(codes_path) and names == list(index):
            return codes_path, index
    except OSError, EOFError, KeyError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error:
        pass  # the entry is replaced below
    with write_atomically(codes_path) as temporary_path, temporary_path.open("wb") as file:
        index = write_codes(file)
    stored: dict[str, Any] = index | {"names": list(index), "crc": _compute_crc(codes_path)}
    with write_atomically(index_path) as temporary_path:
        np.savez(temporary_path, **stored)
    return codes_path, index


def _compute_crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            crc = zlib.crc32(block, crc)
    return crc
