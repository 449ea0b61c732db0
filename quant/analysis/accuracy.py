"""Measures an integer network against its float graph, and defines the accuracy limits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from quant.ir.graph import FloatGraph
from quant.ir.interpreter import iter_batch_slices, run_layers
from quant.ir.layers import Layer, Readout, get_warmup_step_count
from quant.ir.network import QuantizationError
from quant.ir.samples import Samples
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError

MIN_CLASS_AGREEMENT = 0.99
MAX_COUNT_ERROR = 0.5
MAX_RELATIVE_ERROR = 0.2
MIN_ENCODER_AGREEMENT = 0.985
MIN_CLEAR_SAMPLES = 32  # over all sets of samples together

_MAX_MARGIN = 3
_STEPS_PER_MARGIN = 4  # a margin of n spikes is required only from about n times as many steps
_MIN_CLEAR_FRACTION = 1 / 3  # of the samples whose float counts have a unique maximum
_MEMBRANE_MEAN = 10  # summed membranes are scaled to this mean magnitude, then treated as counts
# In a set with fewer output spikes, one differing spike would exceed `MAX_RELATIVE_ERROR`.
_MIN_TOTAL_COUNT = 20


@dataclass(frozen=True)
class FloatReference:
    """The float graph's results on `samples`, against which integer networks are measured."""

    graph: FloatGraph
    samples: Samples
    counts: NumpyArray
    encoding: NumpyArray  # the encoder's output, packed in bytes: (samples, bytes)
    threshold_divisor: int = 1  # applied to the last layer, in float and in integers

    @classmethod
    def from_samples(cls, graph: FloatGraph, samples: Samples, threshold_divisor: int = 1) -> Self:
        layers = _divide_output_threshold(graph.layers, threshold_divisor)
        return cls(graph, samples, *_run_layers(graph, layers, samples.levels), threshold_divisor)

    @cached_property
    def scaled_counts(self) -> NumpyArray:
        if self.graph.readout is Readout.SPIKE_COUNT:
            return self.counts
        return self.counts * _MEMBRANE_MEAN / (np.abs(self.counts).mean() or 1)

    @cached_property
    def margin(self) -> float:
        """The difference between float's two highest counts from which a sample is clear.

        It is lowered for few steps and for small differences, so that the clear samples never
        are a negligible part of the set.
        """
        margin: float = _MAX_MARGIN
        if self.graph.readout is Readout.SPIKE_COUNT:
            last_layer = self.graph.layers[-1]
            step_count = last_layer.step_count - get_warmup_step_count(last_layer)
            margin = min(margin, math.ceil(step_count / _STEPS_PER_MARGIN))
        differences = self._top_differences[self._top_differences > 0]
        if differences.size:
            margin = min(margin, np.quantile(differences, 1 - _MIN_CLEAR_FRACTION, method="lower"))
        return float(margin)

    @property
    def clear_mask(self) -> NumpyArray:
        return self._top_differences >= self.margin

    @cached_property
    def _top_differences(self) -> NumpyArray:
        ranked = np.sort(self._append_decision_boundary(self.scaled_counts), axis=1)
        return ranked[:, -1] - ranked[:, -2]

    def _append_decision_boundary(self, counts: NumpyArray) -> NumpyArray:
        """Give a single output a second column to compete with: 0.5 spikes, or a potential of 0."""
        if counts.shape[1] > 1:
            return counts
        boundary = 0.5 if self.graph.readout is Readout.SPIKE_COUNT else 0.0
        return np.column_stack([counts, np.full(len(counts), boundary)])

    def measure_error(self, layers: tuple[Layer, ...]) -> QuantizationError:
        """Run the integer `layers` on `samples`, and compare the results with the float ones."""
        layers = _divide_output_threshold(layers, self.threshold_divisor)
        counts, encoding = _run_layers(self.graph, layers, self.samples.codes)
        expected = self.scaled_counts
        is_clear = self.clear_mask
        classes, expected_classes = (
            self._append_decision_boundary(values).argmax(axis=1) for values in (counts, expected)
        )
        has_same_class = classes == expected_classes
        if self.graph.readout is Readout.MEMBRANE:
            scale = (counts * expected).sum() / (np.square(counts, dtype=float).sum() or 1)
            counts = counts * max(scale, 0)
        elif counts.shape[1] > 1:
            has_same_class &= counts.any(axis=1)  # a sample with no output spike has no class
        errors = np.abs(counts - expected)
        encoder_agreement = None
        if encoder := self.graph.encoder:
            flip_count = np.bitwise_count(encoding ^ self.encoding).sum()
            output_count = len(counts) * math.prod(encoder[-1].output_shape)
            encoder_agreement = float(1 - flip_count / output_count)
        return QuantizationError(
            inputs=self.samples.name,
            samples=len(counts),
            clear_samples=int(is_clear.sum()),
            class_agreement=float(has_same_class[is_clear].mean()) if is_clear.any() else None,
            count_error=float(errors.mean()),
            encoder_agreement=encoder_agreement,
            margin=self.margin,
            relative_error=float(errors.sum() / max(np.abs(expected).sum(), _MIN_TOTAL_COUNT)),
        )

    def check_against_pytorch(self) -> None:
        """Refuse a float graph whose counts differ from `samples.counts`.

        A different summation order flips a spike at its threshold in about 1% of the samples.
        A wrong setting changes nearly every sample.
        """
        name = self.samples.name
        expected = self.samples.counts
        if expected is None:
            raise UserError(f"{name}: has no array counts, with PyTorch's spike counts for x")
        if np.atleast_2d(expected).shape != self.counts.shape:
            raise UserError(f"{name}: counts has shape {expected.shape}, not {self.counts.shape}")
        mismatch_count = int((self.counts != expected).any(axis=1).sum())
        if mismatch_count > round(len(self.counts) / 10):
            raise UserError(
                f"the float graph's counts differ from those in {name} on {mismatch_count} of "
                f"{len(self.counts)} samples; check --encoder-steps, --pool-kernel, --pool-stride "
                "and --reset-delay, and that the model was in eval mode"
            )


def list_violations(error: QuantizationError, tolerance_fraction: float = 1.0) -> list[str]:
    """Describe each limit that `error` exceeds, using `tolerance_fraction` of its tolerance."""
    violations = []
    for name, agreement, minimum in (
        ("class agreement", error.class_agreement, MIN_CLASS_AGREEMENT),
        ("encoder agreement", error.encoder_agreement, MIN_ENCODER_AGREEMENT),
    ):
        if agreement is not None and 1 - agreement > tolerance_fraction * (1 - minimum):
            violations.append(f"{name} {agreement:.1%} < {minimum:.1%}")
    if error.count_error > tolerance_fraction * MAX_COUNT_ERROR:
        violations.append(f"count error {error.count_error:.2f} > {MAX_COUNT_ERROR}")
    if (error.relative_error or 0) > tolerance_fraction * MAX_RELATIVE_ERROR:
        violations.append(f"relative error {error.relative_error:.1%} > {MAX_RELATIVE_ERROR:.0%}")
    return violations


def merge_errors(errors: Sequence[QuantizationError]) -> QuantizationError:
    """Combine the measurements on several sets: means over samples, and the smallest margin."""
    sample_counts = [error.samples for error in errors]
    clear_counts = [error.clear_samples for error in errors]

    def compute_mean(values: list[float | None], weights: list[int]) -> float | None:
        if not sum(weights) or all(value is None for value in values):
            return None
        return float(np.average([value or 0 for value in values], weights=weights))

    return QuantizationError(
        inputs=" and ".join(error.inputs for error in errors),
        samples=sum(sample_counts),
        clear_samples=sum(clear_counts),
        class_agreement=compute_mean([error.class_agreement for error in errors], clear_counts),
        count_error=compute_mean([error.count_error for error in errors], sample_counts) or 0.0,
        encoder_agreement=compute_mean(
            [error.encoder_agreement for error in errors], sample_counts
        ),
        margin=min(error.margin for error in errors),
        relative_error=compute_mean([error.relative_error for error in errors], sample_counts),
    )


def _divide_output_threshold(layers: tuple[Layer, ...], divisor: int) -> tuple[Layer, ...]:
    threshold = layers[-1].threshold
    return (
        *layers[:-1],
        replace(layers[-1], threshold=(threshold / divisor).astype(threshold.dtype)),
    )


def _run_layers(
    graph: FloatGraph, layers: tuple[Layer, ...], samples: NumpyArray
) -> tuple[NumpyArray, NumpyArray]:
    """Return the counts, and the packed output of the encoder."""
    encoder_index = len(graph.encoder) - 1
    counts: list[NumpyArray] = []
    encoding: list[NumpyArray] = []
    for batch in iter_batch_slices(len(samples), layers):
        trace = run_layers(
            graph.layout, layers, samples[batch], spikes=[encoder_index], readout=graph.readout
        )
        spikes = trace.spikes[encoder_index]
        counts.append(trace.counts)
        if spikes is not None:
            encoding.append(np.packbits(spikes.reshape(len(spikes), -1), axis=1))
    return np.concatenate(counts), np.concatenate(encoding or [np.empty(0, np.uint8)])
