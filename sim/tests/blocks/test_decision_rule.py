"""`DecisionRule` against `EventDecoder`."""

import numpy as np
import pytest

from quant.events import EventDecoder
from quant.golden import Result
from quant.ir.event_rule import MAX_SAMPLE_COUNT, EventRule
from quant.ir.layers import Readout
from rtl.frontend.decision_rule import DecisionRule
from sim.cosim import unpack_result_word
from sim.scoreboard import ResultWord
from sim.tests.blocks.bench import NO_STALLS, STALLS, run_stream

COUNT_RANGES = {Readout.SPIKE_COUNT: range(8), Readout.MEMBRANE: range(-8, 8)}


def generate_results(rng, class_count, readout, sample_count):
    """Return runs of one dominant class, with ties, zeros and both ends of the count range."""
    low, high = COUNT_RANGES[readout][0], COUNT_RANGES[readout][-1]
    results = []
    while len(results) < sample_count:
        dominant_class = rng.integers(class_count)
        limit = rng.choice([low, 0, 2, high])
        for _ in range(rng.integers(1, 9)):
            counts = rng.integers(low, limit + 1, class_count)
            counts[dominant_class] = rng.integers(limit, high + 1)
            results.append(Result.from_counts(counts, readout))
    return results


def check_rule(rule, results, rng, stimulus=NO_STALLS, flag_rate=0.06):
    """Compare every output, with random flags, and return the events."""
    readout = results[0].readout
    dut = DecisionRule(rule, len(results[0].counts), COUNT_RANGES[readout], readout)
    decoder = EventDecoder(rule)
    inputs = []
    expected = []
    for result in results:
        idle, gap = (rng.random(2) < flag_rate).tolist()
        fields = {"counts": result.counts, "winner": result.argmax, "undecided": result.undecided}
        inputs.append(dut.i.payload.shape().const(fields | {"idle": idle, "gap": gap}).as_bits())
        expected.append(ResultWord(result, idle, gap, decoder.push(result, idle=idle, gap=gap)))
    outputs, cycle_count = run_stream(dut, inputs, len(inputs), stimulus)
    words = map(dut.o.payload.shape().from_bits, outputs)
    assert [unpack_result_word(word, readout) for word in words] == expected
    if stimulus is NO_STALLS:
        assert cycle_count == (len(inputs) - 1) * (DecisionRule.latency + 1)
    return [word.detection for word in expected if word.detection]


@pytest.mark.parametrize("readout", Readout)
@pytest.mark.parametrize("seed", range(12))
def test_random_rule_matches_golden_model(seed, readout):
    rng = np.random.default_rng(seed)
    class_count = (2, 3, 5, 4)[seed % 4]
    rule = EventRule(
        background_class=int(rng.integers(class_count)) if seed % 3 else None,
        min_margin=int(rng.choice([0, 0, 1, 3])),
        min_run_length=int(rng.integers(1, 5)),
        lookahead=int(rng.choice([0, 1, 2, 4])),
        refractory_length=int(rng.choice([0, 1, 3, 8])),
    )
    results = generate_results(rng, class_count, readout, 250)
    assert len(check_rule(rule, results, rng, (NO_STALLS, *STALLS)[seed // 4])) >= 2


@pytest.mark.parametrize("readout", Readout)
@pytest.mark.parametrize("background_class", [None, 0])
def test_margin_limit_at_and_above_the_count_range(background_class, readout):
    low, high = COUNT_RANGES[readout][0], COUNT_RANGES[readout][-1]
    max_margin = high if background_class is None else high - low
    results = [Result.from_counts(np.array([low, count]), readout) for count in (high - 1, high)]
    rng = np.random.default_rng(0)
    for min_margin, event_count in ((max_margin, 1), (max_margin + 1, 0), (2**40, 0)):
        rule = EventRule(background_class, min_margin)
        assert len(check_rule(rule, results, rng, flag_rate=0)) == event_count


@pytest.mark.parametrize(
    ("readout", "event_count"), [(Readout.SPIKE_COUNT, 0), (Readout.MEMBRANE, 1)]
)
def test_zero_count_has_a_class_only_with_the_membrane_readout(readout, event_count):
    results = [Result.from_counts(np.array([0]), readout)]
    events = check_rule(EventRule(min_margin=0), results, np.random.default_rng(0), flag_rate=0)
    assert len(events) == event_count


def test_longest_durations():
    rule = EventRule(None, 1, MAX_SAMPLE_COUNT, MAX_SAMPLE_COUNT, MAX_SAMPLE_COUNT)
    first, second = (Result.from_counts(np.array(counts)) for counts in ([1, 5], [5, 1]))
    results = [first] * (2 * MAX_SAMPLE_COUNT) + [second] * (2 * MAX_SAMPLE_COUNT + 2)
    assert len(check_rule(rule, results, np.random.default_rng(0), flag_rate=0)) == 2
