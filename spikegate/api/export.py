"""Imports and quantizes a trained network, and writes the network file."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from quant.analysis.accuracy import FloatReference
from quant.importers.settings import Settings, Stepping
from quant.ir import serialization
from quant.ir.graph import FloatGraph
from quant.ir.layers import BINARY_RANGE, CODE_RANGE, Readout
from quant.ir.network import Network, NetworkMetadata
from quant.quantization.quantizer import Widths, quantize_graph
from sensing import clips
from sensing.labels import NO_ACTIVITY
from sensing.preparation import calibrate_activity_detector
from sensing.selection import Antenna, Selection
from sensing.settings import PreprocessingConfig
from sensing.timeline import is_background
from spikegate import bundled
from spikegate.api.inputs import read_samples
from spikegate.support.errors import UserError
from spikegate.support.files import check_output

if TYPE_CHECKING:
    from torch import Tensor, nn


def export(
    checkpoint: str | PathLike[str] = bundled.DEFAULT,
    output: str | PathLike[str] | None = None,
    *,
    settings: Settings | None = None,
    stepping: Stepping | None = None,
    widths: Widths | None = None,
    labels: Sequence[str] | None = None,
    calibrate: str | PathLike[str] | None = None,
    check: str | PathLike[str] | None = None,
    gate: str | PathLike[str] | None = None,
    sensor: int | None = None,
    subsweep: int | None = None,
    antenna: Antenna | None = None,
    variable: str | None = None,
    waive_limits: bool = False,
) -> Network:
    """Quantize a checkpoint, a NIR file or a bundled network, and save it to `output` if given.

    `calibrate` names samples to fit the rounding to. `check` names samples with PyTorch's spike
    counts, which the float graph must reproduce. The accuracy limits must hold on both.
    `gate` names recordings of activities, from which the "no activity" thresholds are set.
    `sensor`, `subsweep`, `antenna` and `variable` select from the recordings of `calibrate` and
    `gate`, as in `read_samples`.
    With `waive_limits`, a network that misses the limits is exported, and its file records that.
    """
    selection = Selection(sensor, subsweep, antenna, variable)
    checkpoint = bundled.resolve_checkpoint(Path(checkpoint))
    if output is not None:
        input_paths = map(Path, filter(None, (checkpoint, calibrate, check, gate)))
        check_output(Path(output), serialization.NETWORK_FILE, input_paths)
    graph = _import_graph(
        checkpoint, settings or Settings(), stepping or Stepping(), _parse_labels(labels)
    )
    if gate:
        preprocessing = _calibrate_gate(graph.about, Path(gate), selection)
        graph = replace(graph, about=replace(graph.about, preprocessing=preprocessing))
    calibration = None
    if calibrate:
        calibration = read_samples(calibrate, graph, **asdict(selection))
    check_samples = read_samples(check, graph) if check else None
    if check_samples:
        FloatReference.from_samples(graph, check_samples).check_against_pytorch()
    check_sets = [check_samples] if check_samples else []
    network = quantize_graph(
        graph, widths or Widths(), calibration, check_sets, waive_limits=waive_limits
    )
    if output is not None:
        serialization.save_network(network, Path(output))
    return network


def export_module(
    module: nn.Module,
    example: Tensor,
    output: str | PathLike[str] | None = None,
    *,
    readout: str | None = None,
    widths: Widths | None = None,
    labels: Sequence[str] | None = None,
    waive_limits: bool = False,
) -> Network:
    """Quantize a live snnTorch module. `example` is a batch of real input.

    The rounding is fitted to `example`, on which the accuracy limits hold unless `waive_limits`.
    `readout` is "spike_count", "membrane" for the sum of the last layer's membrane potentials over
    all steps, or None to infer it from what `forward` returns.
    """
    from quant.importers import module as module_importer

    if readout not in (None, *Readout):
        raise UserError(f"readout must be {' or '.join(Readout)}, not {readout!r}")
    if output is not None:
        check_output(Path(output), serialization.NETWORK_FILE)
    graph, samples = module_importer.import_module(
        module, example, None if readout is None else Readout(readout), _parse_labels(labels)
    )
    network = quantize_graph(graph, widths or Widths(), samples, waive_limits=waive_limits)
    if output is not None:
        serialization.save_network(network, Path(output))
    return network


def _calibrate_gate(
    about: NetworkMetadata, path: Path, selection: Selection
) -> PreprocessingConfig:
    """Return the preprocessing with the thresholds and the scale of the activities in `path`."""
    settings = about.require_preprocessing()
    active_clips = [clip for clip in clips.find_clips(path, selection) if not is_background(clip)]
    if not active_clips:
        raise UserError(
            f"{path}: every clip is labelled {NO_ACTIVITY!r}, and gate needs activities"
        )
    if about.event_rule is None:
        return calibrate_activity_detector(settings, active_clips)
    # A detector has no contrast test, and its overlapping samples would fill the cache.
    fitted = calibrate_activity_detector(
        replace(settings, sample_hop=settings.windows), active_clips
    )
    return replace(fitted, sample_hop=settings.sample_hop, gate_contrast=None)


def _parse_labels(labels: Sequence[str] | None) -> tuple[str, ...] | None:
    if isinstance(labels, str):
        raise UserError(f"labels must be a sequence of names, not the single string {labels!r}")
    names = () if labels is None else tuple(map(str, labels))
    if duplicate := next((name for name in names if names.count(name) > 1), None):
        raise UserError(f"the label {duplicate!r} is given twice")
    return names or None


def _import_graph(
    path: Path, settings: Settings, stepping: Stepping, labels: tuple[str, ...] | None
) -> FloatGraph:
    """Import `path` by its suffix. Importers load lazily, since torch and nir start slowly."""
    if path.suffix.lower() != ".nir":
        if stepping != Stepping():
            raise UserError("--dt, --reset and --steps are for NIR files")
        from quant.importers import scae

        return scae.import_checkpoint(path, settings, labels)
    if replace(settings, reset_delay=None) not in (Settings(), Settings(input="raw")):
        raise UserError(
            "of the options for checkpoints, a NIR file takes only --input raw and --reset-delay"
        )
    from quant.importers import nir_graph

    input_range = CODE_RANGE if settings.input else BINARY_RANGE
    return nir_graph.import_nir(
        path, stepping, input_range, labels, reset_delay=settings.reset_delay
    )
