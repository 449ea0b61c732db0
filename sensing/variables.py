"""Selects the recording and its metadata among the named arrays of a .mat or .npz file."""

import math
from collections.abc import Mapping

from sensing.axes import get_complex_shape
from sensing.stored_arrays import StoredArray
from spikegate.support.errors import UserError

type Variables = Mapping[str, StoredArray]  # by name, with dots for struct fields

_METADATA_NAMES = ("packet_rate", "range_start", "range_step")
_MAX_LISTED_VARIABLES = 20


def select_variable(variables: Variables, requested_name: str | None, default_name: str) -> str:
    """Return `requested_name`, or else `default_name`, or else the only possible recording."""
    if name := _find_name(variables, requested_name or default_name):
        return name
    names = [name for name in variables if name.rpartition(".")[2].lower() not in _METADATA_NAMES]
    candidates = [name for name in names if _is_candidate(variables[name])]
    if requested_name:
        problem = f"has no array {requested_name!r}"
    elif len(candidates) == 1 or len(names) == 1:
        return (candidates or names)[0]
    else:
        quantity = "several arrays" if candidates else "no array"
        problem = f"has no {default_name}, and {quantity} of complex values or I/Q pairs"
    if not names:
        raise UserError(problem)
    names.sort(key=lambda name: (name not in candidates, name))
    descriptions = [f"{name}, {variables[name]}" for name in names[:_MAX_LISTED_VARIABLES]]
    if len(names) > len(descriptions):
        descriptions.append(f"and {len(names) - len(descriptions)} more")
    raise UserError(
        f"{problem}; --variable, or that column of a clip list, selects from: "
        + "; ".join(descriptions)
    )


def read_metadata(variables: Variables, recording_name: str) -> list[float | None]:
    """Return the packet rate, the range start and the range step, each None if it is not stated.

    Each is taken from the innermost struct around `recording_name` that has it, or the top level.
    """
    *struct_names, _ = recording_name.split(".")
    values: list[float | None] = []
    for field in _METADATA_NAMES:
        names = [
            _find_name(variables, ".".join([*struct_names[:depth], field]))
            for depth in range(len(struct_names), -1, -1)
        ]
        name = next(filter(None, names), None)
        values.append(_parse_scalar(field, variables[name]) if name else None)
    return values


def _find_name(variables: Variables, name: str) -> str | None:
    """Return `name` as the file spells it. Without an exact match, letter case is ignored."""
    if name in variables:
        return name
    return next((key for key in variables if key.lower() == name.lower()), None)


def _is_candidate(array: StoredArray) -> bool:
    """Whether `array` may be a recording. MATLAB stores scalars and vectors as matrices too."""
    return sum(length > 1 for length in get_complex_shape(array) or ()) >= 2


def _parse_scalar(name: str, array: StoredArray) -> float:
    if math.prod(array.shape) != 1 or not array.is_real:
        raise UserError(f"{name} must be one real number, not {array}")
    number = float(array.read(()).item())
    if not math.isfinite(number):
        raise UserError(f"{name} must be finite, not {number}")
    if name != "range_start" and number <= 0:
        raise UserError(f"{name} must be positive, not {number:g}")
    return number
