"""Selects a detector's event rule by its event F1 on whole recordings."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter

from model.networks.model import Model
from model.training.float_stream import iter_float_results
from model.training.matching import match_events
from quant.events import EventDecoder
from quant.golden import Result
from quant.ir.event_rule import MAX_SAMPLE_COUNT, EventRule
from sensing.clips import Clip
from sensing.labels import NO_ACTIVITY
from sensing.preparation import ProgressWrapper, hide_progress
from sensing.resampling import resample_packets
from sensing.segments import iter_segments
from sensing.settings import PreprocessingConfig
from sensing.timeline import RecordingSection, get_centre, get_stop, scale_clip

# The candidates. Margins are fractions of the highest count, and durations of a sample's length.
_MARGINS = (0.08, 0.16, 0.25, 0.35, 0.5)
_RUN_LENGTHS = (0.16, 0.24, 0.32)
_LOOKAHEADS = (0, 0.08, 0.16, 0.24, 0.32)
# The lookahead plus the refractory period. It is below 1, so that quick repetitions are reported.
_DEAD_TIMES = (0.55, 0.62, 0.7)
_STRICTNESS_BONUS = 0.005  # in F1, for the highest candidate of each parameter over the lowest
_MAX_MEDIAN_DELAY = 0.2  # from the end of a clip, as a fraction of a sample's length
# A model is nearly always right on its training recordings, so faster playback separates the rules.
_SPEEDS = (1, 1.5, 2)
_MAX_SAMPLE_COUNT = 20_000  # over all recordings, at one speed
_MIN_SAMPLES_PER_SECTION = 100


@dataclass(frozen=True)
class SampleSequence:
    """A model's output for the overlapping samples of one section, and the listed events."""

    results: list[Result]
    idle_flags: list[bool]
    starts: list[int]  # the index of each sample's first packet
    events: Sequence[Clip]
    speed: float = 1  # of the playback, whose packets `starts` and `events` count


def fit_event_rule(
    model: Model,
    sections: Sequence[RecordingSection],
    labels: Sequence[str],
    settings: PreprocessingConfig,
    progress: ProgressWrapper = hide_progress,
) -> EventRule:
    """Return the rule for `model` that best finds the events of `sections`."""
    sample_limit = max(_MIN_SAMPLES_PER_SECTION, _MAX_SAMPLE_COUNT // len(sections))
    sequences = [
        _classify_section(model, section, speed, settings, sample_limit)
        for section in progress(sections, "Fitting the event rule")
        for speed in _SPEEDS
    ]
    max_count = model.architecture.step_count - model.architecture.warmup_step_count
    return select_event_rule(sequences, labels, settings, max_count)


def select_event_rule(
    sequences: Sequence[SampleSequence],
    labels: Sequence[str],
    settings: PreprocessingConfig,
    max_count: int,
) -> EventRule:
    """Return the candidate with the best F1 among those that meet the delay limit, if any does.

    A model fits its training data too well for the highest F1 alone to identify a rule that
    generalizes, so half of a candidate's score is the mean F1 of its neighbours. At nearly equal
    scores, the stricter rule is selected, since training saw only some of all other movements.
    """
    sample_length = settings.packets_per_sample
    hop_count = sample_length / (settings.sample_hop * settings.window_hop)

    def list_values(fractions: Sequence[float], scale: float, minimum: int) -> list[int]:
        values = (min(round(fraction * scale), MAX_SAMPLE_COUNT) for fraction in fractions)
        return sorted({max(minimum, value) for value in values})

    axes = (
        list_values(_MARGINS, max_count, 1),
        list_values(_RUN_LENGTHS, hop_count, 1),
        list_values(_LOOKAHEADS, hop_count, 0),
        list_values(_DEAD_TIMES, hop_count, 0),
    )
    background_class = labels.index(NO_ACTIVITY) if NO_ACTIVITY in labels else None
    rules = [
        EventRule(background_class, margin, run_length, lookahead, max(0, dead_time - lookahead))
        for margin, run_length, lookahead, dead_time in itertools.product(*axes)
    ]
    scores = [_score_rule(rule, sequences, labels, sample_length) for rule in rules]
    f1, delays = np.array(scores).T.reshape(2, *map(len, axes))
    is_late = delays > _MAX_MEDIAN_DELAY * sample_length
    strictness = sum(np.ix_(*(np.linspace(0, 1, len(axis)) for axis in axes)))
    objective = (f1 + uniform_filter(f1, mode="nearest")) / 2 - is_late
    objective += _STRICTNESS_BONUS * strictness
    return rules[int(objective.argmax())]


def _classify_section(
    model: Model,
    section: RecordingSection,
    speed: float,
    settings: PreprocessingConfig,
    sample_limit: int,
) -> SampleSequence:
    samples = [
        sample
        for segment in iter_segments([section.clip], settings)  # a section is one segment
        for sample in itertools.islice(
            iter_float_results(model, settings, resample_packets(segment.packets, speed)),
            sample_limit,
        )
    ]
    hop = settings.sample_hop * settings.window_hop
    starts = [section.clip.start + index * hop for index in range(len(samples))]
    events = [scale_clip(event, section.clip.start, speed) for event in section.events]
    if len(starts) == sample_limit:
        events = [event for event in events if get_centre(event) < starts[-1]]
    return SampleSequence(
        [result for result, _, _ in samples],
        [is_idle for _, is_idle, _ in samples],
        starts,
        events,
        speed,
    )


def _score_rule(
    rule: EventRule, sequences: Sequence[SampleSequence], labels: Sequence[str], sample_length: int
) -> tuple[float, float]:
    """Return the event F1 and the median delay in packets at the recorded speed."""
    correct_count = total_count = 0
    delays = []
    for sequence in sequences:
        decoder = EventDecoder(rule)
        samples = enumerate(zip(sequence.results, sequence.idle_flags, strict=True))
        detections = [
            (index, detection.result.argmax)
            for index, (result, is_idle) in samples
            if (detection := decoder.push(result, idle=is_idle))
        ]
        centres = [
            sequence.starts[index - rule.lookahead] + sample_length // 2 for index, _ in detections
        ]
        total_count += len(detections) + len(sequence.events)
        matches = match_events(centres, sequence.events)
        for (index, class_index), match in zip(detections, matches, strict=True):
            if match is not None:
                event = sequence.events[match]
                correct_count += event.label.casefold() == labels[class_index].casefold()
                if sequence.speed == 1:
                    delays.append(sequence.starts[index] + sample_length - get_stop(event))
    return 2 * correct_count / max(1, total_count), float(np.median(delays or [0]))
