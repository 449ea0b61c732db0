"""Converts a component to Verilog, with the port metadata needed to instantiate it."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from amaranth import Const, Shape, Value
from amaranth.back import verilog
from amaranth.lib import wiring

from rtl.lib.ram import remove_initial_contents

_YOSYS_VARIABLE = "AMARANTH_USE_YOSYS"


@dataclass(frozen=True)
class Verilog:
    """A generated Verilog design."""

    name: str  # name of the top module
    text: str
    widths: dict[str, int]  # payload width in bits of each stream port
    pins: tuple[str, ...]  # port names of the top module, excluding `clk` and `rst`

    @classmethod
    def from_component(cls, component: wiring.Component, name: str, platform: Any = None) -> Self:
        widths = {
            port: Shape.cast(getattr(component, port).payload.shape()).width
            for port, member in component.signature.members.items()
            if member.is_signature
        }
        # The constant `ready` of an always-ready stream is not a Verilog port.
        pins = {
            "__".join(map(str, path)): (Value.cast(value), None)
            for path, _, value in component.signature.flatten(component)
            if not isinstance(value, Const)
        }
        with use_builtin_yosys():
            text = verilog.convert(
                component, name=name, platform=platform, ports=pins, emit_src=False
            )
        # Yosys declares a zero-width wire as [-1:0], which other tools read as two bits wide.
        text = re.sub(r" *wire \[-1:0\] .*\n", "", text)
        return cls(name, remove_initial_contents(text), widths, tuple(pins))

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()


@contextmanager
def use_builtin_yosys() -> Iterator[None]:
    """Make Amaranth use its bundled Yosys, not one on PATH, inside the `with` block."""
    previous_value = os.environ.get(_YOSYS_VARIABLE)
    os.environ[_YOSYS_VARIABLE] = "builtin"
    try:
        yield
    finally:
        if previous_value is None:
            os.environ.pop(_YOSYS_VARIABLE, None)
        else:
            os.environ[_YOSYS_VARIABLE] = previous_value
