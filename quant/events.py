"""The golden model of the decision rule, which converts overlapping samples to events."""

from dataclasses import dataclass

from quant.golden import Result
from quant.ir.event_rule import EventRule


@dataclass(frozen=True)
class Detection:
    """An event, as the gateware reports it."""

    result: Result  # of the sample that triggered it, which is `EventRule.lookahead` samples old
    gap: bool  # input was lost in one of the last `EventRule.span` samples


class EventDecoder:
    """Reports each peak of the margin once. It is causal, and its state has a fixed size.

    A sample qualifies if it is not idle, its class is not the background, and its margin is at
    least `min_margin`. It is eligible if it completes `min_run_length` consecutive qualifying
    samples of one class, outside a refractory period. An eligible sample becomes the candidate
    unless the candidate's margin is at least as high. A candidate that is `lookahead` samples old
    is an event. It starts a refractory period, and no later sample of the run in progress is
    eligible, so that a long movement is reported once.
    """

    def __init__(self, rule: EventRule) -> None:
        self.rule = rule
        self._run_class = 0
        self._run_length = 0
        self._is_run_reported = False
        self._candidate: Result | None = None
        self._candidate_margin = 0
        self._candidate_age = 0
        self._refractory_count = 0
        self._gap_count = 0  # the number of further samples whose event would span a gap

    def push(self, result: Result, *, idle: bool = False, gap: bool = False) -> Detection | None:
        """Process the next sample's `result`, and return the event that it completes, if any."""
        rule = self.rule
        margin = result.counts[result.argmax]
        if rule.background_class is not None:
            margin -= result.counts[rule.background_class]
        has_class = result.winner is not None and result.argmax != rule.background_class
        qualifies = has_class and not idle and margin >= rule.min_margin
        if qualifies and result.argmax == self._run_class:
            self._run_length = min(self._run_length + 1, rule.min_run_length)
        else:
            self._run_length = int(qualifies)
            self._is_run_reported = False
        self._run_class = result.argmax
        self._gap_count = rule.span if gap else max(0, self._gap_count - 1)

        if self._refractory_count:
            self._refractory_count -= 1
            return None
        is_higher = self._candidate is None or margin > self._candidate_margin
        if self._run_length == rule.min_run_length and is_higher and not self._is_run_reported:
            self._candidate = result
            self._candidate_margin = margin
            self._candidate_age = 0
        elif self._candidate is not None:
            self._candidate_age += 1
        if self._candidate is None or self._candidate_age < rule.lookahead:
            return None
        detection = Detection(self._candidate, self._gap_count > 0)
        self._candidate = None
        self._is_run_reported = qualifies
        self._refractory_count = rule.refractory_length
        return detection
