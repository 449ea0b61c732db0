"""The Liberty model of one cell, in µm², ns, pF, pJ and µW."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from rtl.backends.asic import logic
from rtl.backends.asic.liberty import Group
from rtl.backends.asic.logic import Expression
from spikegate.support.arrays import NumpyArray

_SI_PREFIXES = {"": 1, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}
_UNIT_PATTERN = re.compile(r"([\d.]+)[, ]*([munpf]?)[sfFW]")
# The two-port macros of IHP's PDK. Liberty cannot express the function of a macro's control pins.
_MACRO_PINS = {f"{port}_{pin}" for port in "AB" for pin in ("CLK", "MEN", "WEN", "REN", "DLY")}


@dataclass(frozen=True)
class LookupTable:
    """Values indexed by input slew and output load."""

    slews: NumpyArray
    loads: NumpyArray
    values: NumpyArray

    def interpolate(self, slew: NumpyArray, load: NumpyArray) -> NumpyArray:
        """Interpolate bilinearly at each pair of `slew` and `load`, clamped to the axes."""

        def compute_weights(points: NumpyArray, axis: NumpyArray) -> NumpyArray:
            return np.stack([np.interp(points, axis, row) for row in np.eye(len(axis))])

        slew_weights = compute_weights(slew, self.slews)
        load_weights = compute_weights(load, self.loads)
        return np.einsum("sn,sl,ln->n", slew_weights, self.values, load_weights)


@dataclass(frozen=True)
class InternalPower:
    """The energy dissipated inside a cell by a transition on one of its pins."""

    related_pin: str | None  # the input that switches an output
    condition: Expression | None  # Liberty's `when`
    tables: tuple[LookupTable | None, ...]  # for a rising edge and for a falling edge


@dataclass(frozen=True)
class Pin:
    is_output: bool
    capacitance: float
    function: Expression | None
    internal_powers: tuple[InternalPower, ...]
    slew_tables: tuple[LookupTable, ...]  # of an output


@dataclass(frozen=True)
class Register:
    """Liberty's `ff` group. The outputs' functions refer to `state` and `inverted_state`."""

    state: str
    inverted_state: str
    clock: Expression
    next_state: Expression


@dataclass(frozen=True)
class ClockGatePins:
    """The pin names of an integrated clock gate."""

    clock: str
    enable: str
    output: str
    test: str | None


class MemoryGeometry(NamedTuple):
    address_bits: int
    word_bits: int


@dataclass(frozen=True, eq=False)
class Cell:
    """The cell `group` of the group `library`, which was read from `path`."""

    group: Group
    library: Group
    path: Path

    @property
    def name(self) -> str:
        return self.group.name

    @property
    def area(self) -> float:
        return float(self.group.attributes.get("area", 0))

    @property
    def voltage(self) -> float:
        return float(self.library.attributes["nom_voltage"])

    @property
    def leakage(self) -> float:
        power = float(self.group.attributes.get("cell_leakage_power", 0))
        return power * self.get_unit_scale("leakage_power_unit", 1e-6)

    @cached_property
    def register(self) -> Register | None:
        """Asynchronous pins are modelled as synchronous, which is exact where they are tied off."""
        if not (group := self.group.find_group("ff")):
            return None
        state, inverted_state = (name.strip() for name in group.name.split(","))
        attributes = {"clear": "0", "preset": "0"} | group.attributes
        clock = logic.parse_expression(attributes["clocked_on"])
        next_state = "({next_state}) & !({clear}) | ({preset})".format(**attributes)
        return Register(state, inverted_state, clock, logic.parse_expression(next_state))

    @cached_property
    def clock_gate_pins(self) -> ClockGatePins | None:
        """None unless this is an integrated clock gate for rising edges."""
        kind = self.group.attributes.get("clock_gating_integrated_cell")
        if kind not in ("latch_posedge", "latch_posedge_precontrol"):
            return None
        pins = {key: pin.name for pin in self.group.iter_groups("pin") for key in pin.attributes}
        return ClockGatePins(
            clock=pins["clock_gate_clock_pin"],
            enable=pins["clock_gate_enable_pin"],
            output=pins["clock_gate_out_pin"],
            test=pins.get("clock_gate_test_pin"),
        )

    @cached_property
    def functions(self) -> dict[str, Expression]:
        """Each output as a function of inputs and state. A clock gate's is 1 if it will pulse."""
        if gate := self.clock_gate_pins:
            return {gate.output: ("&", gate.clock, ("|", gate.enable, gate.test or "0"))}
        functions = {name: pin.function for name, pin in self.pins.items() if pin.function}
        if register := self.register:
            functions[register.inverted_state] = ("~", register.state)
        return functions

    @property
    def is_usable_buffer(self) -> bool:
        pins = {pin.name: pin.attributes.get("function") for pin in self.group.iter_groups("pin")}
        if self.group.attributes.get("dont_use") == "true" or len(pins) != 2:
            return False
        return any(str(function).strip("()") in pins for function in pins.values())

    @cached_property
    def memory(self) -> MemoryGeometry | None:
        """None unless this is an SRAM macro that can implement a `Ram`."""
        group = self.group.find_group("memory")
        if not group or not {pin.name for pin in self.group.iter_groups("pin")} >= _MACRO_PINS:
            return None
        attributes = group.attributes
        return MemoryGeometry(int(attributes["address_width"]), int(attributes["word_width"]))

    @cached_property
    def pins(self) -> dict[str, Pin]:
        """The pins by name. A bus has one for each bit, such as `A_DIN[3]`."""
        pins = {
            pin.name: self._parse_pin(pin)
            for pin in self.group.iter_groups("pin")
            if pin.name in self.port_widths
        }
        for bus in self.group.iter_groups("bus"):
            for bit in range(self.port_widths[bus.name]):
                groups = [pin for pin in bus.iter_groups("pin") if bit in _parse_bits(pin.name)]
                pins[f"{bus.name}[{bit}]"] = self._parse_pin(bus, *groups)
        return pins

    @cached_property
    def port_widths(self) -> dict[str, int]:
        bus_types = (*self.library.iter_groups("type"), *self.group.iter_groups("type"))
        widths = {bus_type.name: int(bus_type.attributes["bit_width"]) for bus_type in bus_types}
        return {
            port.name: widths.get(port.attributes.get("bus_type", ""), 1)
            for port in self.group.iter_groups("pin", "bus")
            if port.attributes["direction"] != "internal"
        }

    def get_unit_scale(self, key: str, target_unit: float) -> float:
        """Return the library's unit `key` as a multiple of `target_unit`, given in s, F or W."""
        number, prefix = _UNIT_PATTERN.findall(self.library.attributes[key])[0]
        return float(number) * _SI_PREFIXES[prefix] / target_unit

    @cached_property
    def _time_scale(self) -> float:
        return self.get_unit_scale("time_unit", 1e-9)

    @cached_property
    def _capacitance_scale(self) -> float:
        return self.get_unit_scale("capacitive_load_unit", 1e-12)

    def _parse_pin(self, *groups: Group) -> Pin:
        """Merge `groups` into one pin. The attributes of later groups take precedence."""
        attributes = {key: value for group in groups for key, value in group.attributes.items()}
        internal_powers = tuple(
            InternalPower(
                power.attributes.get("related_pin"),
                _parse_optional_expression(power.attributes.get("when")),
                # Liberty's unit of energy is its unit of capacitance times 1 V².
                self._parse_edge_tables(power, "power", self._capacitance_scale),
            )
            for group in groups
            for power in group.iter_groups("internal_power")
        )
        slew_tables = tuple(
            table
            for group in groups
            for arc in group.iter_groups("timing")
            for table in self._parse_edge_tables(arc, "transition", self._time_scale)
            if table
        )
        return Pin(
            is_output=attributes["direction"] == "output",
            capacitance=float(attributes.get("capacitance", 0)) * self._capacitance_scale,
            function=_parse_optional_expression(attributes.get("function")),
            internal_powers=internal_powers,
            slew_tables=slew_tables,
        )

    def _parse_edge_tables(
        self, group: Group, kind: str, value_scale: float
    ) -> tuple[LookupTable | None, ...]:
        """Return the tables of `kind` in `group` for a rising edge and for a falling edge."""
        tables = (group.find_group(f"{edge}_{kind}", kind) for edge in ("rise", "fall"))
        return tuple(self._parse_table(table, value_scale) if table else None for table in tables)

    def _parse_table(self, table: Group, value_scale: float) -> LookupTable:
        templates = self.library.iter_groups("lu_table_template", "power_lut_template")
        defaults = next((group.attributes for group in templates if group.name == table.name), {})
        attributes = defaults | table.attributes
        axes = {}
        for dimension in (1, 2):
            if (variable := attributes.get(f"variable_{dimension}")) is not None:
                axis_name = "load" if "capacitance" in variable else "slew"
                axes[axis_name] = _parse_numbers(attributes[f"index_{dimension}"])
        slews = axes.get("slew", np.zeros(1))
        loads = axes.get("load", np.zeros(1))
        order: Literal["C", "F"] = "F" if next(iter(axes), None) == "load" else "C"
        values = _parse_numbers(attributes["values"]).reshape(len(slews), len(loads), order=order)
        return LookupTable(
            slews * self._time_scale, loads * self._capacitance_scale, values * value_scale
        )


def _parse_optional_expression(text: str | None) -> Expression | None:
    return logic.parse_expression(text) if text else None


def _parse_numbers(text: str) -> NumpyArray:
    return np.array(re.findall(r"[^,\s]+", text), float)


def _parse_bits(pin_name: str) -> range:
    """Return the bit indices in a `pin_name` such as `A[3]` or `A[7:0]`."""
    bounds = [int(bound) for bound in re.findall(r"\d+", pin_name.partition("[")[2])]
    return range(min(bounds), max(bounds) + 1)
