"""Evaluation of a float checkpoint and of its integer network on the same samples."""

import json
import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from model.kernels import fast_forward
from model.metrics import plots, timeline_plots
from model.metrics.event_scores import EventScores, encode_event_scores
from model.metrics.figures import FIGURE_FILE
from model.metrics.scores import (
    SCORES_FILE,
    SCORES_SCHEMA,
    Scores,
    score_float_model,
    score_integer_network,
)
from model.networks.model import Model
from model.training import checkpoint, dataset
from model.training.outputs import check_outputs
from quant.importers.checkpoint_metadata import CheckpointMetadata
from quant.importers.scae import EXPORTABLE_KINDS, INPUT_CODINGS
from quant.importers.settings import Settings
from quant.ir import samples, serialization
from quant.ir.network import Network
from sensing.clips import list_input_paths
from sensing.preparation import PreparedSamples, ProgressWrapper, hide_progress
from sensing.settings import MAX_CODE
from spikegate import bundled
from spikegate.api import event_evaluation
from spikegate.api.evaluation_clips import ClipSelection, select_scored_clips
from spikegate.api.export import export
from spikegate.support.errors import UserError
from spikegate.support.files import write_atomically

logger = logging.getLogger(__name__)

OUTPUT_FILES = {
    "scores.json": SCORES_FILE,
    "confusion.png": FIGURE_FILE,
    "raster.png": FIGURE_FILE,
}
TIMELINE_DIRECTORY = "timelines"


@dataclass(frozen=True)
class Evaluation:
    model: Model
    split: dataset.DatasetSplit
    scores: dict[str, Scores]  # "float", and "integer" for a model that can be exported
    event_scores: dict[str, EventScores]  # those, and "front end"; empty unless it is a detector


def evaluate_checkpoint(
    checkpoint_path: Path,
    data_path: Path,
    selection: ClipSelection,
    output_directory: Path,
    *,
    network_path: Path | None = None,
    kind: str | None = None,
    progress: ProgressWrapper = hide_progress,
) -> Evaluation:
    """Score `checkpoint_path` on `data_path`, and write `OUTPUT_FILES` to `output_directory`.

    The integer scores are those of `network_path`, or by default of the exported checkpoint.
    `kind` is the model kind of a classifier checkpoint without metadata. An event detector is also
    scored on the whole recordings, which are plotted in `TIMELINE_DIRECTORY`.
    """
    checkpoint_path = bundled.resolve_checkpoint(checkpoint_path)
    architecture_options = {"kind": kind} if kind else {}
    model, metadata = checkpoint.load_checkpoint(checkpoint_path, **architecture_options)
    network = _load_network(network_path, checkpoint_path, metadata) if network_path else None
    # A network's activity levels may have been calibrated again at export.
    preprocessing = (network and network.about.preprocessing) or metadata.preprocessing
    scored_clips = None
    sections = []
    if not samples.is_samples_file(data_path):
        scored_clips = select_scored_clips(data_path, selection, checkpoint_path, metadata, network)
        if metadata.event_rule or (network and network.about.event_rule):
            sections = scored_clips.list_sections()
    input_paths = [
        checkpoint_path,
        network_path or checkpoint_path,
        *list_input_paths(data_path, scored_clips.clips if scored_clips else ()),
    ]
    check_outputs(
        {output_directory / name: file_kind for name, file_kind in OUTPUT_FILES.items()},
        input_paths,
    )
    timeline_directory = output_directory / TIMELINE_DIRECTORY
    recording_paths = [path for path, _ in event_evaluation.group_sections(sections)]
    timeline_plots.check_timeline_outputs(timeline_directory, recording_paths, input_paths)

    if scored_clips:
        logger.info("Groups: %s", ", ".join(scored_clips.groups))
        split = dataset.prepare_split(
            scored_clips.clips,
            scored_clips.groups,
            metadata.labels,
            preprocessing,
            speed=selection.speed,
            progress=progress,
        )
    elif selection == ClipSelection():
        split = _load_prepared_split(data_path, metadata)
    else:
        raise UserError(
            "--groups, --speed, --sensor, --subsweep, --antenna and --variable "
            "require recordings, not prepared samples"
        )

    note = f" ({metadata.note})" if metadata.note else ""
    logger.info("Scoring %s%s on %d samples", checkpoint_path.name, note, len(split))
    scores_by_name = {"float": score_float_model(model, split)}
    if network := network or _export_if_possible(checkpoint_path, model.architecture.kind):
        scores_by_name["integer"] = score_integer_network(network, split)
    is_held_out = scored_clips.is_held_out if scored_clips else None
    scores_by_name = {
        name: replace(scores, is_held_out=is_held_out) for name, scores in scores_by_name.items()
    }
    event_scores = {}
    if sections:
        event_scores = event_evaluation.evaluate_events(
            model, metadata, network, preprocessing, sections, selection.speed, progress
        )
    evaluation = Evaluation(model, split, scores_by_name, event_scores)
    _write_outputs(evaluation, output_directory)
    timeline_plots.plot_timelines(
        event_evaluation.make_timelines(sections, event_scores, selection.speed),
        metadata.labels,
        timeline_directory,
        default_antenna=preprocessing.default_antenna,
        progress=progress,
    )
    return evaluation


def _load_network(path: Path, checkpoint_path: Path, metadata: CheckpointMetadata) -> Network:
    network = serialization.load_network(path)
    if (
        network.about.labels != metadata.labels
        or network.layout.shape != metadata.preprocessing.shape
    ):
        raise UserError(f"{path}: its labels or input shape differ from those of {checkpoint_path}")
    return network


def _export_if_possible(checkpoint_path: Path, kind: str) -> Network | None:
    if kind not in EXPORTABLE_KINDS:
        return None
    settings = Settings(input=INPUT_CODINGS.get(kind))
    try:
        return export(checkpoint_path, settings=settings)
    except UserError as error:
        logger.info("Export rejects this model by default: %s", error)
    try:
        network = export(checkpoint_path, settings=settings, waive_limits=True)
    except UserError:
        logger.info("There is no integer score")
        return None
    logger.info("The integer score is that of `export --waive-limits`")
    return network


def _load_prepared_split(path: Path, metadata: CheckpointMetadata) -> dataset.DatasetSplit:
    class_count = len(metadata.labels)
    file_samples = samples.load_samples(
        path, metadata.preprocessing.shape, (0, MAX_CODE), class_count=class_count
    )
    if file_samples.classes is None:
        raise UserError(f"{path}: needs an array y of classes from 0 to {class_count - 1}")
    indices = np.arange(len(file_samples.classes))
    prepared = PreparedSamples(file_samples.codes, indices, np.zeros_like(indices), 0, 0, path.name)
    return dataset.DatasetSplit(prepared, file_samples.classes, metadata.labels)


@torch.no_grad()
def _write_outputs(evaluation: Evaluation, output_directory: Path) -> None:
    scores_path, confusion_path, raster_path = (output_directory / name for name in OUTPUT_FILES)
    split = evaluation.split
    plots.plot_confusion(evaluation.scores, split.labels, confusion_path)

    codes = np.array(split.samples.codes[:1])
    output = fast_forward.run_model(
        evaluation.model.cpu(), torch.from_numpy(codes) / MAX_CODE, encode_all_rows=True
    )
    spikes_by_layer = {}
    if output.encoding is not None:
        spikes_by_layer["encoding"] = output.encoding[0, :, :, 0].transpose(0, 1).numpy()
    for layer_number, spikes in enumerate(output.spikes, 1):
        spikes_by_layer[f"layer {layer_number}"] = spikes[0].numpy()
    title = f"Sample 0: {split.labels[split.classes[0]]}"
    plots.plot_raster(codes[0], spikes_by_layer, title, raster_path)

    stored = {name: SCORES_SCHEMA.encode(scores) for name, scores in evaluation.scores.items()}
    for name, event_scores in evaluation.event_scores.items():
        if name == event_evaluation.FRONT_END:
            stored["integer"]["front_end_events"] = encode_event_scores(event_scores)
        else:
            stored[name]["events"] = encode_event_scores(event_scores)
    with write_atomically(scores_path) as temporary_path:
        temporary_path.write_text(json.dumps(stored))
