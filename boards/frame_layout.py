"""Field tables, from which a frame body's encoder and decoder are both derived."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Field:
    """A little-endian integer of `byte_count` bytes or, with `length`, an array of them."""

    name: str
    byte_count: int = 1
    length: int | None = None
    signed: bool = False

    @property
    def total_byte_count(self) -> int:
        return self.byte_count * (1 if self.length is None else self.length)


@dataclass(frozen=True)
class FrameLayout:
    """The fields of a frame body, in the order of transmission."""

    fields: tuple[Field, ...]

    @property
    def byte_count(self) -> int:
        return sum(field.total_byte_count for field in self.fields)

    def flatten_values(self, values: Mapping[str, Any]) -> list[tuple[Field, Any]]:
        """Return each scalar and array element of `values` with its field, in wire order.

        The elements may be integers or gateware signals.
        """
        elements = []
        for field in self.fields:
            items = [values[field.name]] if field.length is None else list(values[field.name])
            if field.length not in (None, len(items)):
                raise ValueError(f"{field.name} has {len(items)} elements, not {field.length}")
            elements += [(field, item) for item in items]
        return elements

    def encode(self, values: Mapping[str, Any]) -> bytes:
        """Return the body that holds `values`, which maps each field's name to its value."""
        return b"".join(
            int(value).to_bytes(field.byte_count, "little", signed=field.signed)
            for field, value in self.flatten_values(values)
        )

    def decode(self, body: bytes) -> dict[str, Any]:
        """Return each field of `body` by name: an integer, or a tuple for an array."""
        if len(body) != self.byte_count:
            raise ValueError(f"body has {len(body)} bytes, not {self.byte_count}")
        values: dict[str, Any] = {}
        offset = 0
        for field in self.fields:
            items = tuple(
                int.from_bytes(
                    body[start : start + field.byte_count], "little", signed=field.signed
                )
                for start in range(offset, offset + field.total_byte_count, field.byte_count)
            )
            values[field.name] = items[0] if field.length is None else items
            offset += field.total_byte_count
        return values
