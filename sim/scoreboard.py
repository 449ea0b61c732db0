"""Locates the first difference between the gateware's outputs and the golden model's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quant.events import Detection
from quant.golden import Result
from quant.ir.layers import Layer
from sensing.fixed_point import FrontEndConfig
from sim.verilator.simulator import SimulationError
from spikegate.support.arrays import NumpyArray


class MismatchError(SimulationError):
    """The gateware differs from the golden model, first in the sample with index `sample`."""

    def __init__(self, message: str, sample: int = 0) -> None:
        super().__init__(message)
        self.sample_index = sample


class ResultWord(NamedTuple):
    """One word of the core's output port."""

    result: Result
    idle: bool
    gap: bool
    detection: Detection | None = None


def compare_readouts(
    actual: Sequence[ResultWord], expected: Sequence[ResultWord], first_index: int
) -> None:
    """Raise MismatchError unless `actual` equals `expected`. Samples count from `first_index`."""
    if len(actual) != len(expected):
        raise MismatchError(
            f"the readout gave {len(actual)} results, not {len(expected)}", first_index
        )
    for index, (rtl_word, golden_word) in enumerate(
        zip(actual, expected, strict=True), first_index
    ):
        if rtl_word != golden_word:
            raise MismatchError(
                f"the readout differs first at sample {index}: {rtl_word} in RTL, "
                f"{golden_word} in the golden model",
                index,
            )


def compare_layer(
    layer: Layer,
    quantity: str,
    actual: NumpyArray,
    expected: NumpyArray | None,
    first_index: int,
    front_end: FrontEndConfig | None = None,
) -> None:
    """Raise MismatchError unless the flat array `actual` equals `expected`.

    `quantity` is "spike" or "membrane". Axis 0 of `expected` holds samples, which count from
    `first_index`, or else the windows of `front_end`.
    """
    assert expected is not None
    if actual.size != expected.size:
        raise MismatchError(f"{layer.name} gave {actual.size} {quantity}s, not {expected.size}")
    if np.array_equal(actual, expected.ravel()):
        return
    index = int((actual != expected.ravel()).argmax())
    sample, step, *coordinates, neuron = map(int, np.unravel_index(index, expected.shape))
    if len(coordinates) > 1:
        location = f"row {coordinates[0]}, position {coordinates[1]}"
    else:
        location = f"set {coordinates[0]}"
    if front_end:
        window = sample
        sample = _find_sample(window, front_end)
        location = f"window {window}, {location}"
    else:
        sample += first_index
        location = f"step {step}, {location}"
    raise MismatchError(
        f"{layer.name} differs first at sample {sample}, {location}, neuron {neuron}: "
        f"{quantity} {int(actual[index])} in RTL, {int(expected.flat[index])} in the golden model",
        sample,
    )


def compare_codes(actual: NumpyArray, expected: NumpyArray, front_end: FrontEndConfig) -> None:
    """Raise MismatchError unless the front end's output codes `actual` equal `expected`.

    `expected` is (windows, rows, packets, channels).
    """
    if actual.size != expected.size:
        raise MismatchError(f"the front end gave {actual.size} codes, not {expected.size}")
    mismatch_indices = np.flatnonzero(actual.ravel() != expected.ravel())
    if not mismatch_indices.size:
        return
    window, row, packet, channel = map(int, np.unravel_index(mismatch_indices[0], expected.shape))
    sample = _find_sample(window, front_end)
    raise MismatchError(
        f"the front end differs first at sample {sample}, window {window}, row {row}, "
        f"packet {packet}, channel {channel}",
        sample,
    )


def _find_sample(window: int, front_end: FrontEndConfig) -> int:
    """Return the index of the first sample that ends at or after the recording's `window`."""
    return max(0, (window - front_end.window_count) // front_end.sample_hop + 1)
