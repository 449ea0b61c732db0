"""The stored form of layers and of the input layout. Network files and fingerprints both use it."""

from collections.abc import Mapping
from typing import Any

from quant.ir.input import InputLayout
from quant.ir.layers import Conv, Dense, Layer, Reset
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError
from spikegate.support.schema import Field, Integer, NonNegativeInteger, PositiveInteger, Schema

LAYOUT_SCHEMA = Schema(
    InputLayout,
    Field("shape", tuple[PositiveInteger, ...]),
    Field("rows", tuple[NonNegativeInteger, ...]),
    Field("planar", bool),
    Field("delta", bool),
)

_COMMON_FIELDS = (
    Field("name", str),
    Field("leak_shift", NonNegativeInteger),
    Field("reset", Reset),
    Field("reset_delay", bool),
    Field("input_range", tuple[Integer, Integer]),
    Field("sets", PositiveInteger, attribute="state_set_count"),
    Field("steps", PositiveInteger, attribute="step_count"),
)
_CONV_FIELDS = (Field("kernel", PositiveInteger), Field("length", PositiveInteger))
_DENSE_FIELDS = (
    Field("pool", PositiveInteger),
    Field("interleave", PositiveInteger),
    Field("channels", PositiveInteger, attribute="channel_count", optional=True),
    Field("warmup_steps", NonNegativeInteger, attribute="warmup_step_count", optional=True),
)
# Keys that are omitted at these values, so that they change no fingerprint of a layer without them.
_OMITTED_DEFAULTS = {"channels": 1, "warmup_steps": 0}
_ARRAY_FIELDS = (
    *(Field(key, Any) for key in ("weights", "bias", "threshold", "leak")),
    *(Field(key, Any, optional=True) for key in ("synaptic_leak", "recurrent")),
)
_LAYER_SCHEMAS: dict[str, Schema[Any]] = {
    "Conv": Schema(Conv, *_COMMON_FIELDS, *_CONV_FIELDS, *_ARRAY_FIELDS),
    "Dense": Schema(Dense, *_COMMON_FIELDS, *_DENSE_FIELDS, *_ARRAY_FIELDS),
}


def encode_layer(layer: Layer) -> tuple[dict[str, Any], dict[str, NumpyArray]]:
    """Return the JSON settings of `layer`, and those of its arrays that are not None."""
    kind, schema = next(
        item for item in _LAYER_SCHEMAS.items() if item[1].constructor is type(layer)
    )
    settings = {"kind": kind, **schema.encode(layer)}
    for key, default in _OMITTED_DEFAULTS.items():
        if settings.get(key) == default:
            del settings[key]
    array_keys = [field.key for field in _ARRAY_FIELDS if field.key in settings]
    arrays = {key: settings.pop(key) for key in array_keys}
    return settings, arrays


def decode_layer(
    settings: Mapping[str, Any], arrays: Mapping[str, NumpyArray], location: str
) -> Layer:
    """Validate the output of `encode_layer` and construct the layer."""
    stored = {**settings, **arrays}
    kind = stored.pop("kind", None)
    if not isinstance(kind, str) or kind not in _LAYER_SCHEMAS:
        raise UserError(f"field {location}.kind is {kind!r}, not {' or '.join(_LAYER_SCHEMAS)}")
    return _LAYER_SCHEMAS[kind].decode(stored, location)
