"""Checkpoints: the authors' state dict, and the metadata required to use it."""

from pathlib import Path
from typing import Any

import torch

from model.networks.architecture import ARCHITECTURE_SCHEMA, Architecture, build_architecture
from model.networks.model import Model, check_model_size
from quant.importers.checkpoint_metadata import METADATA_KEY, CheckpointMetadata, encode_metadata
from quant.importers.state_dict import read_checkpoint
from sensing.settings import DISC, DISC_LABELS
from spikegate.support.errors import UserError
from spikegate.support.files import FileKind, write_atomically


def _is_checkpoint(path: Path) -> bool:
    try:
        read_checkpoint(path)
    except UserError:
        return False
    return True


CHECKPOINT_FILE = FileKind("a readable checkpoint", _is_checkpoint)


def save_checkpoint(model: Model, metadata: CheckpointMetadata, path: Path) -> None:
    state_dict = {key: value.cpu() for key, value in model.state_dict().items()}
    write_torch_file(
        {"model_state_dict": state_dict, METADATA_KEY: encode_metadata(metadata)}, path
    )


def write_torch_file(contents: dict[str, Any], path: Path) -> None:
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        torch.save(contents, file)


def load_checkpoint(path: Path, **options: Any) -> tuple[Model, CheckpointMetadata]:
    """Return the model in eval mode, and its metadata.

    A checkpoint without metadata is assumed to be the authors', trained on DISC. `options` are
    the architecture values, by stored key, that cannot be inferred from the tensors.
    """
    state_dict, metadata = read_checkpoint(path)
    try:
        if metadata is None:
            stored_architecture = ARCHITECTURE_SCHEMA.encode(
                _infer_architecture(state_dict, options)
            )
            metadata = CheckpointMetadata(stored_architecture, DISC_LABELS, DISC, {})
        for key, value in options.items():
            if value != metadata.architecture[key]:
                raise UserError(f"was trained with {key} {metadata.architecture[key]}, not {value}")
        architecture = build_architecture(metadata.architecture)
        check_model_size(architecture)
        model = Model(architecture)
        _load_tensors(model, state_dict)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return model.eval(), metadata


def _load_tensors(model: Model, state_dict: dict[str, torch.Tensor]) -> None:
    for key, tensor in state_dict.items():
        if tensor.is_complex() or not tensor.isfinite().all():
            raise UserError(f"{key} contains NaN, infinite or complex values")
    try:
        model.load_state_dict(state_dict)
    except RuntimeError as error:
        cause = str(error).splitlines()[-1].strip()
        raise UserError(f"tensors do not match the model: {cause}") from None


def _infer_architecture(
    state_dict: dict[str, torch.Tensor], options: dict[str, Any]
) -> Architecture:
    encoder_keys = {"scae": "autoencoder.enc_conv1.weight", "cae": "autoencoder.encoder.0.weight"}
    inferred: dict[str, Any] = {}
    for kind, key in encoder_keys.items():
        if key in state_dict and state_dict[key].ndim:
            shape = state_dict[key].shape
            inferred = {"kind": kind, "kernel": shape[-1], "encoder_channels": shape[0]}
    if not inferred and "kind" not in options:
        raise UserError("does not record its classifier's input encoding; specify --arch")
    layer_sizes = [
        len(tensor)
        for key, tensor in state_dict.items()
        if key.startswith("snn.fc_") and key.endswith("weight") and tensor.ndim
    ]
    if layer_sizes[:-1]:
        inferred["hidden"] = layer_sizes[:-1]
    return build_architecture(inferred | options)
