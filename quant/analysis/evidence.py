"""Collects the samples on which the accuracy limits are checked, and detects a silent output."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from quant.analysis.accuracy import MIN_CLEAR_SAMPLES, FloatReference
from quant.analysis.synthetic_inputs import generate_measuring_inputs, iter_stationary_inputs
from quant.ir.graph import FloatGraph
from quant.ir.layers import Readout
from quant.ir.samples import Samples

_SAMPLES_PER_SET = 64
_MAX_STATIONARY_SETS = 8
_THRESHOLD_DIVISORS = (2, 4)
_DIAGNOSIS_SAMPLE_COUNT = 8


def count_clear_samples(references: Sequence[FloatReference]) -> int:
    return sum(int(reference.clear_mask.sum()) for reference in references)


def collect_synthetic_references(
    graph: FloatGraph, user_references: Sequence[FloatReference]
) -> list[FloatReference]:
    """Run `graph` on the standard synthetic inputs, and on more if too few samples are clear."""
    input_sets = generate_measuring_inputs(graph.layout, graph.sample_range, _SAMPLES_PER_SET)
    references = [FloatReference.from_samples(graph, inputs) for inputs in input_sets]
    missing_count = MIN_CLEAR_SAMPLES - count_clear_samples([*user_references, *references])
    if missing_count <= 0:
        return references
    candidates = []
    for candidate in _iter_extra_references(graph):
        candidates.append(candidate)
        if candidate.clear_mask.sum() >= missing_count:
            break
    return [*references, max(candidates, key=lambda candidate: candidate.clear_mask.sum())]


def _iter_extra_references(graph: FloatGraph) -> Iterator[FloatReference]:
    """Yield growing sets of stationary inputs, and then the largest with lowered output thresholds.

    A trained output layer may respond only weakly to anything synthetic. With its thresholds
    lowered in float and in integers alike, its spikes still show the error of all weights.
    """
    input_sets = iter_stationary_inputs(graph.layout, graph.sample_range, _SAMPLES_PER_SET)
    references = []
    for inputs in islice(input_sets, _MAX_STATIONARY_SETS):
        references.append(FloatReference.from_samples(graph, inputs))
        levels = np.concatenate([reference.samples.levels for reference in references])
        samples = Samples(f"{len(levels)} stationary inputs", levels)
        counts = np.concatenate([reference.counts for reference in references])
        yield FloatReference(
            graph, samples, counts, np.concatenate([reference.encoding for reference in references])
        )
    # Preprocessed recordings have structure that synthetic inputs lack; spike vectors have less.
    if graph.readout is Readout.SPIKE_COUNT and (graph.layout.is_windowed or counts.any()):
        for divisor in _THRESHOLD_DIVISORS:
            name = f"{samples.name} at 1/{divisor} of the output threshold"
            yield FloatReference.from_samples(
                graph, replace(samples, name=name), threshold_divisor=divisor
            )


def find_silence_error(
    graph: FloatGraph,
    user_references: Sequence[FloatReference],
    synthetic_references: Sequence[FloatReference],
) -> str | None:
    """Return a message with the likely cause if the output of `graph` does not respond to input.

    The user's samples decide this alone if there are at least `MIN_CLEAR_SAMPLES` of them.
    """
    references = list(user_references)
    if sum(len(reference.counts) for reference in references) < MIN_CLEAR_SAMPLES:
        references += synthetic_references
    counts = np.concatenate([reference.counts for reference in references])
    if graph.readout is Readout.SPIKE_COUNT and not counts.any():
        symptom = "never fires"
    elif graph.readout is Readout.MEMBRANE and np.allclose(counts, counts[0], rtol=1e-9, atol=0):
        symptom = "is constant"
    else:
        return None
    names = " or ".join(reference.samples.name for reference in references)
    return f"the output {symptom} on {names}: {_diagnose_silence(graph, references[0].samples)}"


def _diagnose_silence(graph: FloatGraph, samples: Samples) -> str:
    """Name the first layer that does not fire, and its highest membrane potential."""
    for index, layer in enumerate(graph.layers):
        trace = graph.run(samples.levels[:_DIAGNOSIS_SAMPLE_COUNT], [index], membranes=[index])
        spikes, membranes = trace.spikes[index], trace.membranes[index]
        assert spikes is not None and membranes is not None
        if not spikes.any():
            return (
                f"the membrane potential of {layer.name} peaks at {membranes.max():.2g}, and its "
                f"lowest threshold is {layer.threshold.min():.2g}. {graph.silence_cause}"
            )
    return graph.silence_cause
