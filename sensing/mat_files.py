"""Lists the arrays of a MATLAB file, classic or v7.3."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from sensing.stored_arrays import StoredArray

# Version 7.3 stores these classes as integers.
_NON_NUMERIC_DTYPES = {b"char": np.dtype(str), b"logical": np.dtype(bool)}


def open_variables(path: Path, resources: ExitStack) -> dict[str, StoredArray]:
    """Return the arrays by name, with dots for struct fields. A classic file is loaded entirely."""
    if h5py.is_hdf5(path):
        return dict(_iter_hdf5_arrays(resources.enter_context(h5py.File(path)), ""))
    return dict(_iter_classic_arrays(scipy.io.loadmat(path, struct_as_record=False), ""))


def _iter_classic_arrays(fields: dict[str, Any], prefix: str) -> Iterator[tuple[str, StoredArray]]:
    for name, field in fields.items():
        if name.startswith("_"):  # SciPy's own: a MATLAB name starts with a letter
            continue
        value = field
        # A scalar struct or cell is loaded as an array of one object.
        while isinstance(value, np.ndarray) and value.dtype == object and value.size == 1:
            value = value.item()
        if isinstance(value, scipy.io.matlab.mat_struct):
            yield from _iter_classic_arrays(vars(value), f"{prefix}{name}.")
        else:
            yield prefix + name, StoredArray.from_array(np.asarray(value))


def _iter_hdf5_arrays(group: h5py.Group, prefix: str) -> Iterator[tuple[str, StoredArray]]:
    for name, member in group.items():
        if name.startswith("#"):  # the contents of cells and objects
            continue
        if isinstance(member, h5py.Group):
            yield from _iter_hdf5_arrays(member, f"{prefix}{name}.")
        elif isinstance(member, h5py.Dataset):
            yield prefix + name, _open_dataset(member)


def _open_dataset(dataset: h5py.Dataset) -> StoredArray:
    """Restore MATLAB's axis order, which version 7.3 reverses."""
    dtype = _NON_NUMERIC_DTYPES.get(dataset.attrs.get("MATLAB_class"), dataset.dtype)
    return StoredArray(dataset.shape[::-1], dtype, lambda slices: dataset[..., *slices[::-1]].T)
