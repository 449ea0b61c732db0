"""Cuts recordings into a clip list, and plots the result for checking."""

import logging
from collections.abc import Sequence
from pathlib import Path

from model.metrics import timeline_plots
from model.metrics.timeline_plots import Mark, Timeline
from model.training.outputs import check_outputs, create_backup
from sensing import clip_table
from sensing.clip_writer import format_clip_list
from sensing.clips import LIST_SUFFIXES, Clip
from sensing.preparation import ProgressWrapper, hide_progress
from sensing.segmentation import Segmentation, SegmentedRecording, segment_recordings
from sensing.timeline import get_stop, is_background
from spikegate.support.errors import UserError
from spikegate.support.files import FileKind, write_atomically

logger = logging.getLogger(__name__)

_NOTE = "automatic boundaries"


def _is_clip_list(path: Path) -> bool:
    try:
        clip_table.read_rows(path)
    except UserError:
        return False
    return True


_CLIP_LIST_FILE = FileKind("a clip list", _is_clip_list)


def get_plot_directory(list_path: Path) -> Path:
    return list_path.with_name(f"{list_path.stem}-plots")


def write_segmentation(
    sources: Sequence[Clip],
    list_path: Path,
    *,
    clip_length: int | None = None,
    min_pause: int | None = None,
    input_paths: Sequence[Path] = (),
    progress: ProgressWrapper = hide_progress,
) -> Segmentation:
    """Write the clips of `sources` to `list_path`, and their plots to `get_plot_directory`.

    A different list at `list_path` becomes a numbered backup. If no recording of a movement yields
    a clip, only the plots are written, and the error names the cause.
    """
    if list_path.suffix.lower() not in LIST_SUFFIXES:
        raise UserError(f"{list_path}: a clip list must be one of {', '.join(LIST_SUFFIXES)}")
    plot_directory = get_plot_directory(list_path)
    recording_paths = [source.path for source in sources]
    input_paths = [*input_paths, *recording_paths]
    check_outputs({list_path: _CLIP_LIST_FILE}, input_paths)
    timeline_plots.check_timeline_outputs(plot_directory, recording_paths, input_paths)

    segmentation = segment_recordings(
        sources, clip_length=clip_length, min_pause=min_pause, progress=progress
    )
    contents = format_clip_list(segmentation.clips, list_path, _NOTE)
    timelines = [_make_timeline(recording) for recording in segmentation.recordings]
    labels = sorted({source.label for source in sources})
    plot_paths = timeline_plots.plot_timelines(timelines, labels, plot_directory, progress=progress)
    if len(plot_paths) < len(timelines):
        logger.info("Plotted %d of the %d recordings", len(plot_paths), len(timelines))
    _check_has_clips(segmentation, plot_directory)

    is_changed = list_path.exists() and list_path.read_bytes() != contents
    if is_changed and (backup_path := create_backup(list_path)):
        logger.info("The previous %s is now %s", list_path, backup_path)
    with write_atomically(list_path) as temporary_path:
        temporary_path.write_bytes(contents)
    return segmentation


def _check_has_clips(segmentation: Segmentation, plot_directory: Path) -> None:
    recordings = segmentation.recordings
    required = [recording for recording in recordings if not is_background(recording.source)]
    required = required or recordings
    if all(recording.failure for recording in required):
        others = " (no other recording gives one either)" if len(required) > 1 else ""
        raise UserError(
            f"{required[0].source.path}: gives no clip{others}: {required[0].failure}; "
            f"see the plots in {plot_directory}"
        )


def _make_timeline(recording: SegmentedRecording) -> Timeline:
    source = recording.source
    clips = [*recording.events, *recording.background]
    marks = [Mark(clip.start, get_stop(clip), clip.label) for clip in clips]
    for movement in recording.excluded:
        marks.append(Mark(movement.start, movement.stop, None, movement.exclusion_reason))
    summary = f"{len(recording.events)} clips with automatic boundaries"
    if recording.failure:
        summary = recording.failure
        marks.append(Mark(source.start, get_stop(source), None, "no clip"))
    elif is_background(source):
        summary = "background throughout"
    elif recording.excluded:
        summary += f", {len(recording.excluded)} excluded (red)"
    return Timeline(
        f"{source.path.name}, group {source.group}: {summary}", [source], {"clips": marks}
    )
