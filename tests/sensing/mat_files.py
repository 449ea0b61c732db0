"""Writes MATLAB files of both versions from nested dictionaries."""

import h5py
import numpy as np
import scipy.io

from tests.sensing.a121_files import convert_to_records


def write_mat_v73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["#refs#/a"] = convert_to_records(np.ones((4, 4), complex), "f8")  # a cell's contents
        _write_fields(file, variables)


def _write_fields(group, fields):
    for name, value in fields.items():
        if isinstance(value, dict):
            _write_fields(group.create_group(name), value)
        elif isinstance(value, str):
            group[name] = np.array([[ord(character)] for character in value], np.uint16)
            group[name].attrs["MATLAB_class"] = np.bytes_("char")
        else:
            array = np.atleast_2d(value).T
            is_complex = np.iscomplexobj(array)
            group[name] = convert_to_records(array, array.real.dtype) if is_complex else array


MAT_WRITERS = {"classic": scipy.io.savemat, "v73": write_mat_v73}
