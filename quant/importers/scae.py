"""Imports a checkpoint of the paper's SCAE-SNN, or of its classifier alone."""

from dataclasses import fields, replace
from pathlib import Path

from quant.importers.checkpoint_metadata import CheckpointMetadata
from quant.importers.scae_builder import ScaeGraphBuilder
from quant.importers.settings import Settings
from quant.importers.state_dict import StateDictReader, read_checkpoint
from quant.ir.graph import FloatGraph
from quant.ir.layers import Dense
from quant.ir.network import NetworkMetadata
from quant.passes.pipeline import apply_passes
from spikegate.support.errors import UserError

INPUT_CODINGS = {"delta": "delta", "direct-lin": "raw"}  # `Settings.input` for each model kind
EXPORTABLE_KINDS = ("scae", *INPUT_CODINGS)


def import_checkpoint(
    path: Path, settings: Settings, labels: tuple[str, ...] | None = None
) -> FloatGraph:
    """Return the graph of the checkpoint at `path`, after the passes.

    A field of `settings` that is None comes from the checkpoint's metadata or, if it has none,
    from the reference settings. `about.assumed` lists the latter.
    """
    state, metadata = read_checkpoint(path)
    try:
        if metadata:
            settings = _apply_metadata(settings, metadata)
            labels = labels or metadata.labels
        has_joint_channels = bool(metadata and metadata.architecture.get("joint_channels"))
        builder = ScaeGraphBuilder(StateDictReader(state), settings, has_joint_channels)
        graph = builder.build_graph(path.name, labels)
        if metadata:
            source = f"{path.name} ({metadata.note})" if metadata.note else path.name
            about = NetworkMetadata(
                source,
                graph.about.labels,
                preprocessing=metadata.preprocessing,
                event_rule=metadata.event_rule,
            )
            *layers, output_layer = graph.layers
            assert isinstance(output_layer, Dense)
            warmup_step_count = metadata.architecture.get("warmup_steps", 0)
            output_layer = replace(output_layer, warmup_step_count=warmup_step_count)
            graph = replace(graph, layers=(*layers, output_layer), about=about)
        return apply_passes(graph)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _apply_metadata(settings: Settings, metadata: CheckpointMetadata) -> Settings:
    """Return the settings recorded in `metadata`. Refuse `settings` that contradict them."""
    architecture = metadata.architecture
    _, windows, rows, packets = architecture["shape"]
    recorded = Settings(
        encoder_steps=architecture["encoder_steps"],
        windows=windows,
        rows=rows,
        packets=packets,
        pool_kernel=architecture["pool_kernel"],
        pool_stride=architecture["pool_stride"],
        reset_delay=True,
        input=INPUT_CODINGS.get(architecture["kind"]),
    )
    for field in fields(settings):
        given, expected = (getattr(values, field.name) for values in (settings, recorded))
        if given not in (None, expected):
            name = field.name.replace("_", " ")
            raise UserError(f"it was trained with {name} {expected}, not {given}")
    return recorded
