"""Plans the augmented copies of the training clips, and a detector's background excerpts."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sensing.augmentation import Augmentation, AugmentationLimits, ClipCopy
from sensing.clips import Clip
from sensing.labels import NO_ACTIVITY
from sensing.timeline import RecordingSection, get_centre, get_length, get_stop, is_background

type CopiesByClip = dict[Clip, list[ClipCopy]]

# Distances from a sample's centre, as fractions of its length. A sample has the class of an event
# within the first, and is background without one within the second. In between, a model's output
# is unconstrained, so the interval is narrow.
_MAX_EVENT_OFFSET = 0.3
_MIN_BACKGROUND_OFFSET = 0.4
# The signal-to-noise ratio differs between recordings. Unless it is varied widely, a small detector
# learns it as a feature of each recording's class.
_DETECTOR_LIMITS = AugmentationLimits(speed=2.0, shift=_MAX_EVENT_OFFSET, noise_ratio=3)
_MIN_EVENTS_PER_EPOCH = 320  # a detector with fewer clips takes several copies of each per epoch
# Background excerpts per copy of an event clip, from each source that exists.
_OFF_CENTRE_RATIO = 0.4  # beside an event
_PAUSE_RATIO = 0.1  # in a recording with events
_EVENT_FREE_RATIO = 0.2  # in a recording without events


def plan_copies(
    clips: Sequence[Clip], sections: Sequence[RecordingSection], copy_count: int
) -> CopiesByClip:
    """Return `copy_count` random copies of each of `clips`, which read only from `sections`."""
    rng = np.random.default_rng(0)
    bounds = {event: _get_range(section.clip) for section in sections for event in section.events}
    bounds |= {clip: _get_range(clip) for clip in clips if clip.stop and is_background(clip)}
    return {
        clip: [
            ClipCopy(Augmentation.from_rng(rng, AugmentationLimits()), index, bounds.get(clip))
            for index in range(copy_count)
        ]
        for clip in clips
    }


@dataclass
class DetectorCopyPlanner:
    """Plans samples that are centred on an event, and background samples that are not.

    With a `copy_count` of 0, there is one copy, and no augmentation.
    """

    sections: Sequence[RecordingSection]  # of the training groups
    sample_length: int  # in packets
    copy_count: int
    _rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    _copies: CopiesByClip = field(default_factory=lambda: defaultdict(list))

    def plan_copies(
        self, background_clips: Sequence[Clip] | None, *, use_gaps: bool
    ) -> CopiesByClip:
        """Return the copies. `background_clips` is None if there is no background class.

        With `use_gaps`, everything between the events is background too.
        """
        for section in self.sections:
            for event in section.events:
                self._copies[event] = [
                    ClipCopy(
                        self._draw_augmentation(),
                        number // self._copies_per_epoch,
                        _get_range(section.clip),
                        self._get_excerpt(get_centre(event)),
                    )
                    for number in range(max(1, self.copy_count))
                ]
        if background_clips is not None:
            self._plan_background(background_clips, use_gaps)
        # The order of the reads: each recording is opened once.
        return dict(sorted(self._copies.items(), key=lambda item: (item[0].path, item[0].start)))

    @property
    def _event_count(self) -> int:
        return sum(len(section.events) for section in self.sections)

    @property
    def _copies_per_epoch(self) -> int:
        return math.ceil(_MIN_EVENTS_PER_EPOCH / self._event_count)

    def _plan_background(self, background_clips: Sequence[Clip], use_gaps: bool) -> None:
        event_sections = [section for section in self.sections if section.events]
        event_paths = {section.clip.path for section in event_sections}
        rows = [RecordingSection(clip, ()) for clip in background_clips]
        pauses = [row for row in rows if row.clip.path in event_paths]
        event_free = [row for row in rows if row.clip.path not in event_paths]
        self._plan_excerpts(event_sections, _OFF_CENTRE_RATIO, self._draw_off_centre)
        self._plan_excerpts(event_sections if use_gaps else pauses, _PAUSE_RATIO, self._draw_any)
        self._plan_excerpts(event_free, _EVENT_FREE_RATIO, self._draw_any)

    def _plan_excerpts(
        self,
        sections: Sequence[RecordingSection],
        ratio: float,
        draw_centre: Callable[[RecordingSection, float], float],
    ) -> None:
        """Add about `ratio` excerpts per copy of an event. Those near an event are omitted."""
        lengths = np.array([get_length(section.clip) for section in sections])
        weights = lengths * (lengths >= self.sample_length)
        if not weights.any():
            return
        copy_count = max(1, self.copy_count)
        total_count = round(ratio * self._event_count * copy_count)
        epoch_count = math.ceil(copy_count / self._copies_per_epoch)
        counts = self._rng.multinomial(total_count, weights / weights.sum())
        for section, count in zip(sections, counts, strict=True):
            bounds = _get_range(section.clip)
            event_centres = np.array([get_centre(event) for event in section.events])
            copies = []
            for _ in range(count):
                is_conjugated = bool(
                    self.copy_count and not section.events and self._rng.integers(2)
                )
                augmentation = replace(
                    self._draw_augmentation(), shift=0, is_conjugated=is_conjugated
                )
                source_length = self.sample_length * augmentation.speed
                centre = round(draw_centre(section, source_length))
                if (np.abs(event_centres - centre) >= _MIN_BACKGROUND_OFFSET * source_length).all():
                    epoch_index = int(self._rng.integers(epoch_count))
                    excerpt = self._get_excerpt(centre)
                    copies.append(ClipCopy(augmentation, epoch_index, bounds, excerpt))
            copies.sort(key=lambda copy: copy.excerpt or ())
            self._copies[replace(section.clip, label=NO_ACTIVITY)] += copies

    def _draw_off_centre(self, section: RecordingSection, source_length: float) -> float:
        """Return a centre within a sample's length of an event, where no unlisted event can be."""
        event = section.events[self._rng.integers(len(section.events))]
        offset = self._rng.uniform(_MIN_BACKGROUND_OFFSET * source_length, self.sample_length)
        return get_centre(event) + self._rng.choice([-1, 1]) * offset

    def _draw_any(self, section: RecordingSection, source_length: float) -> float:
        start, stop = _get_range(section.clip)
        margin = min(source_length, stop - start) / 2
        return self._rng.uniform(start + margin, stop - margin)

    def _draw_augmentation(self) -> Augmentation:
        return (
            Augmentation.from_rng(self._rng, _DETECTOR_LIMITS)
            if self.copy_count
            else Augmentation()
        )

    def _get_excerpt(self, centre: int) -> tuple[int, int]:
        start = centre - self.sample_length // 2
        return start, start + self.sample_length


def _get_range(clip: Clip) -> tuple[int, int]:
    return clip.start, get_stop(clip)
