import numpy as np

from quant.golden import Result
from rtl.layers.readout import ReadoutUnit, make_result_shape
from sim.tests.blocks.bench import check_stream, make_spike_vectors, pack_fields


def test_readout_matches_golden_model():
    samples = make_spike_vectors(60, 3 * 3).reshape(-1, 3, 3)
    results = [Result.from_counts(sample.sum(axis=0)) for sample in samples]
    outcomes = {(result.argmax, result.undecided) for result in results}
    assert outcomes >= {(0, True), (1, True), (2, False)}
    expected = [
        pack_fields([*result.counts, result.argmax, result.undecided], 2) for result in results
    ]
    cycle_count = check_stream(ReadoutUnit(3, 3, range(4)), samples.ravel(), expected)
    assert cycle_count == len(samples) * (samples[0].size + 2) - 1


def test_readout_ignores_the_warmup_steps():
    samples = make_spike_vectors(40, 5 * 3).reshape(-1, 5, 3)
    results = [Result.from_counts(sample[2:].sum(axis=0)) for sample in samples]
    layout = make_result_shape(3, range(6))
    fields = [
        {"counts": result.counts, "winner": result.argmax, "undecided": result.undecided}
        for result in results
    ]
    expected = [layout.const(values).as_bits() for values in fields]
    check_stream(ReadoutUnit(3, 5, range(6), 2), samples.ravel(), expected)


def test_readout_sums_signed_membrane_potentials():
    samples = np.random.default_rng(0).integers(-4, 4, (40, 2, 3))
    count_range = range(-8, 7)
    layout = make_result_shape(3, count_range)
    results = [Result.from_counts(sample.sum(axis=0)) for sample in samples]
    fields = [
        {"counts": result.counts, "winner": result.argmax, "undecided": result.undecided}
        for result in results
    ]
    expected = [layout.const(values).as_bits() for values in fields]
    check_stream(ReadoutUnit(3, 2, count_range), samples.ravel(), expected)
