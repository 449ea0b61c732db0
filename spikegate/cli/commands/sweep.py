"""`python -m model.sweep`"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spikegate.cli.console import get_console, show_progress
from spikegate.cli.options import parse_comma_list
from spikegate.cli.training_options import add_experiment_options

if TYPE_CHECKING:
    from model.training.experiment_data import Experiment

logger = logging.getLogger(__name__)

_DEFAULT_MODELS = "scae,cae,delta,direct-lin,direct-conv,cnn,doppler-cnn"


@add_experiment_options
def sweep(
    experiment: Experiment,
    models: Annotated[
        str, typer.Option(help="Model kinds, with optional layer sizes: cnn:8-16.")
    ] = _DEFAULT_MODELS,
    steps: Annotated[str | None, typer.Option(help="SCAE-SNNs with these step counts.")] = None,
    taus: Annotated[str | None, typer.Option(help="CAE-SNNs with these thresholds.")] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Training runs per model.")] = 5,
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("build/sweep"),
    dask: Annotated[
        str | None, typer.Option(help="A Dask scheduler's address, or 'local'.")
    ] = None,
) -> None:
    """Train and test several models, and write the paper's tables for this data set."""
    from model import sweeps
    from model.metrics import tables
    from model.training.outputs import check_outputs
    from sensing.clips import list_input_paths

    input_paths = list_input_paths(experiment.data_path, experiment.find_clips())
    check_outputs({output / name: kind for name, kind in tables.OUTPUT_FILES.items()}, input_paths)
    runs = sweeps.plan_runs(
        replace(experiment, data_path=experiment.data_path.resolve()),
        parse_comma_list(models, str, "--models"),
        parse_comma_list(steps, int, "--steps"),
        parse_comma_list(taus, float, "--taus"),
        range(seeds),
        output,
        show_progress,
    )
    for run in runs:
        check_outputs(run.list_outputs(), input_paths)
    scores_by_directory = {}
    for run, scores in sweeps.iter_results(runs, dask, show_progress):
        scores_by_directory[run.directory] = scores
        logger.info(
            "%d of %d: %s, test F1 %.3f",
            len(scores_by_directory),
            len(runs),
            run.directory.name,
            scores.macro_f1,
        )
    results = [(run.architecture, scores_by_directory[run.directory]) for run in runs]
    get_console().print(tables.write_tables(results, output))
    logger.info("Wrote %s", output / "tables.md")
