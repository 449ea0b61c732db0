"""The metadata that training stores beside a checkpoint's tensors, and its schema.

The field lists fix the stored keys. `model` builds the schemas of its own classes from them.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from quant.ir.event_rule import EVENT_RULE_SCHEMA, EventRule
from sensing.settings import PREPROCESSING_SCHEMA, PreprocessingConfig
from spikegate.support.errors import UserError
from spikegate.support.schema import (
    Field,
    NonNegativeFloat,
    NonNegativeInteger,
    PositiveInteger,
    Schema,
    read_format_version,
)

METADATA_KEY = "spikegate"
VERSION = 2  # adds only optional keys to version 1

_Count = Annotated[int, msgspec.Meta(ge=0)]
_PositiveCount = Annotated[int, msgspec.Meta(ge=1)]
_Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Names = tuple[str, ...]
# The recording's content hash, and the start and stop packets.
_ClipRanges = tuple[tuple[str, _Count, _Count | None], ...]

ARCHITECTURE_FIELDS = (
    Field(
        "kind", Literal["scae", "cae", "delta", "direct-lin", "direct-conv", "cnn", "doppler-cnn"]
    ),
    Field("shape", tuple[Literal[2], PositiveInteger, PositiveInteger, PositiveInteger]),
    Field("classes", PositiveInteger),
    Field("steps", PositiveInteger),
    Field("hidden", Annotated[tuple[PositiveInteger, ...], msgspec.Meta(min_length=1)]),
    Field("encoder_steps", PositiveInteger),
    Field("encoder_channels", PositiveInteger),
    Field("kernel", PositiveInteger),
    Field("tau", NonNegativeFloat),
    Field("pool_kernel", tuple[PositiveInteger, PositiveInteger]),
    Field("pool_stride", tuple[PositiveInteger, PositiveInteger]),
    Field("encoder_outputs", PositiveInteger, optional=True),
    Field("output_kernel", PositiveInteger, optional=True),
    Field("joint_channels", bool, optional=True),
    Field("neuron_betas", bool, optional=True),
    Field("warmup_steps", NonNegativeInteger, optional=True),
)
TRAINING_CONFIG_FIELDS = (
    Field("epochs", _PositiveCount),
    Field("patience", _PositiveCount),
    Field("batch", _PositiveCount),
    Field("learning_rate", NonNegativeFloat),
    Field("one_cycle", bool),
    Field("doppler_start", bool),
    Field("augment", bool),
    Field("copies", _Count, nullable=True),
    Field("reconstruct", _Fraction),
    Field("count_scale", NonNegativeFloat),
    Field("spike_penalty", NonNegativeFloat),
    Field("even_weights", bool),
    Field("seed", _Count),
    Field("reset_gradient", bool, optional=True),
)
SPLIT_FIELDS = (Field("train", _Names), Field("validate", _Names), Field("test", _Names))
EPOCH_FIELDS = (
    Field("number", _Count),
    Field("loss", float),
    Field("encoder_rate", _Fraction, nullable=True),
    Field("validation_f1", _Fraction, nullable=True),
)
_CLIP_FIELDS = (Field("train", _ClipRanges), Field("validate", _ClipRanges))
_HISTORY_FIELDS = (
    Field("recipe", Schema(dict, *TRAINING_CONFIG_FIELDS), optional=True),
    Field("split", Schema(dict, *SPLIT_FIELDS), optional=True),
    Field("epoch", Schema(dict, *EPOCH_FIELDS), optional=True),
    Field("clips", Schema(dict, *_CLIP_FIELDS), optional=True),
    Field("split_by_time", bool, optional=True),
)


@dataclass(frozen=True)
class CheckpointMetadata:
    """`architecture` and `training` are validated records, indexed by their stored keys."""

    architecture: dict[str, Any]
    labels: tuple[str, ...]
    preprocessing: PreprocessingConfig
    training: dict[str, Any]
    note: str = ""  # shown wherever the network is named
    version: int = VERSION
    event_rule: EventRule | None = None  # present if the model is an event detector

    def __post_init__(self) -> None:
        class_count = self.architecture["classes"]
        if not len(self.labels) == len(set(self.labels)) == class_count:
            raise UserError(
                f"field {METADATA_KEY}.labels must hold {class_count} distinct names, "
                f"not {self.labels}"
            )
        if self.architecture["shape"] != self.preprocessing.shape:
            raise UserError(
                f"field {METADATA_KEY}.architecture.shape is {self.architecture['shape']}, "
                f"but {METADATA_KEY}.preprocessing gives {self.preprocessing.shape}"
            )


_METADATA_SCHEMA = Schema(
    CheckpointMetadata,
    Field("architecture", Schema(dict, *ARCHITECTURE_FIELDS)),
    Field("labels", _Names),
    Field("preprocessing", PREPROCESSING_SCHEMA),
    Field("training", Schema(dict, *_HISTORY_FIELDS)),
    Field("note", str, optional=True),
    Field("version", int),
    Field("event_rule", EVENT_RULE_SCHEMA, optional=True),
)


def encode_metadata(metadata: CheckpointMetadata) -> dict[str, Any]:
    stored: dict[str, Any] = {
        "architecture": metadata.architecture,
        "labels": metadata.labels,
        "preprocessing": PREPROCESSING_SCHEMA.encode(metadata.preprocessing),
        "training": metadata.training,
        "note": metadata.note,
        "version": VERSION,
    }
    if metadata.event_rule:
        stored["event_rule"] = EVENT_RULE_SCHEMA.encode(metadata.event_rule)
    decode_metadata(stored)  # validate before writing
    return stored


def decode_metadata(stored: object) -> CheckpointMetadata:
    read_format_version(stored, METADATA_KEY, VERSION)
    return _METADATA_SCHEMA.decode(stored, METADATA_KEY)
