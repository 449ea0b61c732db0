"""The parameters of the decision rule that converts overlapping samples to events."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from spikegate.support.schema import Field, NonNegativeInteger, Schema

MAX_SAMPLE_COUNT = 255  # of each duration


@dataclass(frozen=True)
class EventRule:
    """The parameters of `quant.events.EventDecoder`. Durations count samples.

    Samples start every `sample_hop` windows of the network's preprocessing.
    """

    background_class: int | None = None
    min_margin: int = 1  # of the highest count over the background class's count, or over 0
    min_run_length: int = 1  # consecutive samples that must qualify with the same class
    lookahead: int = 0  # samples after a candidate in which a higher margin replaces it
    refractory_length: int = 0  # samples after an event that cannot be candidates

    @property
    def span(self) -> int:
        """The samples that an event depends on, from the start of its run to its detection."""
        return self.min_run_length + self.lookahead


_Duration = Annotated[int, msgspec.Meta(ge=0, le=MAX_SAMPLE_COUNT)]
EVENT_RULE_SCHEMA = Schema(
    EventRule,
    Field("background_class", NonNegativeInteger, nullable=True),
    Field("min_margin", NonNegativeInteger),
    Field("min_run_length", Annotated[int, msgspec.Meta(ge=1, le=MAX_SAMPLE_COUNT)]),
    Field("lookahead", _Duration),
    Field("refractory_length", _Duration),
)
