"""Worked examples of the decision rule."""

from dataclasses import replace

import numpy as np
import pytest

from quant.events import EventDecoder
from quant.golden import Result
from quant.ir.event_rule import EventRule
from quant.ir.layers import Readout

RULE = EventRule(background_class=2)


def parse_result(token):
    """Return counts of 1, but for the class that a letter names: "a5" is (5, 1, 1).

    "-" is the background, and "0" has no spike.
    """
    counts = np.zeros(3, int) if token == "0" else np.ones(3, int)
    if token == "-":
        counts[2] = 9
    elif token != "0":
        counts["ab".index(token[0])] = int(token[1])
    return Result.from_counts(counts)


def decode_samples(text, idle=(), gaps=(), **changes):
    """Return the detection that each sample index completes."""
    decoder = EventDecoder(replace(RULE, **changes))
    return {
        index: detection
        for index, token in enumerate(text.split())
        if (detection := decoder.push(parse_result(token), idle=index in idle, gap=index in gaps))
    }


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        pytest.param("- a5 - b3 0", {}, {1: "a5", 3: "b3"}, id="background and no spike"),
        pytest.param("a5 a6 a7 - a2", {}, {0: "a5", 4: "a2"}, id="a run is reported once"),
        pytest.param("a5 b5 a5", {}, {0: "a5", 1: "b5", 2: "a5"}, id="a class ends a run"),
        pytest.param("a5 a6 a7", {"idle": [0]}, {1: "a6"}, id="idle"),
        pytest.param("a5 a6 a7", {"idle": [1]}, {0: "a5", 2: "a7"}, id="idle ends a run"),
        pytest.param("a4 a5", {"min_margin": 4}, {1: "a5"}, id="margin over the background"),
        pytest.param(
            "a3 a4", {"min_margin": 4, "background_class": None}, {1: "a4"}, id="margin over zero"
        ),
        pytest.param("0", {"min_margin": 0, "background_class": None}, {}, id="no spike"),
        pytest.param("a5 a5 b5 b6 b7", {"min_run_length": 3}, {4: "b7"}, id="minimum run"),
        pytest.param("a3 a5 a4 a5 a9", {"lookahead": 2}, {3: "a5"}, id="first of equal peaks"),
        pytest.param("a3 - b5 - -", {"lookahead": 2}, {4: "b5"}, id="higher class replaces"),
        pytest.param("a3 -", {"lookahead": 2}, {}, id="input ends before the lookahead"),
        pytest.param(
            "a5 - b6 b3", {"refractory_length": 2}, {0: "a5", 3: "b3"}, id="refractory period"
        ),
        pytest.param(
            "a5 a5 b4 b6 b3",
            {"min_run_length": 2, "refractory_length": 2},
            {1: "a5", 4: "b3"},
            id="a run may start in the refractory period",
        ),
    ],
)
def test_worked_example(text, options, expected):
    actual = {index: event.result for index, event in decode_samples(text, **options).items()}
    assert actual == {index: parse_result(token) for index, token in expected.items()}


@pytest.mark.parametrize("gap_index", range(7))
def test_gap_flags_an_event_that_spans_it(gap_index):
    detections = decode_samples("- - a4 a5 - - -", gaps=[gap_index], min_run_length=2, lookahead=2)
    assert {index: event.gap for index, event in detections.items()} == {5: 2 <= gap_index <= 5}


def test_negative_membrane_sums_have_a_margin():
    result = Result.from_counts(np.array([-2, -9, -5]), Readout.MEMBRANE)
    assert EventDecoder(replace(RULE, min_margin=3)).push(result).result == result
    assert EventDecoder(replace(RULE, min_margin=4)).push(result) is None
