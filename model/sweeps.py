"""Hyperparameter sweeps, run locally or on a Dask cluster. Completed runs are reused."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from model.metrics.scores import SCORES_FILE, SCORES_SCHEMA, Scores, score_float_model
from model.networks.architecture import ARCHITECTURE_SCHEMA, MODEL_KINDS, Architecture
from model.training import checkpoint, dataset, experiment
from model.training.config import TRAINING_CONFIG_SCHEMA
from model.training.experiment_data import Experiment, ExperimentData, prepare_data
from model.training.resume import RESUME_FILE, get_resume_path
from sensing.preparation import ProgressWrapper, hide_progress
from spikegate.support.errors import UserError, wrap_read_errors
from spikegate.support.files import FileKind, write_atomically


@dataclass(frozen=True)
class SweepRun:
    experiment: Experiment
    architecture: Architecture
    directory: Path  # named by a hash of every input that affects the result

    @property
    def checkpoint_path(self) -> Path:
        return self.directory / "model.pt"

    @property
    def scores_path(self) -> Path:
        return self.directory / "scores.json"

    def list_outputs(self) -> dict[Path, FileKind]:
        return {
            self.checkpoint_path: checkpoint.CHECKPOINT_FILE,
            get_resume_path(self.checkpoint_path): RESUME_FILE,
            self.scores_path: SCORES_FILE,
        }


def plan_runs(
    base_experiment: Experiment,
    model_specs: Sequence[str],
    step_counts: Sequence[int],
    taus: Sequence[float],
    seeds: Sequence[int],
    output_directory: Path,
    progress: ProgressWrapper = hide_progress,
) -> list[SweepRun]:
    """Return one run per seed and variant, without duplicates.

    The variants are `model_specs`, an SCAE-SNN per entry of `step_counts`, and a CAE-SNN per entry
    of `taus`. A model spec is a kind with optional layer sizes, as in `direct-lin:64-128`.
    """
    variants = [
        *map(_parse_model_spec, model_specs),
        *({"kind": "scae", "steps": step_count} for step_count in step_counts),
        *({"kind": "cae", "tau": tau} for tau in taus),
    ]
    if not variants:
        raise UserError("a sweep requires at least one of --models, --steps and --taus")
    data_by_kind: dict[str, ExperimentData] = {}  # each kind has its own recipe
    runs_by_key = {}
    for variant, seed in product(variants, seeds):
        run_experiment = replace(
            base_experiment,
            architecture=base_experiment.architecture | variant,
            recipe=base_experiment.recipe | {"seed": seed},
            is_detector=False,
        )
        if run_experiment.kind not in data_by_kind:
            data = data_by_kind[run_experiment.kind] = prepare_data(run_experiment, progress)
            if not data.groups.test:
                raise UserError("a sweep requires a test group; specify --test")
            test_split = _prepare_test_split(data, progress)
        data = data_by_kind[run_experiment.kind]
        config = replace(data.config, seed=seed)
        architecture = experiment.resolve_architecture(run_experiment, data)
        key = data.compute_key(
            ARCHITECTURE_SCHEMA.encode(architecture),
            TRAINING_CONFIG_SCHEMA.encode(config),
            test_split.samples.key,
            test_split.classes.tolist(),
        )
        directory = output_directory.resolve() / "runs" / f"{architecture.kind}-{key[:16]}"
        runs_by_key[key] = SweepRun(run_experiment, architecture, directory)
    return list(runs_by_key.values())


def iter_results(
    runs: Sequence[SweepRun], scheduler: str | None, progress: ProgressWrapper = hide_progress
) -> Iterator[tuple[SweepRun, Scores]]:
    """Yield the completed runs first, then the others as they finish.

    `scheduler` is a Dask scheduler's address, "local" for a local cluster, or None to run in this
    process.
    """
    pending_runs = []
    for run in runs:
        if run.scores_path.exists():
            with wrap_read_errors(run.scores_path, SCORES_FILE.description):
                scores = SCORES_SCHEMA.decode(json.loads(run.scores_path.read_text()), "scores")
            yield run, scores
        else:
            pending_runs.append(run)
    if scheduler is None or not pending_runs:
        yield from (_execute_run(run, progress) for run in pending_runs)
        return
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise UserError("--dask requires the `cluster` extra: pip install '.[cluster]'") from None
    # PyTorch's seed is global to a process, so a worker must execute one run at a time.
    local_options: dict[str, Any] = {
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with Client(**local_options) if scheduler == "local" else Client(scheduler) as client:
        if max(client.nthreads().values(), default=1) > 1:
            raise UserError(
                "start the Dask workers with --nthreads 1, so that runs are reproducible"
            )
        futures = [client.submit(_execute_run, run, key=run.directory.name) for run in pending_runs]
        yield from (future.result() for future in as_completed(futures))


def _execute_run(
    run: SweepRun, progress: ProgressWrapper = hide_progress
) -> tuple[SweepRun, Scores]:
    data = prepare_data(run.experiment)
    if not run.checkpoint_path.exists():
        # A model that does not learn is a result of the comparison.
        experiment.train_model(
            run.experiment, data, run.checkpoint_path, stop_at_chance=False, progress=progress
        )
    model, _ = checkpoint.load_checkpoint(run.checkpoint_path)
    scores = replace(score_float_model(model, _prepare_test_split(data)), is_held_out=True)
    with write_atomically(run.scores_path) as temporary_path:
        temporary_path.write_text(json.dumps(SCORES_SCHEMA.encode(scores)))
    return run, scores


def _prepare_test_split(
    data: ExperimentData, progress: ProgressWrapper = hide_progress
) -> dataset.DatasetSplit:
    labels = data.training_split.labels
    return dataset.prepare_split(
        data.clips, data.groups.test, labels, data.preprocessing, progress=progress
    )


def _parse_model_spec(spec: str) -> dict[str, Any]:
    """Return the architecture values of `spec`, by stored key."""
    kind, _, sizes_text = spec.partition(":")
    sizes = sizes_text.split("-") if sizes_text else []
    if kind not in MODEL_KINDS or not all(size.isdecimal() for size in sizes):
        raise UserError(
            f"unknown model {spec!r}; choose from {', '.join(MODEL_KINDS)}, as in cnn:8-16"
        )
    if sizes:
        return {"kind": kind, "hidden": tuple(map(int, sizes))}
    return {"kind": kind}
