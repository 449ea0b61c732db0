"""Explicit schemas for stored records, so that no Python name is part of a file format."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from spikegate.support.errors import UserError

_MAX_INTEGER = 2**31 - 1
_MAX_FLOAT = sys.float_info.max

Integer = Annotated[int, msgspec.Meta(ge=-_MAX_INTEGER, le=_MAX_INTEGER)]
NonNegativeInteger = Annotated[int, msgspec.Meta(ge=0, le=_MAX_INTEGER)]
PositiveInteger = Annotated[int, msgspec.Meta(ge=1, le=_MAX_INTEGER)]
FiniteFloat = Annotated[float, msgspec.Meta(ge=-_MAX_FLOAT, le=_MAX_FLOAT)]
NonNegativeFloat = Annotated[float, msgspec.Meta(ge=0, le=_MAX_FLOAT)]
PositiveFloat = Annotated[float, msgspec.Meta(gt=0, le=_MAX_FLOAT)]


@dataclass(frozen=True)
class Field:
    """One key of a stored record.

    `type` is a type annotation or a nested `Schema`. `attribute` is the Python name of the value,
    where that differs from `key`. A `nullable` value may be None. An `optional` key may be absent,
    and the record's constructor then supplies its default. Unless it is also `nullable`, a value
    of None is stored by omitting the key.
    """

    key: str
    type: Any
    attribute: str = ""
    nullable: bool = False
    optional: bool = False


class Schema[T]:
    """Converts between objects made by `constructor` and dictionaries with the keys of `fields`."""

    def __init__(self, constructor: Callable[..., T], *fields: Field) -> None:
        self.constructor = constructor
        self.fields = fields

    def encode(self, record: T) -> dict[str, Any]:
        """Return the stored form of `record`, with its keys in the order of `fields`."""
        stored = {}
        for field in self.fields:
            value = getattr(record, field.attribute or field.key)
            if value is None and field.optional and not field.nullable:
                continue
            is_nested = isinstance(field.type, Schema) and value is not None
            stored[field.key] = field.type.encode(value) if is_nested else value
        return stored

    def decode(self, stored: object, location: str) -> T:
        """Validate `stored` and construct its record. Errors name the key under `location`."""
        if not isinstance(stored, Mapping):
            raise UserError(f"field {location} must be a mapping, not {type(stored).__name__}")
        known_keys = [field.key for field in self.fields]
        if unknown_keys := [key for key in stored if key not in known_keys]:
            raise UserError(f"field {location} has the unknown key {unknown_keys[0]!r}")
        arguments = {}
        for field in self.fields:
            field_location = f"{location}.{field.key}"
            if field.key in stored:
                value = _decode_value(field, stored[field.key], field_location)
                arguments[field.attribute or field.key] = value
            elif not field.optional:
                raise UserError(f"field {field_location} is missing")
        return self.constructor(**arguments)


def read_format_version(stored: object, location: str, latest_version: int) -> int:
    """Return the `version` of the record `stored`. Refuse one above `latest_version`."""
    if not isinstance(stored, Mapping) or "version" not in stored:
        raise UserError(f"field {location}.version is missing")
    field = Field("version", PositiveInteger)
    version = _decode_value(field, stored["version"], f"{location}.version")
    if version > latest_version:
        raise UserError(f"format version {version} needs a newer spikegate")
    return version


def _decode_value(field: Field, value: object, location: str) -> Any:
    if value is None and field.nullable:
        return None
    if isinstance(field.type, Schema):
        return field.type.decode(value, location)
    try:
        return msgspec.convert(value, field.type)
    except msgspec.ValidationError as error:
        raise UserError(f"field {location} is invalid: {error}") from None
