"""Converts the files and arrays that a user gives into samples for a network."""

import logging
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from quant import golden
from quant.ir import samples
from quant.ir.graph import FloatGraph
from quant.ir.network import Network
from quant.ir.samples import UNKNOWN_CLASS, Origin, Samples
from sensing import activity, clips
from sensing.labels import NO_ACTIVITY
from sensing.preparation import (
    PreparedSamples,
    ProgressWrapper,
    check_scale,
    hide_progress,
    prepare_samples,
)
from sensing.selection import Antenna, Selection
from spikegate.api.answers import get_no_activity_class
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError, convert_integer

_logger = logging.getLogger(__name__)


def read_samples(
    path: str | PathLike[str],
    network: Network | FloatGraph,
    progress: ProgressWrapper = hide_progress,
    *,
    sensor: int | None = None,
    subsweep: int | None = None,
    antenna: Antenna | None = None,
    variable: str | None = None,
    limit: int | None = None,
) -> Samples:
    """Read prepared samples, or a recording, a clip list or a DISC directory as training did.

    `sensor` and `subsweep` select from an A121 file. `antenna` is an index or "all", and `variable`
    names an array of a .mat or .npz file. Reading stops after `limit` samples.
    """
    if not isinstance(path, str | PathLike):
        raise UserError(
            f"path must name a file or a directory, not be {type(path).__name__}; "
            "run() takes arrays of samples, and run_raw() arrays of packets"
        )
    if not isinstance(network, FloatGraph):
        check_network(network)
    selection = Selection(sensor, subsweep, antenna, variable)
    limit = convert_integer("limit", limit, minimum=1)
    path = Path(path)
    metadata = network.about
    # A float graph reads samples to be quantized on, which uses no labels.
    labels = metadata.labels if isinstance(network, Network) else None
    if samples.is_samples_file(path, variable):
        selection.check_fields((), f"the prepared samples in {path}")
        return samples.load_samples(
            path,
            network.layout.shape,
            network.sample_range,
            full_scale=metadata.input_full_scale,
            class_count=len(labels) if labels else None,
        ).truncate(limit)

    path_clips = clips.find_clips(path, selection)
    settings = metadata.require_preprocessing()
    clip_classes = None
    if isinstance(network, Network):
        clip_classes = get_clip_classes(path, path_clips, network)
    if metadata.event_rule and path_clips[0].path == path:
        # A limit bypasses the cache, in which a detector's samples would repeat each window.
        limit = limit or sys.maxsize
    prepared = prepare_samples(path_clips, settings, progress=progress, limit=limit)
    if not len(prepared.codes):
        cause = (
            "holds NaN in every sample" if prepared.nan_sample_count else "is shorter than a sample"
        )
        raise UserError(f"{path}: {cause}; a sample has {settings.packets_per_sample} packets")
    check_scale(prepared, path_clips, settings)
    log_skipped_samples(prepared)
    assert prepared.activity is not None and prepared.start_indices is not None
    origins = [
        Origin(str(path_clips[index].path), start, start + settings.packets_per_sample)
        for index, start in zip(
            prepared.clip_indices.tolist(), prepared.start_indices.tolist(), strict=True
        )
    ]
    classes = None if clip_classes is None else clip_classes[prepared.clip_indices]
    idle = activity.detect_idle(prepared.activity, settings)
    return Samples(path.name, prepared.codes, classes, idle=idle, origins=origins)


def log_short_clips(clip_count: int) -> None:
    _logger.info("Skipped %d recordings or clips that are shorter than a sample", clip_count)


def log_skipped_samples(prepared: PreparedSamples) -> None:
    if prepared.short_clip_count:
        log_short_clips(prepared.short_clip_count)
    if prepared.nan_sample_count:
        _logger.info("Skipped %d samples that hold NaN", prepared.nan_sample_count)


def get_clip_classes(path: Path, path_clips: Sequence[clips.Clip], network: Network) -> NumpyArray:
    """Return the class of each clip of `path`, or `UNKNOWN_CLASS` if it has no label."""
    labels = network.about.labels
    classes = {NO_ACTIVITY: get_no_activity_class(network)}
    classes |= {label.casefold(): index for index, label in enumerate(labels)}
    classes[""] = UNKNOWN_CLASS
    for clip in path_clips:
        if clip.label.casefold() not in classes:
            raise UserError(
                f"{path}: the label {clip.label!r} of {clip.path.name} is not one of the "
                f"network's: {', '.join(labels)}"
            )
    return np.array([classes[clip.label.casefold()] for clip in path_clips])


def convert_samples(network: Network, argument: object) -> list[Samples]:
    """Return the argument `samples` of `run` as validated sets of integer codes."""
    if isinstance(argument, str | bytes | PathLike):
        raise UserError("samples is a path; pass read_samples(path, network) instead")
    items = list(argument) if isinstance(argument, list | tuple) else [argument]
    sample_sets = [item for item in items if isinstance(item, Samples)]
    if not sample_sets or len(sample_sets) < len(items):
        levels = samples.convert_levels(
            samples.convert_array(argument, "samples"),
            "samples",
            network.layout.shape,
            network.sample_range,
            network.about.input_full_scale,
        )
        sample_sets = [Samples("an array", levels)]
    return [_round_to_codes(network, sample_set) for sample_set in sample_sets]


def check_network(network: object) -> None:
    if not isinstance(network, Network):
        raise UserError(
            f"network must be the result of load() or export(), not {type(network).__name__}"
        )


def list_input_files(paths: Iterable[Path]) -> list[Path]:
    """Return `paths` and the recordings that they name. Raise if a path does not exist."""
    files = []
    for path in paths:
        if not path.exists():
            raise UserError(f"{path}: no such file")
        files += clips.list_input_paths(path, clips.find_clips(path))
    return files


def _round_to_codes(network: Network, sample_set: Samples) -> Samples:
    levels = samples.convert_array(sample_set.levels, sample_set.name)
    if not levels.size:
        raise UserError(f"{sample_set.name} holds no samples")
    low, high = network.sample_range
    if levels.dtype.kind == "f" and not low <= levels.min() <= levels.max() <= high:
        raise UserError(f"{sample_set.name}: levels must lie in {low} to {high}")
    codes = replace(sample_set, levels=levels).codes if levels.dtype.kind in "bf" else levels
    golden.check_codes(network, codes)
    for name in ("classes", "idle", "origins"):
        if (column := getattr(sample_set, name)) is not None and len(column) != len(codes):
            raise UserError(f"{sample_set.name} has {len(column)} {name} for {len(codes)} samples")
    return replace(sample_set, levels=codes)
