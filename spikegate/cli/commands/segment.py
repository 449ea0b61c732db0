"""`spikegate segment`"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensing.selection import DEFAULT_SELECTION, Selection
from spikegate.cli.console import get_console, make_number_table, print_table, show_progress
from spikegate.cli.options import add_selection_options

if TYPE_CHECKING:
    from sensing.segmentation import Segmentation

logger = logging.getLogger(__name__)


@add_selection_options
def segment(
    recordings: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH",
            help="A recording of one repeated movement, a directory of them, or a clip list. "
            "LABEL=PATH and LABEL@GROUP=PATH name its class and its session.",
        ),
    ],
    background: Annotated[
        list[str] | None,
        typer.Option(metavar="[@GROUP=]PATH", help="A recording without any class. Repeatable."),
    ] = None,
    label: Annotated[str, typer.Option(help="Default: from the file or directory names.")] = "",
    group: Annotated[
        str, typer.Option(help="Default: from the directories or the files' numbers, or 1.")
    ] = "",
    length: Annotated[
        int | None, typer.Option(min=64, help="Packets per clip. Default: from the movements.")
    ] = None,
    min_pause: Annotated[
        int | None,
        typer.Option(
            min=1, help="Strokes fewer packets apart are one movement. Default: estimated."
        ),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("clips.csv"),
    selection: Selection = DEFAULT_SELECTION,
) -> None:
    """Cut recordings into a clip list with automatic boundaries, and plot it for checking."""
    from sensing.sources import find_sources
    from spikegate.api.segmentation import get_plot_directory, write_segmentation

    sources, list_paths = find_sources(
        recordings, background or (), label=label, group=group, selection=selection
    )
    segmentation = write_segmentation(
        sources,
        output,
        clip_length=length,
        min_pause=min_pause,
        input_paths=list_paths,
        progress=show_progress,
    )
    _print_recordings(segmentation)
    _log_advice(segmentation)
    event_count = sum(len(recording.events) for recording in segmentation.recordings)
    background_count = len(segmentation.clips) - event_count
    size = f" of {segmentation.clip_length} packets" if event_count else ""
    get_console().print(
        f"Wrote {event_count} clips{size} and {background_count} background sections to {output}\n"
        f"The boundaries are automatic: check them in {get_plot_directory(output)}"
    )


def _print_recordings(segmentation: Segmentation) -> None:
    table = make_number_table(["recording", "label", "group"], ["clips", "excluded", "background"])
    for recording in segmentation.recordings:
        source = recording.source
        counts = map(len, (recording.events, recording.excluded, recording.background))
        table.add_row(str(source.path), source.label, source.group, *map(str, counts))
    print_table(table)


def _log_advice(segmentation: Segmentation) -> None:
    from sensing.timeline import is_background

    failures = [recording for recording in segmentation.recordings if recording.failure]
    for recording in failures:
        logger.warning("%s gives no clip: %s", recording.source.path, recording.failure)
    if not all(is_background(recording.source) for recording in failures):
        logger.info("Specify a recording that holds no class with --background")
    if len({clip.group for clip in segmentation.clips}) == 1:
        logger.info("There is one group, so train with --split-by-time")
