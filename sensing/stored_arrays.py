"""The arrays of a .npy, .npz or .mat file, before their axes are interpreted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from spikegate.support.arrays import NumpyArray

type Slices = tuple[slice, ...]

_KIND_NAMES = {"U": "text", "S": "text", "O": "objects", "V": "records"}


@dataclass(frozen=True)
class StoredArray:
    """An array that may stay in its file. `read` takes a slice for each of the leading axes."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Slices], NumpyArray]

    @classmethod
    def from_array(cls, array: NumpyArray) -> Self:
        return cls(array.shape, array.dtype, lambda slices: np.asarray(array[slices]))

    @property
    def is_complex(self) -> bool:
        """Whether the values are complex numbers or (real, imag) records."""
        return self.dtype.kind == "c" or self.dtype.names == ("real", "imag")

    @property
    def is_real(self) -> bool:
        return self.dtype.kind in "iuf"

    def __str__(self) -> str:
        type_name = "complex" if self.is_complex else _KIND_NAMES.get(self.dtype.kind)
        return f"{type_name or self.dtype.name} of shape {self.shape}"
