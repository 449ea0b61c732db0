"""Plots a recording's Doppler spectrogram above tracks of marked packet ranges."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType

from model.metrics import figures
from model.training.outputs import check_outputs
from sensing import motion, recordings
from sensing.clips import Clip
from sensing.labels import NO_ACTIVITY
from sensing.preparation import ProgressWrapper, hide_progress
from sensing.selection import Antenna
from sensing.timeline import get_stop
from spikegate.support.arrays import NumpyArray

MAX_FIGURE_COUNT = 100
MAX_ROW_COUNT = 20  # per figure

_ROW_SECONDS = 30
_DEFAULT_ROW_PACKETS = 30_000  # where the packet rate is unknown
_MAX_COLUMN_COUNT = 2000  # of a row's spectrogram
_MAX_TEXT_LENGTH = 60
_LEGEND_COLUMN_COUNT = 7
_FILE_NAME_PATTERN = re.compile(r"\d{3,}-.*\.png")
_FLAG_COLOR = "red"
_BACKGROUND_COLOR = "0.8"
_LABEL_COLORS = [f"C{index}" for index in (0, 2, 4, 8, 9, 5, 6, 1)]  # without red and grey
# The layout, in inches.
_WIDTH = 14
_LEFT_MARGIN = 0.9
_RIGHT_MARGIN = 0.6
_TEXT_HEIGHT = 0.3
_SPECTROGRAM_HEIGHT = 0.9
_TRACK_HEIGHT = 0.27  # a bar, and its flag below it


@dataclass(frozen=True)
class Mark:
    """A bar over packets `start` up to `stop`, in the colour of `label` or else unfilled."""

    start: int
    stop: int
    label: str | None
    flag: str | None = None  # the text of a bar that needs attention


@dataclass(frozen=True)
class Timeline:
    title: str
    ranges: Sequence[Clip]  # the parts to show of one recording, in time order
    tracks: Mapping[str, Sequence[Mark]]

    def count_flags(self, start: int = 0, stop: float = math.inf) -> int:
        """Return the number of flagged marks that are centred from packet `start` up to `stop`."""
        marks = (mark for marks in self.tracks.values() for mark in marks if mark.flag)
        return sum(start <= (mark.start + mark.stop) // 2 < stop for mark in marks)


def check_timeline_outputs(
    directory: Path, recording_paths: Sequence[Path], input_paths: Sequence[Path]
) -> None:
    """Apply `check_outputs` to the figures of `recording_paths`, which has one per timeline."""
    paths = (_get_figure_path(directory, *item) for item in enumerate(recording_paths))
    check_outputs(dict.fromkeys(paths, figures.FIGURE_FILE), input_paths)


def plot_timelines(
    timelines: Sequence[Timeline],
    labels: Sequence[str],
    directory: Path,
    *,
    default_antenna: Antenna | None = None,
    progress: ProgressWrapper = hide_progress,
) -> list[Path]:
    """Replace the timeline figures in `directory`, and return their paths.

    Beyond `MAX_FIGURE_COUNT` timelines, or `MAX_ROW_COUNT` rows of one, those with the most flags
    are drawn.
    """
    palette: list[ColorType] = [*_LABEL_COLORS, *map(colormaps["tab20b"], range(20))]
    activity_labels = [label for label in labels if label.casefold() != NO_ACTIVITY]
    colors = dict(zip(activity_labels, cycle(palette))) | {NO_ACTIVITY: _BACKGROUND_COLOR}
    flag_counts = [timeline.count_flags() for timeline in timelines]
    paths = []
    for index in progress(_select_indices(flag_counts, MAX_FIGURE_COUNT), "Plotting"):
        timeline = timelines[index]
        paths.append(_get_figure_path(directory, index, timeline.ranges[0].path))
        _plot_timeline(timeline, colors, default_antenna, paths[-1])
    figures.remove_stale_figures(directory, _FILE_NAME_PATTERN, paths)
    return paths


def _get_figure_path(directory: Path, index: int, recording_path: Path) -> Path:
    name = re.sub(r"[^\w-]+", "_", recording_path.stem)[:_MAX_TEXT_LENGTH]
    return directory / f"{index + 1:03}-{name}.png"


def _select_indices(flag_counts: Sequence[int], max_count: int) -> list[int]:
    """Return the indices of the highest `flag_counts` in order. Ties are evenly spaced."""
    counts = np.array(flag_counts)
    if len(counts) <= max_count:
        return list(range(len(counts)))
    min_count = np.sort(counts)[-max_count]
    indices = np.flatnonzero(counts > min_count)
    tied_indices = np.flatnonzero(counts == min_count)
    positions = np.linspace(0, len(tied_indices) - 1, max_count - len(indices)).round().astype(int)
    return sorted([*indices.tolist(), *tied_indices[positions].tolist()])


def _list_rows(ranges: Sequence[Clip], packet_rate: float | None) -> list[tuple[int, int]]:
    """Return the start and the stop of rows of equal length that cover `ranges`."""
    first_start = ranges[0].start
    last_stop = get_stop(ranges[-1])
    row_length = _ROW_SECONDS * packet_rate if packet_rate else _DEFAULT_ROW_PACKETS
    row_count = max(1, round((last_stop - first_start) / max(row_length, motion.WINDOW_PACKETS)))
    limits = np.linspace(first_start, last_stop, row_count + 1).round().astype(int).tolist()
    return [
        (start, stop)
        for start, stop in pairwise(limits)
        if any(clip.start < stop and start < get_stop(clip) for clip in ranges)
    ]


@figures.disable_math_text
def _plot_timeline(
    timeline: Timeline, colors: Mapping[str, ColorType], default_antenna: Antenna | None, path: Path
) -> None:
    source = timeline.ranges[0]
    with recordings.open_recording(source.path, source.selection, default_antenna) as recording:
        packet_rate = recording.packet_rate
        all_rows = _list_rows(timeline.ranges, packet_rate)
        flag_counts = [timeline.count_flags(*row) for row in all_rows]
        rows = [all_rows[index] for index in _select_indices(flag_counts, MAX_ROW_COUNT)]
        row_length = max((stop - start for start, stop in rows), default=0)
        hop = max(motion.WINDOW_HOP // 2, row_length // _MAX_COLUMN_COUNT)
        spectrograms = [motion.compute_spectrogram(recording, *row, hop) for row in rows]
    color_limits = _compute_color_limits(spectrograms)

    shown_labels = {mark.label for marks in timeline.tracks.values() for mark in marks}
    legend = {label: color for label, color in colors.items() if label in shown_labels}
    header_height = _TEXT_HEIGHT * (1.5 + math.ceil(len(legend) / _LEGEND_COLUMN_COUNT))
    axes_height = _SPECTROGRAM_HEIGHT + _TRACK_HEIGHT * len(timeline.tracks)
    row_height = axes_height + 1.2 * _TEXT_HEIGHT
    height = header_height + row_height * len(rows) + _TEXT_HEIGHT
    figure = Figure(figsize=(_WIDTH, height))
    title = _make_printable(timeline.title)
    if len(rows) < len(all_rows):
        title += f" ({len(rows)} of {len(all_rows)} rows)"
    figure.suptitle(title, y=1 - 0.1 / height, fontsize=11)
    figure.supxlabel("Packet index", y=0.1 / height, fontsize=9)
    if legend:
        figure.legend(
            [Patch(color=color) for color in legend.values()],
            [_make_printable(label[:_MAX_TEXT_LENGTH]) for label in legend],
            loc="upper center",
            bbox_to_anchor=(0.5, 1 - _TEXT_HEIGHT / height),
            ncols=_LEGEND_COLUMN_COUNT,
            fontsize=9,
            frameon=False,
        )
    for row_index, (row, power) in enumerate(zip(rows, spectrograms, strict=True)):
        bottom = height - header_height - row_index * row_height - axes_height
        width = _WIDTH - _LEFT_MARGIN - _RIGHT_MARGIN
        axes = figure.add_axes(
            (_LEFT_MARGIN / _WIDTH, bottom / height, width / _WIDTH, axes_height / height)
        )
        _draw_spectrogram(axes, power, row[0], hop, timeline.ranges, color_limits)
        _draw_tracks(axes, timeline.tracks, row, colors)
        _label_axes(axes, list(timeline.tracks), row, packet_rate)
    figures.save_figure(figure, path)


def _make_printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def _compute_color_limits(spectrograms: Sequence[NumpyArray]) -> tuple[float, float]:
    """Return the powers of the noise and of strong movement, at least 20 dB apart."""
    powers = np.concatenate([np.empty(0), *(power[power > 0] for power in spectrograms)])
    noise_power, peak_power = np.quantile(powers, [0.5, 0.999]) if len(powers) else (1.0, 1.0)
    return noise_power, max(peak_power, 100 * noise_power)


def _draw_spectrogram(
    axes: Axes,
    power: NumpyArray,
    start: int,
    hop: int,
    ranges: Sequence[Clip],
    color_limits: tuple[float, float],
) -> None:
    """Draw `power`, whose first window begins at packet `start`, where it is within `ranges`."""
    if not len(power):
        return
    centres = start + motion.WINDOW_PACKETS // 2 + hop * np.arange(len(power))
    limits = [index for clip in ranges for index in (clip.start, get_stop(clip))]
    is_shown = np.searchsorted(limits, centres, side="right") % 2 == 1
    min_power, max_power = color_limits
    image = np.where(is_shown, np.log(np.maximum(power.T, min_power)), np.nan)
    extent = (centres[0] - hop / 2, centres[-1] + hop / 2, 0, _SPECTROGRAM_HEIGHT)
    axes.imshow(
        image,
        "magma",
        vmin=math.log(min_power),
        vmax=math.log(max_power),
        aspect="auto",
        origin="lower",
        extent=extent,
    )


def _draw_tracks(
    axes: Axes,
    tracks: Mapping[str, Sequence[Mark]],
    row: tuple[int, int],
    colors: Mapping[str, ColorType],
) -> None:
    start, stop = row
    for track_index, track_marks in enumerate(tracks.values()):
        marks = [mark for mark in track_marks if mark.start < stop and start < mark.stop]
        centre = -_TRACK_HEIGHT * (track_index + 0.5)
        axes.broken_barh(
            [(mark.start, mark.stop - mark.start) for mark in marks],
            (centre - 0.1 * _TRACK_HEIGHT, 0.5 * _TRACK_HEIGHT),
            facecolors=[colors.get(mark.label or "", "none") for mark in marks],
            edgecolors=[_FLAG_COLOR if mark.flag else "white" for mark in marks],
            linewidths=[1.5 if mark.flag else 0.7 for mark in marks],
        )
        for mark in marks:
            position = (mark.start + mark.stop) // 2
            if mark.flag and start <= position < stop:
                axes.text(
                    position,
                    centre - 0.15 * _TRACK_HEIGHT,
                    mark.flag,
                    color=_FLAG_COLOR,
                    fontsize=7,
                    ha="center",
                    va="top",
                )


def _label_axes(
    axes: Axes, track_names: Sequence[str], row: tuple[int, int], packet_rate: float | None
) -> None:
    def format_packet_index(index: float, _position: float) -> str:
        return f"{index:.0f} ({index / packet_rate:.4g} s)" if packet_rate else f"{index:.0f}"

    frequency = f"{packet_rate / 4:.4g} Hz" if packet_rate else "rate/4"
    frequency_ticks = [fraction * _SPECTROGRAM_HEIGHT for fraction in (0.25, 0.5, 0.75)]
    track_ticks = [-_TRACK_HEIGHT * (index + 0.35) for index in range(len(track_names))]
    axes.set_yticks(
        [*frequency_ticks, *track_ticks], [f"-{frequency}", "0", f"+{frequency}", *track_names]
    )
    axes.set(xlim=row, ylim=(-_TRACK_HEIGHT * len(track_names), _SPECTROGRAM_HEIGHT))
    axes.xaxis.set_major_locator(MaxNLocator(10, steps=[1, 2, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(format_packet_index)
    axes.tick_params(labelsize=8)
