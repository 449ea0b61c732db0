"""`python -m model.train`"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensing.labels import NO_ACTIVITY
from spikegate.cli.console import get_console, show_progress
from spikegate.cli.options import open_network
from spikegate.cli.training_options import add_experiment_options, require_finite
from spikegate.support.errors import UserError

if TYPE_CHECKING:
    from model.training.experiment_data import Experiment, ExperimentData

logger = logging.getLogger(__name__)

_ARCH_HELP = "scae, cae, delta, direct-lin, direct-conv, cnn or doppler-cnn."


@add_experiment_options
def train(
    experiment: Experiment,
    arch: Annotated[str, typer.Option(help=_ARCH_HELP)] = "scae",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: build/model.pt.")
    ] = None,
    steps: Annotated[int, typer.Option(min=0, help="Classifier time steps; 0 is automatic.")] = 0,
    tau: Annotated[
        float, typer.Option(min=0, callback=require_finite, help="The CAE's spike threshold.")
    ] = 0.4,
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1)] = 0,
    note: Annotated[str, typer.Option(help="Text shown with the network's name.")] = "",
    detector: Annotated[
        bool | None,
        typer.Option(help="Detect events. Default: if the clips are cut from longer recordings."),
    ] = None,
    gaps: Annotated[
        bool, typer.Option("--gaps", help="Learn everything between the clips as background.")
    ] = False,
    finetune: Annotated[
        Path | None, typer.Option(help="Fine-tune this integer network, to build/tuned.npz.")
    ] = None,
) -> None:
    """Train a model on recordings. Repeat the command to resume after an interrupt."""
    from model.networks.architecture import Architecture, check_model_kind
    from model.training.checkpoint import CHECKPOINT_FILE
    from model.training.experiment import resolve_architecture, train_model
    from model.training.experiment_data import prepare_data
    from model.training.finetuning import finetune_network
    from model.training.outputs import check_outputs
    from model.training.resume import RESUME_FILE, get_resume_path
    from quant.ir.serialization import NETWORK_FILE
    from sensing.clips import list_input_paths

    check_model_kind(arch)
    has_model_options = (arch, steps, tau) != (Architecture.kind, 0, Architecture.tau)
    if finetune and (has_model_options or experiment.architecture or experiment.preprocessing):
        raise UserError("--finetune takes the model and the preprocessing from the network file")
    architecture = experiment.architecture | {"kind": arch, "tau": tau}
    if steps:
        architecture["steps"] = steps
    experiment = replace(
        experiment,
        architecture=architecture,
        recipe=experiment.recipe | {"seed": seed},
        note=note,
        is_detector=detector,
        use_gaps=gaps,
    )

    output = output or Path("build/tuned.npz" if finetune else "build/model.pt")
    input_paths = list_input_paths(experiment.data_path, experiment.find_clips())
    if finetune:
        input_paths.append(finetune)
    check_outputs({output: NETWORK_FILE if finetune else CHECKPOINT_FILE}, input_paths)
    resume_path = get_resume_path(output)
    check_outputs({resume_path: RESUME_FILE}, input_paths)

    network = open_network(finetune) if finetune else None
    data = prepare_data(experiment, show_progress, network.about if network else None)
    if not network:
        resolve_architecture(experiment, data)  # so that its errors precede all other output
    _log_data_summary(data)
    if resume_path.exists():
        logger.info("Resuming from %s", resume_path)
    if network:
        result = finetune_network(network, data, output, progress=show_progress)
    else:
        result = train_model(experiment, data, output, progress=show_progress)
    if result.backup_path:
        get_console().print(f"Saved the previous {output} as the backup {result.backup_path}")
    if rule := result.event_rule:
        get_console().print(
            f"Event rule: a sample every {data.preprocessing.sample_hop} windows; margin "
            f"{rule.min_margin}, run length {rule.min_run_length}, lookahead {rule.lookahead}, "
            f"refractory length {rule.refractory_length}"
        )
    get_console().print(f"Wrote {output}, from {result.best_epoch}")


def _log_data_summary(data: ExperimentData) -> None:
    from model.training.dataset import SPLIT_SCHEMA
    from spikegate.api.inputs import log_skipped_samples

    for split_name, groups in SPLIT_SCHEMA.encode(data.groups).items():
        logger.info("Groups to %s: %s", split_name, ", ".join(groups) or "none")
    for split in filter(None, (data.training_split, data.validation_split)):
        log_skipped_samples(split.samples)
    logger.info(
        "%d training samples of %s, %d packets each: %s",
        (data.training_split.samples.copy_indices == 0).sum(),
        data.preprocessing.shape,
        data.preprocessing.packets_per_sample,
        ", ".join(data.training_split.labels),
    )
    if data.is_detector and NO_ACTIVITY not in data.training_split.labels:
        logger.info(
            "The detector has no background class, so any movement may give an event; "
            "list clips with the label %r, or specify --gaps",
            NO_ACTIVITY,
        )
