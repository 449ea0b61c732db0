"""Selects each layer's weight width, and converts a float graph to an integer network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from quant.analysis.accuracy import MIN_CLEAR_SAMPLES, FloatReference, list_violations, merge_errors
from quant.analysis.evidence import (
    collect_synthetic_references,
    count_clear_samples,
    find_silence_error,
)
from quant.analysis.synthetic_inputs import generate_fitting_inputs
from quant.ir.graph import FloatGraph
from quant.ir.interpreter import extract_columns
from quant.ir.layers import Conv, Layer, Readout
from quant.ir.network import MAX_LEAK_SHIFT, Network
from quant.ir.samples import Samples
from quant.quantization.input_scale import reduce_full_scale
from quant.quantization.rounding import InputStatistics, round_layer
from spikegate.support.arrays import NumpyArray
from spikegate.support.blas import limit_blas_threads
from spikegate.support.errors import UserError

MIN_BITS = 2
MAX_BITS = 16
_MAX_EXTRA_BITS = 9
_INITIAL_LEAK_BITS = 10
# Windowed networks accumulate a leak's rounding error over few steps, so their leak widens later.
_WINDOWED_LEAK_DELAY = 2
# Synthetic inputs differ from the user's data, so they may use only this fraction of a tolerance.
_SYNTHETIC_TOLERANCE_FRACTION = 0.7
_WAIVER_ADVICE = "--waive-limits (waive_limits=True) exports it anyway"
_FITTING_SAMPLE_COUNT = 16
_FITTING_ROW_COUNT = 1024  # of a convolution's input
_TYPICAL_OUTLIER_RATIO = 16  # the ratio of a neuron's largest to its median weight magnitude


@dataclass(frozen=True)
class Widths:
    """Weight widths of `conv` and `dense` layers, and fraction bits of the `leak`.

    The quantizer selects each field that is None.
    """

    conv: int | None = None
    dense: int | None = None
    leak: int | None = None

    def __post_init__(self) -> None:
        for name, bits, minimum, maximum in (
            ("conv weights", self.conv, MIN_BITS, MAX_BITS),
            ("dense weights", self.dense, MIN_BITS, MAX_BITS),
            ("the leak", self.leak, 1, MAX_LEAK_SHIFT),
        ):
            if bits is not None and not (isinstance(bits, Integral) and minimum <= bits <= maximum):
                raise UserError(f"{name} must have {minimum} to {maximum} bits, not {bits!r}")


@limit_blas_threads()
def quantize_graph(
    graph: FloatGraph,
    widths: Widths,
    calibration: Samples | None = None,
    checks: Sequence[Samples] = (),
    *,
    waive_limits: bool = False,
) -> Network:
    """Return the narrowest network that meets the accuracy limits.

    `graph` must have gone through the passes. Rounding is fitted to `calibration`, or to synthetic
    inputs. The widths that `widths` leaves open grow until the limits hold on `calibration`, on
    `checks` and on separate synthetic inputs. With `waive_limits`, a network that misses the
    limits, or that has too few clear samples, is returned instead of refused.
    """
    if not isinstance(widths, Widths):
        raise UserError(f"widths must be a spikegate.Widths, not {widths!r}")
    # The full scale stays 1, so that a code is 255 times the input, unless that loses two bits
    # of resolution, or one bit and the accuracy limits with it.
    scaling_samples = None if checks else calibration
    if scaling_samples and (scaled := reduce_full_scale(graph, scaling_samples, min_gained_bits=2)):
        graph, calibration = scaled
        scaling_samples = None
    network, failure_message = _search_widths(graph, widths, calibration, checks)
    if (
        failure_message
        and scaling_samples
        and (scaled := reduce_full_scale(graph, scaling_samples, min_gained_bits=1))
    ):
        network, failure_message = _search_widths(scaled[0], widths, scaled[1], checks)
    if failure_message and not waive_limits:
        raise UserError(failure_message)
    assert network.distance is not None
    return replace(network, distance=replace(network.distance, limits_waived=waive_limits))


def _search_widths(
    graph: FloatGraph, widths: Widths, calibration: Samples | None, checks: Sequence[Samples]
) -> tuple[Network, str | None]:
    """Return the first accurate network, or else the widest one and the reason that it fails."""
    user_sets = [*checks, calibration] if calibration else checks
    user_references = [FloatReference.from_samples(graph, samples) for samples in user_sets]
    synthetic_references = collect_synthetic_references(graph, user_references)
    fitting_samples = calibration or generate_fitting_inputs(
        graph.layout, graph.sample_range, _FITTING_SAMPLE_COUNT
    )
    statistics = _measure_input_statistics(graph, fitting_samples)
    shared_scale_layer = graph.layers[-1] if graph.readout is Readout.MEMBRANE else None
    for weight_bits, leak_bits in _list_candidate_widths(graph, widths):
        layers = tuple(
            round_layer(
                layer, layer_statistics, bits, leak_bits, shared_scale=layer is shared_scale_layer
            )
            for layer, layer_statistics, bits in zip(
                graph.layers, statistics, weight_bits, strict=True
            )
        )
        network = Network(graph.layout, layers, graph.about, graph.readout)
        errors = [reference.measure_error(layers) for reference in user_references]
        synthetic_errors = [reference.measure_error(layers) for reference in synthetic_references]
        passes_synthetic = not any(
            list_violations(error, _SYNTHETIC_TOLERANCE_FRACTION) for error in synthetic_errors
        )
        if passes_synthetic and not any(map(list_violations, errors)):
            break

    if count_clear_samples(user_references) < MIN_CLEAR_SAMPLES:
        errors += synthetic_errors  # the user's clear samples alone are too few
    merged_error = merge_errors(errors)
    failure_message = find_silence_error(graph, user_references, synthetic_references)
    if not failure_message and (failed := next(filter(list_violations, errors), None)):
        failure_message = (
            f"with weights of {', '.join(map(str, weight_bits))} bits the accuracy limits are "
            f"missed on {failed.inputs}: {', '.join(list_violations(failed))}. {_WAIVER_ADVICE}"
        )
    if not failure_message and merged_error.clear_samples < MIN_CLEAR_SAMPLES:
        failure_message = (
            f"the accuracy limits need {MIN_CLEAR_SAMPLES} samples to which float gives a clear "
            f"class, and {merged_error.inputs} hold {merged_error.clear_samples}; "
            f"provide more real samples, with --calibrate or as the example. {_WAIVER_ADVICE}"
        )
    return replace(network, distance=merged_error), failure_message


def _list_candidate_widths(graph: FloatGraph, widths: Widths) -> list[tuple[tuple[int, ...], int]]:
    """Return each layer's weight bits and the leak bits, narrowest first. Given ones are fixed."""
    fixed_widths = [
        widths.conv if isinstance(layer, Conv) else widths.dense for layer in graph.layers
    ]
    initial_widths = [_select_initial_bits(layer) for layer in graph.layers]
    candidates = []
    for extra_bits in range(_MAX_EXTRA_BITS + 1):
        weight_bits = tuple(
            int(fixed_bits or min(bits + extra_bits, MAX_BITS))
            for fixed_bits, bits in zip(fixed_widths, initial_widths, strict=True)
        )
        extra_leak_bits = (
            max(0, extra_bits - _WINDOWED_LEAK_DELAY) if graph.layout.is_windowed else extra_bits
        )
        leak_bits = widths.leak or _INITIAL_LEAK_BITS + extra_leak_bits
        candidates.append((weight_bits, int(leak_bits)))
    return list(dict.fromkeys(candidates))


def _select_initial_bits(layer: Layer) -> int:
    """Return the width at which the search starts.

    A convolution's weights cost logic, so they start narrower than a dense layer's, which cost only
    RAM. Outliers add bits.
    """
    base_bits = 7 if isinstance(layer, Conv) else 8
    magnitudes = [row[row > 0] for row in np.abs(layer.all_weights) if row.any()]
    outlier_ratio = np.median([row.max() / np.median(row) for row in magnitudes] or [1])
    return base_bits + max(0, int(np.ceil(np.log2(outlier_ratio / _TYPICAL_OUTLIER_RATIO))))


def _measure_input_statistics(graph: FloatGraph, samples: Samples) -> list[InputStatistics]:
    """Return the statistics of each layer's input columns on a subset of `samples`."""
    levels = samples.levels[_sample_indices(len(samples.levels), _FITTING_SAMPLE_COUNT)]
    spikes = graph.run(levels, spikes=range(len(graph.layers))).spikes
    statistics = []
    for layer, stream, layer_spikes in zip(
        graph.layers, [graph.layout.flatten_samples(levels), *spikes], spikes, strict=False
    ):
        assert stream is not None and layer_spikes is not None
        if isinstance(layer, Conv):
            rows = stream.reshape(-1, layer.length * layer.channel_count)
            stream = rows[_sample_indices(len(rows), _FITTING_ROW_COUNT)]
        columns = extract_columns(layer, stream, np.float64)
        if layer.recurrent is not None:
            previous_spikes = np.concatenate(
                [0 * layer_spikes[:, :1], layer_spikes[:, :-1]], axis=1
            )
            columns = np.hstack([columns, previous_spikes.reshape(len(columns), -1)])
        statistics.append(InputStatistics.from_columns(columns))
    return statistics


def _sample_indices(total_count: int, selected_count: int) -> NumpyArray:
    """Return up to `selected_count` distinct indices below `total_count`, with a fixed seed."""
    return np.random.default_rng(0).permutation(total_count)[:selected_count]
