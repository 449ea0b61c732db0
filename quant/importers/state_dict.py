"""Reads the tensors of a PyTorch checkpoint without running any code that it may hold."""

import pickle
import re
import warnings
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from quant.importers.checkpoint_metadata import METADATA_KEY, CheckpointMetadata, decode_metadata
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError, check_byte_count, wrap_read_errors

MAX_CHECKPOINT_GB = 2
_CONTAINER_KEYS = ("model_state_dict", "state_dict", "model")
_WRAPPER_PREFIX = re.compile(r"\b(module|_orig_mod)\.")  # added by DataParallel and torch.compile
_ZIP_SIGNATURE = b"PK\x03\x04"


def read_checkpoint(path: Path) -> tuple[dict[str, torch.Tensor], CheckpointMetadata | None]:
    """Return the state dict in `path`, without wrapper prefixes, and its metadata, if any."""
    with wrap_read_errors(path, "a PyTorch checkpoint", MAX_CHECKPOINT_GB):
        is_safetensors = path.suffix.lower() == ".safetensors" and not _has_zip_signature(path)
        saved: Any = load_file(path) if is_safetensors else load_torch_file(path, MAX_CHECKPOINT_GB)
        state = next((saved[key] for key in _CONTAINER_KEYS if key in saved), saved)
        if not state or not all(isinstance(value, torch.Tensor) for value in state.values()):
            raise UserError(f"holds no state dict, bare or under {', '.join(_CONTAINER_KEYS)}")
        metadata = decode_metadata(saved[METADATA_KEY]) if METADATA_KEY in saved else None
        keys = (key for key in state if not key.endswith(".mem"))  # the last batch's membranes
        return {_WRAPPER_PREFIX.sub("", key): state[key] for key in keys}, metadata


def load_torch_file(path: Path, max_gigabytes: float) -> Any:
    """Return the object saved in `path`, on the CPU. Call it within `wrap_read_errors`."""
    if _has_zip_signature(path):
        _check_archive(path, max_gigabytes)
    try:
        # Given a path instead of a file, torch selects the format by the suffix.
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        if "zipfile format" in str(error):
            raise UserError(
                "is not a PyTorch checkpoint, or is in the format from before PyTorch 1.6, "
                "which cannot be opened safely; save it again with torch.save"
            ) from None
        if "GLOBAL" not in str(error):
            raise
        raise UserError(
            "holds pickled Python objects, which are never opened; "
            "save it again with torch.save(model.state_dict(), path)"
        ) from None


def _has_zip_signature(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE


def _check_archive(path: Path, max_gigabytes: float) -> None:
    """Check the unpacked size and every CRC, which `torch.load` does not."""
    with zipfile.ZipFile(path) as archive:
        check_byte_count(sum(member.file_size for member in archive.infolist()), max_gigabytes)
        if damaged_member := archive.testzip():
            raise UserError(f"is damaged: {damaged_member} fails its CRC check")


class StateDictReader:
    """Reads tensors as float64 arrays, and tracks the unread keys so that none is ignored."""

    def __init__(self, state: Mapping[str, torch.Tensor]) -> None:
        self._state = state
        self._unread_keys = set(state)

    def __contains__(self, key: str) -> bool:
        return key in self._state

    def read_array(self, key: str, default: float | None = None) -> NumpyArray:
        """Return the tensor at `key`, or `default` if it is missing. None makes it required."""
        if key not in self._state:
            if default is None:
                raise UserError(f"{key} is missing")
            return np.array(default)
        self._unread_keys.discard(key)
        tensor = self._state[key]
        if tensor.is_complex() or not tensor.isfinite().all():
            raise UserError(f"{key} holds NaN, infinite or complex values")
        return tensor.detach().to(torch.float64).numpy().copy()

    def read_vector(self, key: str, size: int, default: float | None = None) -> NumpyArray:
        """Return `size` values, from a tensor that is a vector of that size or a scalar."""
        values = self.read_array(key, default)
        if values.size not in (1, size) or values.shape[-1:] not in ((), (values.size,)):
            raise UserError(f"{key} has shape {values.shape}, not ({size},)")
        return np.broadcast_to(values.ravel(), size).copy()

    def is_constant(self, key: str, value: float) -> bool:
        """Return whether every element equals `value`, rounded to float32 or a narrower dtype."""
        tensor = self._state[key]
        return bool((tensor.float() == torch.tensor(value).to(tensor.dtype).float()).all())

    def check_all_read(self, ignored_patterns: Iterable[str]) -> None:
        """Refuse any key that is unread and matches none of `ignored_patterns`."""
        ignored = re.compile("|".join(ignored_patterns))
        if unknown_keys := sorted(key for key in self._unread_keys if not ignored.fullmatch(key)):
            raise UserError(
                f"unknown keys, which might change the result: {', '.join(unknown_keys)}"
            )
