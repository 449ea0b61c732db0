"""`python -m model.evaluate`"""

import logging
from pathlib import Path
from typing import Annotated

import typer

from sensing.selection import DEFAULT_SELECTION, Selection
from spikegate.cli.console import show_progress
from spikegate.cli.options import add_selection_options, parse_comma_list
from spikegate.cli.training_options import require_finite

logger = logging.getLogger(__name__)


@add_selection_options
def evaluate(
    checkpoint: Annotated[Path, typer.Argument(help="A checkpoint, or a bundled name.")],
    data: Annotated[Path, typer.Argument(help="A DISC directory, a clip list or an .npz with y.")],
    groups: Annotated[str | None, typer.Option(help="Default: the model's test groups.")] = None,
    speed: Annotated[
        float,
        typer.Option(min=0.1, max=10, callback=require_finite, help="Resampling factor."),
    ] = 1.0,
    network: Annotated[Path | None, typer.Option(help="Default: the exported checkpoint.")] = None,
    arch: Annotated[str | None, typer.Option(help="Kind of a classifier without metadata.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("build/evaluation"),
    selection: Selection = DEFAULT_SELECTION,
) -> None:
    """Score a model in float and in integers, and a detector's events too, and plot the results."""
    from spikegate.api.evaluation import TIMELINE_DIRECTORY, evaluate_checkpoint
    from spikegate.api.evaluation_clips import ClipSelection
    from spikegate.api.inputs import log_skipped_samples
    from spikegate.cli.evaluation_summary import print_event_scores, print_scores

    clip_selection = ClipSelection(parse_comma_list(groups, str, "--groups"), speed, selection)
    evaluation = evaluate_checkpoint(
        checkpoint,
        data,
        clip_selection,
        output,
        network_path=network,
        kind=arch,
        progress=show_progress,
    )
    log_skipped_samples(evaluation.split.samples)
    print_scores(evaluation.scores, evaluation.split.labels)
    outputs = "scores.json, confusion.png and raster.png"
    if evaluation.event_scores:
        print_event_scores(evaluation.event_scores)
        outputs = f"scores.json, confusion.png, raster.png and {TIMELINE_DIRECTORY}/"
    logger.info("Wrote %s to %s", outputs, output)
