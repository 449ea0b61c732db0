"""The shapes of the folded core's RAMs, from which both its components and its cost are derived."""

from dataclasses import dataclass

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out


@dataclass(frozen=True)
class MemoryShape:
    depth: int
    width: int  # in bits
    single_port: bool = False


def make_read_port(shape: MemoryShape) -> wiring.Signature:
    """Return the reader's side of a port whose `data` follows `address` by `Ram.latency` cycles."""
    return wiring.Signature({"address": Out(range(shape.depth)), "data": In(shape.width)})
