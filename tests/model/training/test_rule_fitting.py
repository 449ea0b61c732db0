"""The selection of an event rule from a model's results."""

from pathlib import Path

import numpy as np

from model.training.rule_fitting import SampleSequence, select_event_rule
from quant.events import EventDecoder
from quant.golden import Result
from sensing.clips import Clip
from sensing.settings import PreprocessingConfig

LABELS = ("a", "b", "no activity")
SETTINGS = PreprocessingConfig(windows=39, sample_hop=3)
HOP = 96  # packets
COUNTS = {".": (0, 0, 20), "a": (20, 0, 10), "A": (25, 0, 0), "b": (0, 13, 10), "B": (0, 25, 0)}


def make_sequence(pattern, peak_index, repetition_count=6):
    """Repeat `pattern`, in which an event of class "a" is centred on sample `peak_index`."""
    results = [Result.from_counts(np.array(COUNTS[key])) for key in pattern * repetition_count]
    starts = [HOP * index for index in range(len(results))]
    events = [
        Clip(Path(), "a", "", start, start + 1280) for start in starts[peak_index :: len(pattern)]
    ]
    return SampleSequence(results, [False] * len(results), starts, events)


def list_detections(rule, sequence):
    decoder = EventDecoder(rule)
    return [
        (index, detection.result.argmax)
        for index, result in enumerate(sequence.results)
        if (detection := decoder.push(result))
    ]


def test_selected_rule_rejects_weak_and_brief_responses():
    pattern = "....aaAAAaa..........bbbbbb..........B........"
    sequence = make_sequence(pattern, 7)
    rule = select_event_rule([sequence], LABELS, SETTINGS, 39)
    assert rule.background_class == 2
    assert [class_index for _, class_index in list_detections(rule, sequence)] == [0] * 6


def test_selected_rule_meets_the_delay_limit_at_the_cost_of_accuracy():
    # Only a lookahead of 3 samples, or 288 packets, would replace the early wrong class.
    early = make_sequence("....bbbbAAAA................", 9)
    late = make_sequence("........AAAA................", 7, repetition_count=12)
    rule = select_event_rule([early, late], LABELS, SETTINGS, 39)
    first_index, _ = list_detections(rule, late)[0]
    assert (first_index - 7) * HOP <= 256
