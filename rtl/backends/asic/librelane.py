"""A starting point for layout with LibreLane. It has not been run."""

import json
from typing import Any

from rtl.backends.asic.cell import Cell
from rtl.backends.asic.library import Library
from rtl.backends.asic.netlist import Netlist

_MACRO_VIEWS = "pdk_dir::libs.ref/sg13g2_sram"
_PDKS_BY_PREFIX = {"sg13g2": "ihp-sg13g2", "sky130": "sky130A", "gf180mcu": "gf180mcuD"}


def get_pdk_name(library_name: str) -> str:
    """Return the PDK of `library_name`, or that name if unknown: LibreLane defaults to sky130A."""
    matches = (pdk for prefix, pdk in _PDKS_BY_PREFIX.items() if library_name.startswith(prefix))
    return next(matches, library_name)


def generate_librelane_config(
    netlist: Netlist, library: Library, mhz: float, verilog: str, constraints: str
) -> str:
    """Return the JSON configuration for the netlist file `verilog` and the SDC file `constraints`.

    Synthesis is disabled, so that the clock gates that were measured are preserved.
    """
    config = {
        "DESIGN_NAME": "top",
        "PDK": get_pdk_name(library.flip_flop.library.name),
        "VERILOG_FILES": [f"dir::{verilog}"],
        "SYNTH_ELABORATE_ONLY": True,
        "CLOCK_PORT": "clk",
        "CLOCK_PERIOD": round(1e3 / mhz, 4),
        **dict.fromkeys(("PNR_SDC_FILE", "SIGNOFF_SDC_FILE"), f"dir::{constraints}"),
        "MACROS": {
            group.cell.name: _describe_macro(group.cell, group.names)
            for group in netlist.groups
            if group.cell.memory
        },
    }
    return json.dumps(config, indent=2) + "\n"


def _describe_macro(cell: Cell, instances: list[str]) -> dict[str, Any]:
    """Return an entry of MACROS. Liberty has no macro outlines, so the locations are unset."""
    return {
        **{view: [f"{_MACRO_VIEWS}/{view}/{cell.name}.{view}"] for view in ("gds", "lef")},
        "lib": {"*": [f"{_MACRO_VIEWS}/lib/{cell.path.name}"]},
        "instances": {name: {"location": None, "orientation": None} for name in instances},
    }
