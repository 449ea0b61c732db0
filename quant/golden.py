"""The golden model: the specification that the gateware equals, in exact integers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from quant.ir.interpreter import Trace, run_layers
from quant.ir.layers import Readout
from quant.ir.network import Network
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError

type LayerSelection = bool | Sequence[int]  # all layers, none, or those at the given indices

NO_CLASS = -1


@dataclass(frozen=True)
class Result:
    """What the gateware's readout reports for one sample."""

    counts: tuple[int, ...]
    argmax: int  # the index of the first maximum
    undecided: bool  # the highest count is tied, or zero
    readout: Readout = Readout.SPIKE_COUNT

    @classmethod
    def from_counts(cls, counts: NumpyArray, readout: Readout = Readout.SPIKE_COUNT) -> Self:
        values = tuple(counts.tolist())
        maximum = max(values)
        is_undecided = maximum == 0 or values.count(maximum) > 1
        return cls(values, values.index(maximum), is_undecided, readout)

    @property
    def winner(self) -> int | None:
        """The class: `argmax`, or None if no output neuron fired."""
        return self.argmax if self.readout is Readout.MEMBRANE or any(self.counts) else None


def run(
    network: Network,
    codes: NumpyArray,
    *,
    spikes: LayerSelection = False,
    membranes: LayerSelection = False,
) -> Trace:
    """Run the integer `codes`, of shape (samples, *layout.shape).

    `spikes` and `membranes` select the layers whose state the trace records.
    """
    check_codes(network, codes)

    def get_indices(layers: LayerSelection) -> Sequence[int]:
        if isinstance(layers, bool):
            return range(len(network.layers)) if layers else ()
        return layers

    return run_layers(
        network.layout,
        network.layers,
        codes,
        spikes=get_indices(spikes),
        membranes=get_indices(membranes),
        readout=network.readout,
    )


def classify_samples(network: Network, codes: NumpyArray) -> list[Result]:
    return [Result.from_counts(counts, network.readout) for counts in run(network, codes).counts]


def select_classes(
    readout: Readout, counts: NumpyArray, idle: NumpyArray | None = None
) -> NumpyArray:
    """Return the class of each row of `counts`, (samples, classes): its first maximum.

    The class is `NO_CLASS` where `idle` is true, and where a spike-count readout has no spike.
    """
    counts = np.asarray(counts)
    classes = counts.argmax(axis=-1)
    if readout is Readout.SPIKE_COUNT:
        classes = np.where(counts.any(axis=-1), classes, NO_CLASS)
    return classes if idle is None else np.where(idle, NO_CLASS, classes)


def check_codes(network: Network, codes: NumpyArray) -> None:
    """Refuse `codes` of the wrong shape, or outside the range that the widths are derived from."""
    low, high = network.sample_range
    if codes.shape[1:] != network.layout.shape:
        raise UserError(f"samples have shape {codes.shape[1:]}, not {network.layout.shape}")
    if not np.issubdtype(codes.dtype, np.integer):
        raise UserError(f"samples must be integer codes, not {codes.dtype}")
    dtype_limits = np.iinfo(codes.dtype)
    if low <= dtype_limits.min and dtype_limits.max <= high:
        return  # without reading the values, which may be memory-mapped
    if codes.size and not low <= codes.min() <= codes.max() <= high:
        raise UserError(f"sample codes must lie in {low} to {high}")
