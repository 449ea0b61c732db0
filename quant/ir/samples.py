"""Prepared samples: arrays, and .npz archives with `x` and optionally `y` and `counts`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError, wrap_read_errors

UNKNOWN_CLASS = -1
# From this largest code on, integers that stay within the float range indicate a wrong dtype.
_MIN_MULTIBIT_CODE = 127


@dataclass(frozen=True)
class Origin:
    """The source of a sample: packets `start` up to `stop` of `file`. None means unknown."""

    file: str | None = None
    start: int | None = None
    stop: int | None = None


@dataclass(frozen=True)
class Samples:
    name: str
    levels: NumpyArray  # (samples, *shape) in the units of the codes; floats keep their fractions
    classes: NumpyArray | None = None  # `UNKNOWN_CLASS` for a sample without a label
    counts: NumpyArray | None = None  # the reference counts from PyTorch
    idle: NumpyArray | None = None  # true where the activity gate detected nothing
    origins: Sequence[Origin] | None = None

    @property
    def codes(self) -> NumpyArray:
        """`levels`, rounded to the integer input of the network."""
        if np.issubdtype(self.levels.dtype, np.integer):
            return self.levels
        return np.rint(self.levels).astype(get_code_dtype((self.levels.min(), 0)))

    def truncate(self, limit: int | None) -> Self:
        """Return the first `limit` samples."""
        columns = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        present = {name: column[:limit] for name, column in columns.items() if column is not None}
        return replace(self, **present)


def get_code_dtype(code_range: tuple[int, int]) -> type:
    return np.int8 if code_range[0] < 0 else np.uint8


def is_samples_file(path: Path, variable: str | None = None) -> bool:
    """Return whether `path` is an .npz file with an array `x`, and no `variable` is selected."""
    if path.suffix.lower() != ".npz" or variable:
        return False
    with wrap_read_errors(path, "an .npz file"), np.load(path) as archive:
        return "x" in map(str.lower, archive)


def load_samples(
    path: Path,
    shape: tuple[int, ...],
    code_range: tuple[int, int],
    *,
    full_scale: float = 1.0,
    class_count: int | None = None,
) -> Samples:
    """Read samples as `convert_levels` takes them. `y` must be below `class_count`, if given."""
    with wrap_read_errors(path, "an .npz file of samples"), np.load(path) as archive:
        keys = {name.lower(): name for name in sorted(archive)}  # x before X, if it has both
        x, y, counts = (archive.get(keys.get(name, name)) for name in ("x", "y", "counts"))
        if x is None:
            raise UserError(f"has no array x, only: {', '.join(archive) or 'nothing'}")
        levels = convert_levels(x, "x", shape, code_range, full_scale)
        classes = None if y is None else _convert_classes(y, len(levels), class_count)
        return Samples(path.name, levels, classes, counts, None, [Origin(str(path))] * len(levels))


def convert_array(values: Any, name: str) -> NumpyArray:
    """Return an array, a tensor or nested sequences of them as a NumPy array of numbers."""

    def detach_tensors(item: Any) -> Any:
        if hasattr(item, "detach"):
            tensor = item.detach().cpu().to_dense().resolve_conj()
            # NumPy has no bfloat16 or float8.
            is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
            return (tensor.float() if is_narrow else tensor).numpy()
        return [detach_tensors(entry) for entry in item] if isinstance(item, list | tuple) else item

    if np.ma.is_masked(values):
        raise UserError(f"{name} has masked values")
    try:
        array = np.asarray(detach_tensors(values))
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"{name} cannot be converted to one array: {error}") from None
    if array.dtype.kind not in "biufc":
        actual = f"dtype {array.dtype}" if array.ndim else type(values).__name__
        raise UserError(f"{name} must be an array of numbers, not {actual}")
    return array


def convert_levels(
    x: NumpyArray,
    name: str,
    shape: tuple[int, ...],
    code_range: tuple[int, int],
    full_scale: float = 1.0,
) -> NumpyArray:
    """Return one or more samples of `shape` in the units of the codes. Errors call them `name`.

    Integers are codes within `code_range`. Floats reach `full_scale` at the largest code.
    """
    if x.shape == shape:
        x = x[None]
    if x.ndim and not len(x):
        raise UserError(f"{name} holds no samples")
    if x.shape[1:] != shape:
        expected = ", ".join(map(str, shape))
        raise UserError(f"{name} has shape {x.shape}, and the network takes (samples, {expected})")
    min_code, max_code = code_range
    float_range = f"[{min_code * full_scale / max_code:g}, {full_scale:g}]"
    if x.dtype.kind not in "iuf" and not (x.dtype.kind == "b" and max_code == 1):
        raise UserError(f"{name} is {x.dtype}; it must be integer codes or floats in {float_range}")
    low, high = x.min().item(), x.max().item()
    if np.isnan(high):
        raise UserError(f"{name} holds NaN")
    if x.dtype.kind != "f":
        if low < min_code or high > max_code:
            raise UserError(
                f"{name} runs from {low} to {high}; integer codes lie in {min_code} to {max_code}"
            )
        is_in_float_range = 0 < max(high, -low) <= max(1, full_scale) < max_code
        if max_code >= _MIN_MULTIBIT_CODE and is_in_float_range:
            raise UserError(
                f"{name} holds only integers from {low} to {high}, but integers are codes up to "
                f"{max_code}; convert it to floats, which lie in {float_range}"
            )
        return x.astype(get_code_dtype(code_range), copy=False)
    # The bounds are rounded to the dtype, as the values were.
    bounds = np.array([min_code * full_scale / max_code, full_scale]).astype(x.dtype)
    if low < bounds[0] or high > bounds[1]:
        raise UserError(f"{name} runs from {low:g} to {high:g}; floats must lie in {float_range}")
    levels = np.multiply(x, max_code / full_scale, dtype=np.result_type(x.dtype, np.float32))
    takes_integers = max_code in (1, full_scale)
    if takes_integers and not np.allclose(levels, np.rint(levels), rtol=1e-3, atol=0):
        expected = f"spikes: 0 or {full_scale:g}" if max_code == 1 else "integers"
        raise UserError(f"{name} holds fractions, and this network takes {expected}")
    return levels.clip(min_code, max_code, out=levels)


def _convert_classes(y: NumpyArray, sample_count: int, class_count: int | None) -> NumpyArray:
    if y.size != sample_count:
        raise UserError(f"y has {y.size} values for {sample_count} samples")
    if y.dtype.kind not in "biuf" or not np.isfinite(y).all() or (y % 1 != 0).any():
        raise UserError("y must hold the classes as whole numbers, from 0")
    if y.min() < 0 or (class_count is not None and y.max() >= class_count):
        expected = "count from 0" if class_count is None else f"are 0 to {class_count - 1}"
        raise UserError(f"y runs from {y.min():g} to {y.max():g}, and the classes {expected}")
    return y.ravel().astype(np.int64)
