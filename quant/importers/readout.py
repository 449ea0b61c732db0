"""Identifies the readout of a module from the values that its `forward` returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum, auto
from itertools import combinations
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax, softmax

from quant.ir.layers import Readout
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError

_TOLERANCE = 1e-5  # relative to the largest value; `forward` may reduce in float32


class _Form(Enum):
    """How a returned tensor relates to a signal of shape (samples, steps, neurons)."""

    TRACE = auto()  # its value at every step
    SUM = auto()  # its sum over the steps, or a function of that sum with the same argmax


# The readout that a signal belongs to, or None for an intermediate signal, and the form.
type _Match = tuple[Readout | None, _Form]


@dataclass(frozen=True)
class Observation:
    """What one run returned, and its signals, each of shape (samples, steps, neurons)."""

    returned: Any
    output_signals: Mapping[Readout, NumpyArray]
    intermediate_signals: Sequence[NumpyArray]


class ReadoutMatcher:
    """Keeps, for each returned tensor, the interpretations that hold on every observation."""

    def __init__(self) -> None:
        self._matches: dict[str, set[_Match]] = {}
        self._shapes: dict[str, tuple[int, ...]] = {}

    def add_observation(self, observation: Observation) -> None:
        signals = [
            *observation.output_signals.items(),
            *((None, signal) for signal in observation.intermediate_signals),
        ]
        sample_count, step_count, _ = signals[0][1].shape
        for location, values in _iter_tensors(observation.returned, "", step_count):
            matches = {
                (readout, form)
                for readout, signal in signals
                for form in _find_forms(values, signal)
            }
            has_sample_axis = values.ndim > 0 and values.size % sample_count == 0
            if not has_sample_axis or _is_statistic(values, observation):
                matches.add((None, _Form.SUM))
            self._matches[location] = self._matches.get(location, matches) & matches
            self._shapes[location] = values.shape

    def select_readout(self, requested: Readout | None, layer_name: str) -> Readout:
        """Return `requested`, or else the readout that `forward` implies. Refuse any other."""
        summed, traced = self._list_readouts(_Form.SUM), self._list_readouts(_Form.TRACE)
        if requested is Readout.SPIKE_COUNT and requested in (*summed, *traced):
            return requested
        has_spikes = Readout.SPIKE_COUNT in (*summed, *traced)
        advice = (
            ". If the class is the spike count, pass readout='spike_count'" if has_spikes else ""
        )
        for location, matches in self._matches.items():
            if not matches:
                raise UserError(
                    f"forward's return value{location}, of shape {self._shapes[location]}, is "
                    f"neither the spike count nor the summed membrane potential of {layer_name}; "
                    "a maximum, a last step, a skip connection, or a head or pooling after the "
                    f"loop over the steps is not supported{advice}"
                )
        if not summed and not traced:
            raise UserError(
                f"forward does not return the output of {layer_name}; return its spikes or their "
                "counts. A class index alone does not show how it was computed"
            )
        if requested is None:
            return _infer_readout(summed, traced, layer_name)
        # A caller that gets every step can also read the neuron's `mem` attribute at every step.
        can_read_membrane = requested is Readout.MEMBRANE and not summed
        if requested not in (*summed, *traced) and not can_read_membrane:
            raise UserError(
                f"readout is '{requested}', but forward returns the '{[*summed, *traced][0]}' "
                f"readout of {layer_name}"
            )
        return requested

    def _list_readouts(self, form: _Form) -> list[Readout]:
        matches = set().union(*self._matches.values())
        return [readout for readout in Readout if (readout, form) in matches]


def _infer_readout(summed: list[Readout], traced: list[Readout], layer_name: str) -> Readout:
    if len(summed) == 1:
        return summed[0]
    if Readout.SPIKE_COUNT in traced and Readout.MEMBRANE not in set(summed) - set(traced):
        return Readout.SPIKE_COUNT
    if summed:
        raise UserError(
            f"forward returns both the spike count and the summed membrane potential of "
            f"{layer_name}; pass readout='{Readout.SPIKE_COUNT}' or readout='{Readout.MEMBRANE}'"
        )
    raise UserError(
        f"forward returns the membrane potential of {layer_name} at every step; pass "
        f"readout='{Readout.MEMBRANE}' if the class is the argmax of its sum over the steps. "
        "Its maximum and its last step are not supported"
    )


def _iter_tensors(value: Any, location: str, step_count: int) -> Iterator[tuple[str, NumpyArray]]:
    """Yield each tensor in `value` with its subscript. A list of one entry per step is stacked."""
    if torch.is_tensor(value) or isinstance(value, np.ndarray):
        yield location, torch.as_tensor(value).double().numpy()
    elif is_dataclass(value):
        for field in fields(value):
            field_location = f"{location}.{field.name}"
            yield from _iter_tensors(getattr(value, field.name), field_location, step_count)
    elif isinstance(value, SimpleNamespace):
        yield from _iter_tensors(vars(value), location, step_count)
    elif isinstance(value, list) and (stacked := _stack_steps(value, location, step_count)):
        yield from stacked.items()
    elif isinstance(value, (Mapping, list, tuple)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _iter_tensors(item, f"{location}[{key!r}]", step_count)


def _stack_steps(entries: list[Any], location: str, step_count: int) -> dict[str, NumpyArray]:
    """Return nothing unless there are `step_count` entries, all of the same structure."""
    if len(entries) != step_count:
        return {}
    steps = [dict(_iter_tensors(entry, location, step_count)) for entry in entries]
    structures = [{key: values.shape for key, values in step.items()} for step in steps]
    if any(structure != structures[0] for structure in structures):
        return {}
    return {key: np.stack([step[key] for step in steps]) for key in steps[0]}


def _find_forms(values: NumpyArray, signal: NumpyArray) -> Iterator[_Form]:
    trace_axes = ((1, 0, 2), (0, 1, 2), (0, 2, 1))
    if any(_is_proportional(values, signal.transpose(axes)) for axes in trace_axes):
        yield _Form.TRACE
    sums = signal.sum(axis=1)
    if _is_proportional(values, sums):
        yield _Form.SUM
    elif sums.shape[1] > 1:
        logits = (sums, sums / signal.shape[1])
        normalized = (head(x, axis=1) for head in (softmax, log_softmax) for x in logits)
        if any(_is_close(values, expected) for expected in normalized):
            yield _Form.SUM


def _is_statistic(values: NumpyArray, observation: Observation) -> bool:
    """Return whether `values` is a total that cannot be a readout, or the class of a readout."""
    for signal in observation.output_signals.values():
        if _is_close(values, signal.sum(axis=1).argmax(axis=1)):
            return True
    axis_sets = [axes for count in (1, 2, 3) for axes in combinations(range(3), count)]
    totals = [
        signal.sum(axis=axes) for signal in observation.intermediate_signals for axes in axis_sets
    ]
    for signal in observation.output_signals.values():
        totals += [signal.sum(axis=axes) for axes in axis_sets if len(axes) > 1]
    return any(_is_proportional(values, total) for total in totals)


def _is_proportional(values: NumpyArray, expected: NumpyArray) -> bool:
    """Return whether `values` is `expected` times a positive factor."""
    if values.size != expected.size:
        return False
    if not values.any() or not expected.any():
        return not values.any() and not expected.any()
    return _is_close(values, expected * (np.abs(values).sum() / np.abs(expected).sum()))


def _is_close(values: NumpyArray, expected: NumpyArray) -> bool:
    """Compare the elements in row-major order, whatever the two shapes."""
    tolerance = _TOLERANCE * np.abs(expected).max()
    return values.size == expected.size and np.allclose(
        values.ravel(), expected.ravel(), rtol=0, atol=tolerance
    )
