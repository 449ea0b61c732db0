"""Opens clips, checks them against the preprocessing settings and splits them by session."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

from sensing import recordings
from sensing.clips import Clip
from sensing.packets import STATED_TOLERANCE, PacketReader, Packets, Recording, select_packets
from sensing.settings import PreprocessingConfig
from spikegate.support.errors import UserError

# A recording up to this size is loaded once if a second clip reads it.
_MAX_PRELOADED_BYTES = 128 << 20


@dataclass(frozen=True)
class Segment:
    """The intersection of a clip with one session. Indices count the file's packets."""

    clip_index: int
    start: int
    stop: int
    session: PacketReader
    session_start: int

    @property
    def packets(self) -> PacketReader:
        offset = self.session_start
        return select_packets(self.session, self.start - offset, self.stop - offset)


def iter_segments(clips: Iterable[Clip], settings: PreprocessingConfig) -> Iterator[Segment]:
    """Yield at least one segment for each clip. Each is readable until the next is requested."""
    by_source = groupby(enumerate(clips), key=lambda item: (item[1].path, item[1].selection))
    for (path, selection), indexed_clips in by_source:
        with recordings.open_recording(path, selection, settings.default_antenna) as recording:
            cir: Packets = recording.cir
            is_small = math.prod(cir.shape) * cir.dtype.itemsize <= _MAX_PRELOADED_BYTES
            for use_index, (clip_index, clip) in enumerate(indexed_clips):
                stop = len(cir) if clip.stop is None else clip.stop
                try:
                    check_recording_settings(recording, settings)
                    _check_packet_range(recording, clip.start, stop)
                except UserError as error:
                    raise UserError(f"{path}: {error}") from None
                if use_index == 1 and is_small:
                    cir = cir[:]
                for session_start, session_stop in pairwise([*recording.session_starts, len(cir)]):
                    segment_start = max(session_start, clip.start)
                    segment_stop = min(session_stop, stop)
                    if segment_start < segment_stop or clip.start == stop == session_stop:
                        session = select_packets(cir, session_start, session_stop)
                        yield Segment(
                            clip_index, segment_start, segment_stop, session, session_start
                        )


def check_recording_settings(recording: Recording[Any], settings: PreprocessingConfig) -> None:
    """Refuse a recording whose rate, range, antennas or bins differ from those of `settings`."""
    for name, unit, tolerance in (
        ("packet_rate", "Hz", recording.rate_tolerance),
        ("range_start", "m", STATED_TOLERANCE),
        ("range_step", "m", STATED_TOLERANCE),
    ):
        actual = getattr(recording, name)
        expected = getattr(settings, name)
        if None not in (actual, expected) and not math.isclose(actual, expected, rel_tol=tolerance):
            raise UserError(
                f"its {name.replace('_', ' ')} is {actual:.4g} {unit}, "
                f"and training's was {expected:.4g} {unit}"
            )
    _check_antenna_count(recording.antenna_count, settings.antenna_count or 1)
    _check_bin_count(recording, settings)


def _check_antenna_count(actual_count: int, expected_count: int) -> None:
    if actual_count == expected_count:
        return
    if expected_count == 1:
        raise UserError(
            f"all {actual_count} of its antennas are selected, and training used one; "
            "select one with --antenna, or --sensor for an A121 file"
        )
    raise UserError(
        f"training used {expected_count} antennas together, "
        f"and the selected data has {actual_count}"
    )


def _check_bin_count(recording: Recording[Any], settings: PreprocessingConfig) -> None:
    """Compare in columns, as `settings` counts them, and report in bins per antenna."""
    antenna_count = recording.antenna_count
    packet_count, column_count = recording.cir.shape
    bin_count = recording.bins_per_antenna
    required_count = max(settings.stop_bin or 0, settings.first_bin + settings.rows)
    if settings.bins is not None:
        is_transposed = packet_count * antenna_count == settings.bins != column_count
    else:
        is_transposed = (
            not recording.is_disc
            and required_count <= packet_count * antenna_count
            and packet_count < settings.packets_per_sample <= bin_count
        )
    if is_transposed:
        raise UserError(
            f"it has {packet_count} packets and {bin_count} range bins, so its axes appear to be "
            "transposed; the packet axis must precede the range bin axis"
        )
    if settings.bins is not None and settings.bins != column_count:
        expected_count = settings.bins // antenna_count
        raise UserError(f"it has {bin_count} range bins, and training's had {expected_count}")
    if column_count < required_count:
        raise UserError(
            f"it has {bin_count} range bins, "
            f"and preprocessing needs {math.ceil(required_count / antenna_count)}"
        )
    if len(range(column_count)[settings.first_bin : settings.stop_bin]) < settings.rows:
        raise UserError(f"the range bins in use are fewer than the {settings.rows} rows")


def _check_packet_range(recording: Recording[Any], start: int, stop: int) -> None:
    """Refuse packets `start` up to `stop` if they exceed `recording` or include a gap."""
    packet_count = len(recording.cir)
    for verb, index in (("ends", stop), ("starts", start)):
        if index > packet_count:
            raise UserError(f"a clip {verb} at {index}, after its {packet_count} packets")
    for gap in recording.gaps:
        if start < gap.packet_index < stop:
            raise UserError(
                f"its ticks show a gap of {1000 * gap.seconds:.4g} ms before packet "
                f"{gap.packet_index}; use a clip list whose clips start or stop there"
            )
