"""The network file: an .npz archive of integer arrays and one JSON header. It holds no pickle."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from quant.ir.event_rule import EVENT_RULE_SCHEMA
from quant.ir.layer_schema import LAYOUT_SCHEMA, decode_layer, encode_layer
from quant.ir.layers import Readout
from quant.ir.network import Network, NetworkMetadata, QuantizationError
from sensing.settings import PREPROCESSING_SCHEMA
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError, wrap_read_errors
from spikegate.support.files import FileKind, list_zip_members, write_atomically
from spikegate.support.schema import (
    Field,
    NonNegativeInteger,
    PositiveFloat,
    Schema,
    read_format_version,
)

VERSION = 2
_HEADER_KEY = "spikegate"
_MAX_GB = 1

NETWORK_FILE = FileKind(
    "a network file", lambda path: f"{_HEADER_KEY}.npy" in list_zip_members(path)
)

_METADATA_SCHEMA = Schema(
    NetworkMetadata,
    Field("source", str),
    Field("labels", tuple[str, ...]),
    Field("assumed", dict[str, str]),
    Field("preprocessing", PREPROCESSING_SCHEMA, nullable=True),
    Field("input_full_scale", PositiveFloat),
    Field("tuning_groups", tuple[str, ...]),
    Field("event_rule", EVENT_RULE_SCHEMA, optional=True),
)
_QUANTIZATION_ERROR_SCHEMA = Schema(
    QuantizationError,
    Field("inputs", str),
    Field("samples", NonNegativeInteger),
    Field("clear_samples", NonNegativeInteger),
    Field("class_agreement", float, nullable=True),
    Field("count_error", float),
    Field("encoder_agreement", float, nullable=True),
    Field("margin", float),
    Field("relative_error", float, nullable=True),
    Field("limits_waived", bool),
)
_HEADER_SCHEMA: Schema[dict[str, Any]] = Schema(
    dict,
    Field("version", int),
    Field("fingerprint", str),
    Field("layout", LAYOUT_SCHEMA),
    Field("layers", list[dict[str, Any]]),
    Field("readout", Readout),
    Field("about", _METADATA_SCHEMA),
    Field("distance", _QUANTIZATION_ERROR_SCHEMA, nullable=True),
)


def save_network(network: Network, path: Path) -> None:
    encoded_layers = [encode_layer(layer) for layer in network.layers]
    header: dict[str, Any] = {
        "version": VERSION,
        "fingerprint": network.fingerprint,
        "layout": LAYOUT_SCHEMA.encode(network.layout),
        "layers": [settings for settings, _ in encoded_layers],
        "readout": network.readout,
        "about": _METADATA_SCHEMA.encode(network.about),
        "distance": network.distance and _QUANTIZATION_ERROR_SCHEMA.encode(network.distance),
    }
    header_text = json.dumps(header)
    _HEADER_SCHEMA.decode(json.loads(header_text), "header")  # validate before writing
    members: dict[str, Any] = {
        f"{index}.{key}": array
        for index, (_, arrays) in enumerate(encoded_layers)
        for key, array in arrays.items()
    }
    members[_HEADER_KEY] = np.array(header_text.encode())
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, **members)


def load_network(path: str | PathLike[str]) -> Network:
    """Read and validate the network file at `path`, migrating it from an older version."""
    with wrap_read_errors(Path(path), "a network file", _MAX_GB), np.load(path) as archive:
        if _HEADER_KEY not in archive:
            raise UserError("not a network file; `python -m quant.export` writes one")
        stored = json.loads(archive[_HEADER_KEY].item())
        if read_format_version(stored, "header", VERSION) == 1:
            _migrate_version_1(stored)
        header = _HEADER_SCHEMA.decode(stored, "header")
        layers = tuple(
            decode_layer(settings, _read_layer_arrays(archive, index), f"header.layers[{index}]")
            for index, settings in enumerate(header["layers"])
        )
        network = Network(
            header["layout"], layers, header["about"], header["readout"], header["distance"]
        )
        if network.fingerprint != header["fingerprint"]:
            raise UserError("its contents do not match its fingerprint")
        return network


def _migrate_version_1(header: dict[str, Any]) -> None:
    """Update `header` to version 2. Malformed fields are left for the schema to report."""
    if isinstance(about := header.get("about"), dict):
        about |= {"input_full_scale": 1.0, "tuning_groups": []}
        if isinstance(labels := about.get("labels"), list):  # version 1 also stored integers
            about["labels"] = [str(label) if type(label) is int else label for label in labels]
    if isinstance(distance := header.get("distance"), dict):
        distance |= {"margin": 3.0, "relative_error": None, "limits_waived": False}
        if distance.get("clear_samples") == 0:  # version 1 stored an agreement of 1
            distance["class_agreement"] = None


def _read_layer_arrays(archive: Any, layer_index: int) -> dict[str, NumpyArray]:
    prefix = f"{layer_index}."
    return {key.removeprefix(prefix): archive[key] for key in archive if key.startswith(prefix)}
