"""Runs layers on samples: exactly for integer arrays, and in float64 otherwise.

The float graph and the golden model share this implementation, so a check of either against
reference data also covers the other.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

import numpy as np

from quant.ir.input import InputLayout
from quant.ir.layers import Conv, Dense, Layer, Readout, Reset, get_warmup_step_count
from spikegate.support.arrays import NumpyArray
from spikegate.support.blas import limit_blas_threads

_BLOCK_POSITIONS = 2048  # sized so that a block of the widest layer fits the CPU cache
_BATCH_VALUES = 1 << 22  # input values per batch of samples


@dataclass(frozen=True)
class Trace:
    """Each layer's state, as (samples, *layer.output_shape), or None if it was not recorded."""

    spikes: list[NumpyArray | None]
    membranes: list[NumpyArray | None]
    counts: NumpyArray  # (samples, classes): the readout, summed over the steps


@dataclass(frozen=True)
class _Probe:
    """The arrays in which one layer's state is recorded for one batch."""

    spikes: NumpyArray | None
    membranes: NumpyArray | None


@limit_blas_threads()
def run_layers(
    layout: InputLayout,
    layers: Sequence[Layer],
    samples: NumpyArray,
    *,
    spikes: Sequence[int] = (),
    membranes: Sequence[int] = (),
    readout: Readout = Readout.SPIKE_COUNT,
) -> Trace:
    """Run `samples`, and record the layers at the indices in `spikes` and `membranes`."""
    sample_count = len(samples)
    is_integer = np.issubdtype(layers[0].weights.dtype, np.integer)
    trace = Trace(
        _allocate_traces(layers, spikes, sample_count, np.bool_),
        _allocate_traces(layers, membranes, sample_count, np.int64 if is_integer else np.float64),
        np.zeros(
            (sample_count, layers[-1].neuron_count),
            np.int64 if is_integer or readout is Readout.SPIKE_COUNT else np.float64,
        ),
    )
    encoder, later_layers = split_encoder(layers)
    for batch in iter_batch_slices(sample_count, layers):
        probes = [
            _Probe(*(None if array is None else array[batch] for array in arrays))
            for arrays in zip(trace.spikes, trace.membranes, strict=True)
        ]
        stream = run_encoder(encoder, layout.flatten_samples(samples[batch]), probes)
        currents = compute_currents(later_layers[0], stream)
        trace.counts[batch] = run_neurons(later_layers, currents, readout, probes[len(encoder) :])
    return trace


def split_encoder(layers: Sequence[Layer]) -> tuple[list[Conv], Sequence[Layer]]:
    """Return the leading stateless convolutions, without the last layer, and the other layers."""
    stateless_layers = takewhile(lambda layer: layer.is_stateless, layers[:-1])
    encoder = [layer for layer in stateless_layers if isinstance(layer, Conv)]
    return encoder, layers[len(encoder) :]


def run_encoder(
    encoder: Sequence[Conv], stream: NumpyArray, probes: Sequence[_Probe] = ()
) -> NumpyArray:
    """Run any number of rows through stateless convolutions, in blocks and channel first."""
    if not encoder:
        return stream
    length = encoder[0].length
    rows = stream.reshape(-1, length, encoder[0].channel_count)
    encoded = np.empty((len(rows), length, encoder[-1].neuron_count), np.bool_)
    rows_per_block = max(1, _BLOCK_POSITIONS // length)
    for start in range(0, len(rows), rows_per_block):
        block = slice(start, start + rows_per_block)
        values = rows[block].transpose(2, 0, 1)
        for index, layer in enumerate(encoder):
            sums = _convolve(layer, values)
            values = sums > (layer.threshold - layer.bias).astype(sums.dtype)[:, None, None]
            if probes and (recorded := probes[index].spikes) is not None:
                recorded.reshape(-1, length, layer.neuron_count)[block] = values.transpose(1, 2, 0)
            if probes and (recorded := probes[index].membranes) is not None:
                currents = sums.transpose(1, 2, 0).astype(layer.bias.dtype) + layer.bias
                integrate_currents(layer, currents[:, None])
                recorded.reshape(-1, length, layer.neuron_count)[block] = currents
        for channel, plane in enumerate(values):
            encoded[block, :, channel] = plane
    return encoded


def compute_currents(layer: Layer, stream: NumpyArray) -> NumpyArray:
    """Return the weighted sums plus the bias, (vectors, neurons), for any number of vectors."""
    weights = _cast_weights_for_blas(layer)
    sums = extract_columns(layer, stream, weights.dtype.type) @ weights.T
    currents: NumpyArray = sums.astype(layer.bias.dtype)
    currents += layer.bias
    return currents


def run_neurons(
    layers: Sequence[Layer], currents: NumpyArray, readout: Readout, probes: Sequence[_Probe] = ()
) -> NumpyArray:
    """Return the counts of whole samples. `currents`, those of `layers[0]`, is overwritten."""
    for index, layer in enumerate(layers):
        membranes = currents.reshape(-1, *layer.output_shape)
        spikes = integrate_currents(layer, membranes)
        if probes and (recorded := probes[index].spikes) is not None:
            recorded[:] = spikes
        if probes and (recorded := probes[index].membranes) is not None:
            recorded[:] = membranes
        if index + 1 < len(layers):
            currents = compute_currents(layers[index + 1], spikes)
    values = membranes if readout is Readout.MEMBRANE else spikes
    values = values[:, get_warmup_step_count(layers[-1]) :]
    return values.reshape(len(values), -1, layers[-1].neuron_count).sum(axis=1)


def iter_batch_slices(sample_count: int, layers: Sequence[Layer]) -> Iterator[slice]:
    batch_size = max(1, _BATCH_VALUES // layers[0].input_size)
    return (slice(start, start + batch_size) for start in range(0, sample_count, batch_size))


def extract_columns(layer: Layer, stream: NumpyArray, dtype: type) -> NumpyArray:
    """Return the values of `stream` that multiply the weights, as (vectors, column_count)."""
    if isinstance(layer, Conv):
        rows = stream.reshape(-1, layer.length, layer.channel_count).transpose(2, 0, 1)
        return _gather_taps(layer, rows, dtype).T
    if layer.channel_count > 1:
        positions: NumpyArray = stream.reshape(-1, layer.pool, layer.channel_count).astype(dtype)
        return (np.ones(layer.pool, dtype) @ positions).reshape(-1, layer.column_count)
    pool_inputs = stream.reshape(-1, layer.column_count, layer.pool, layer.interleave).transpose(
        2, 0, 3, 1
    )
    pooled: NumpyArray = pool_inputs[0].astype(dtype, order="C")
    for pool_input in pool_inputs[1:]:
        pooled += pool_input
    return pooled.reshape(-1, layer.column_count)


def multiply_fixed_point(values: NumpyArray, factor: NumpyArray | int, shift: int) -> NumpyArray:
    """Return `values * factor / 2**shift`. An integer product is rounded once, half up."""
    product: NumpyArray = values * factor
    if shift:
        product += 1 << (shift - 1)
        product >>= shift
    return product


def apply_leak(layer: Layer, membrane: NumpyArray) -> NumpyArray:
    return multiply_fixed_point(membrane, layer.leak, layer.leak_shift)


def integrate_currents(layer: Layer, currents: NumpyArray) -> NumpyArray:
    """Update the neurons for each step along axis 1, as snnTorch does, and return the spikes.

    `currents` is overwritten with the membrane potentials.
    """
    # NumPy's overhead per call is lowest for contiguous operands of equal shape.
    membranes = np.ascontiguousarray(currents.swapaxes(0, 1))
    spikes = np.empty(membranes.shape, np.bool_)
    previous = synaptic_current = np.zeros_like(membranes[0])
    threshold = previous + layer.threshold
    leak = previous + layer.leak
    was_above = previous > threshold
    for step, (membrane, spike) in enumerate(zip(membranes, spikes, strict=True)):
        if step and layer.recurrent is not None:
            membrane += spikes[step - 1] @ layer.recurrent.T
        if layer.synaptic_leak is not None:
            membrane += multiply_fixed_point(
                synaptic_current, layer.synaptic_leak, layer.leak_shift
            )
            synaptic_current = membrane.copy()
        retained = previous * ~was_above if layer.reset is Reset.ZERO else previous
        membrane += multiply_fixed_point(retained, leak, layer.leak_shift)
        if layer.reset is Reset.SUBTRACT:
            membrane -= was_above * threshold
        elif layer.reset is Reset.SKIP:
            membrane *= ~was_above
        np.greater(membrane, threshold, out=spike)
        if not layer.reset_delay and layer.reset is Reset.ZERO:
            membrane *= ~spike
        elif not layer.reset_delay and layer.reset is Reset.SUBTRACT:
            membrane -= (spike.view(np.int8) - was_above.view(np.int8)) * threshold
        elif layer.reset is Reset.SUBTRACT_ONCE:
            membrane -= spike * threshold
        is_modified = not layer.reset_delay or layer.reset is Reset.SUBTRACT_ONCE
        was_above = membrane > threshold if is_modified else spike
        previous = membrane
    currents[...] = membranes.swapaxes(0, 1)
    return np.ascontiguousarray(spikes.swapaxes(0, 1))


def _allocate_traces(
    layers: Sequence[Layer], layer_indices: Sequence[int], sample_count: int, dtype: type
) -> list[NumpyArray | None]:
    return [
        np.empty((sample_count, *layer.output_shape), dtype) if index in layer_indices else None
        for index, layer in enumerate(layers)
    ]


def _convolve(layer: Conv, rows: NumpyArray) -> NumpyArray:
    """Return the weighted sums, (neurons, rows, length), of `rows`, (channels, rows, length)."""
    weights = _cast_weights_for_blas(layer)
    shape = rows.shape[1:]
    if layer.channel_count <= layer.neuron_count:
        return (weights @ _gather_taps(layer, rows, weights.dtype.type)).reshape(-1, *shape)
    # With many channels it is cheaper to shift the products than to copy the input per tap.
    tap_weights = weights.reshape(-1, layer.channel_count)
    products = tap_weights @ rows.reshape(layer.channel_count, -1).astype(weights.dtype)
    products = products.reshape(layer.neuron_count, layer.kernel, *shape)
    sums = np.zeros((layer.neuron_count, *shape), weights.dtype)
    for tap, source, target in _iter_tap_slices(layer):
        sums[..., target] += products[:, tap, :, source]
    return sums


def _gather_taps(layer: Conv, rows: NumpyArray, dtype: type) -> NumpyArray:
    taps: NumpyArray = np.zeros((layer.kernel, *rows.shape), dtype)
    for tap, source, target in _iter_tap_slices(layer):
        taps[tap, ..., target] = rows[..., source]
    return taps.reshape(layer.column_count, -1)


def _iter_tap_slices(layer: Conv) -> Iterator[tuple[int, slice, slice]]:
    """Yield each tap with the slices of its input positions and of its output positions."""
    for tap in range(layer.kernel):
        offset = tap - layer.kernel // 2
        if (overlap_length := layer.length - abs(offset)) > 0:
            source, target = max(offset, 0), max(-offset, 0)
            yield (
                tap,
                slice(source, source + overlap_length),
                slice(target, target + overlap_length),
            )


@lru_cache(maxsize=32)
def _cast_weights_for_blas(layer: Conv | Dense) -> NumpyArray:
    """Return the weights in the narrowest float dtype in which integer sums are exact.

    A float represents every integer below 2**(mantissa bits + 1), so such sums are never rounded.
    """
    if np.issubdtype(layer.weights.dtype, np.integer):
        max_sums = np.abs(layer.weights).sum(axis=1) * max(map(abs, layer.column_range))
        max_magnitude = (max_sums + np.abs(layer.bias) + layer.threshold).max()
        if max_magnitude < 2 ** (np.finfo(np.float32).nmant + 1):
            return layer.weights.astype(np.float32)
    return layer.weights.astype(np.float64)
