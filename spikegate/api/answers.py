"""The results of inference: an answer for each sample, and a detector's events."""

from dataclasses import dataclass
from typing import Self

from boards.protocol import Counters
from quant.events import Detection
from quant.golden import Result
from quant.ir.network import Network
from spikegate.support.arrays import NumpyArray


@dataclass(frozen=True)
class Event:
    """One detected movement. Its packet indices are None on a board that reads a sensor."""

    winner: int  # the class
    label: str
    counts: tuple[int, ...]
    gap: bool  # input was lost in a sample that it depends on
    file: str | None = None
    start: int | None = None  # the sample that triggered it is packets `start` up to `stop`
    stop: int | None = None
    detected_at: int | None = None  # the `stop` of the sample that completed it
    time_s: float | None = None  # `detected_at` over the packet rate, if that is known

    @classmethod
    def from_detection(cls, network: Network, detection: Detection | None) -> Self | None:
        """Return `detection` without a position, or None for None."""
        if detection is None:
            return None
        result = detection.result
        return cls(result.argmax, network.about.labels[result.argmax], result.counts, detection.gap)


@dataclass(frozen=True)
class Answer:
    """One sample's result and origin."""

    result: Result
    cycles: int | None = None  # the latency from the core's first input to its result
    spikes: list[NumpyArray] | None = None  # one array per layer, if requested
    idle: bool = False  # the activity detector rejected it, or its class is the background
    gap: bool = False  # the board dropped input words, or NaN made a window unusable
    sequence: int | None = None  # the board's result sequence number
    counters: Counters | None = None
    file: str | None = None
    start: int | None = None  # the sample is packets `start` up to `stop` of its recording
    stop: int | None = None
    expected_class: int | None = None  # the label or `y` that came with the sample
    packet_rate: float | None = None  # Hz, for continuous input
    is_continuous: bool = False  # it is one of the samples to which a detector's rule is applied
    event: Event | None = None  # the event that it completes

    @property
    def winner(self) -> int | None:
        """The class, or None if the sample is idle, has a gap or has no output spike."""
        return None if self.idle or self.gap else self.result.winner


def get_background_class(network: Network) -> int | None:
    rule = network.about.event_rule
    return rule.background_class if rule else None


def is_background(network: Network, result: Result) -> bool:
    """Return whether the class of `result` is the background, which is reported as idle."""
    return result.argmax == get_background_class(network) and result.winner is not None


def get_no_activity_class(network: Network) -> int:
    """Return the expected class of a clip that is labelled `NO_ACTIVITY`.

    Without a background class, it is the index after the last class.
    """
    background_class = get_background_class(network)
    return network.classes if background_class is None else background_class


def is_correct(network: Network, answer: Answer) -> bool:
    """Return whether `answer` reports its `expected_class`."""
    if answer.expected_class == get_no_activity_class(network):
        return answer.idle and not answer.gap
    return answer.winner == answer.expected_class
