"""Synthesis, place-and-route and bitstream packing, for any `FpgaFamily`."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from boards.catalog import Board
from rtl.backends.fpga.top import Design
from rtl.backends.timing import PathSegment, Timing
from rtl.backends.yosys import ASSERT_NO_MULTIPLIER_SCRIPT, run_tool
from rtl.cost import SPIKE_COUNTER_AREA_NAME, WINDOW_BUFFER_AREA_NAME
from rtl.families import FAMILIES, get_family
from rtl.families.family import YosysModule
from rtl.lib.stream import DUPLICATE_ATTRIBUTE
from rtl.planning.resources import RESOURCE_NAMES
from spikegate.support.errors import UserError

_VERILOG_NAME = "top.v"
_CONSTRAINTS_NAME = "top.pins"
_SCRIPT_NAME = "top.ys"
_NETLIST_NAME = "top.json"
_CONFIG_NAME = "top.config"
_REPORT_NAME = "nextpnr.json"
_PACKED_NAME = "packed"

# Yosys names a cell after a wire, so the name contains the path of the cell's submodule.
_BLOCK_NAMES = {
    "spike_counter": SPIKE_COUNTER_AREA_NAME,
    "window_buffer": WINDOW_BUFFER_AREA_NAME,
    "dense": "dense layers",
    "front": "front end",
}
_STAGE_PATTERN = re.compile(
    rf"\b(?:(?:conv|dense)(?P<index>\d+)|(?P<block>{'|'.join(_BLOCK_NAMES)})\.)"
)
_DEFAULT_STAGE_NAME = "link and queues"


class CapacityError(UserError):
    """The synthesised design needs `required` of `resource`, and `board` has `limit`."""

    def __init__(self, board: Board, resource: str, required: int, limit: int) -> None:
        name = RESOURCE_NAMES.get(resource, resource)
        super().__init__(f"the design needs {required} {name} and the {board.name} has {limit}")
        self.board = board
        self.resource = resource
        self.required = required
        self.limit = limit


@dataclass(frozen=True)
class ResourceUsage:
    """The resources of a routed design."""

    lut4: int
    ff: int
    bram: int
    dsp: int
    spram: int | None = None  # None in a family without SPRAM


@dataclass(frozen=True)
class StageResources:
    """The resources of one layer, or of another block, after synthesis."""

    name: str
    lut4: int
    ff: int
    bram: int


@dataclass(frozen=True)
class RoutingResult:
    resources: ResourceUsage
    timing: Timing


def list_work_files(board: Board) -> list[str]:
    """Return the names of the files that synthesis, routing and packing write."""
    family = get_family(board)
    return [
        *(_VERILOG_NAME, _CONSTRAINTS_NAME, _SCRIPT_NAME, _NETLIST_NAME),
        *(_CONFIG_NAME, _REPORT_NAME, _PACKED_NAME),
        *(f"{tool}.log" for tool in ("yosys", family.nextpnr_tool, family.packer_tool)),
    ]


def synthesize_design(design: Design, board: Board, directory: Path) -> None:
    """Write the netlist `top.json` to `directory`. A multiplier in `design` is an error."""
    family = get_family(board)
    script = (
        f"read_verilog {_VERILOG_NAME}\n{ASSERT_NO_MULTIPLIER_SCRIPT}"
        # Yosys would otherwise merge the registers that were duplicated on purpose.
        f"proc\nsetattr -set keep 1 a:{DUPLICATE_ATTRIBUTE} %a %ci1 t:$dff %i\n"
        f"{family.generate_synthesis_script(board, _NETLIST_NAME)}"
    )
    (directory / _VERILOG_NAME).write_text(design.verilog)
    (directory / _CONSTRAINTS_NAME).write_text(design.constraints)
    (directory / _SCRIPT_NAME).write_text(script)
    run_tool(directory, "yosys", _SCRIPT_NAME)
    netlist = json.loads((directory / _NETLIST_NAME).read_text())
    family.edit_netlist(netlist["modules"]["top"])
    (directory / _NETLIST_NAME).write_text(json.dumps(netlist))


def route_design(design: Design, board: Board, directory: Path, seed: int) -> RoutingResult:
    """Place and route the netlist in `directory` to `top.config`, even if it fails timing."""
    family = get_family(board)
    arguments = [
        f"--{board.device}",
        f"--seed={seed}",
        *family.get_nextpnr_arguments(
            design.package, design.speed_grade, _CONSTRAINTS_NAME, _CONFIG_NAME
        ),
        f"--json={_NETLIST_NAME}",
        f"--report={_REPORT_NAME}",
        "--timing-allow-fail",
    ]
    try:
        log = run_tool(directory, family.nextpnr_tool, *arguments)
    except UserError:
        log_path = directory / f"{family.nextpnr_tool}.log"
        check_capacity(log_path.read_text(errors="replace"), board)
        raise
    check_capacity(log, board)
    report = json.loads((directory / _REPORT_NAME).read_text())
    timing = parse_timing(report, design.pll.mhz)
    counts = parse_utilization(report, board)
    if "ff" not in counts:
        cells = _read_top_module(directory)["cells"].values()
        counts["ff"] = sum(family.get_cell_resources(cell["type"]).get("ff", 0) for cell in cells)
    return RoutingResult(ResourceUsage(**counts), timing)


def pack_bitstream(board: Board, directory: Path) -> Path:
    """Pack the routed design in `directory`, and return the path of the bitstream."""
    family = get_family(board)
    arguments = family.get_packer_arguments(_CONFIG_NAME, _PACKED_NAME)
    run_tool(directory, family.packer_tool, *arguments)
    return directory / _PACKED_NAME


def check_capacity(log: str, board: Board) -> None:
    """Raise CapacityError if nextpnr's `log` shows more of a resource than `board` has."""
    # The data sheet's limits take precedence, since nextpnr offers the whole die.
    board_limits = {"lut4": board.lut4, "bram": board.block_rams}
    for resource, cell_type in get_family(board).utilization_cells.items():
        if match := re.search(rf"\b{cell_type}:\s+(\d+)/\s*(\d+)", log):
            required = int(match[1])
            limit = board_limits.get(resource, int(match[2]))
            if required > limit:
                raise CapacityError(board, resource, required, limit)


def parse_utilization(report: dict[str, Any], board: Board) -> dict[str, int]:
    """Return the count of each resource in nextpnr's `report`. A DSP block is an error."""
    counts = {
        resource: report["utilization"][cell_type]["used"]
        for resource, cell_type in get_family(board).utilization_cells.items()
    }
    if counts["dsp"]:
        raise UserError(f"the design uses {counts['dsp']} DSP blocks, and must use none")
    return counts


def parse_timing(report: dict[str, Any], mhz: float) -> Timing:
    """Return the timing in nextpnr's `report`, in which every clock's constraint must be `mhz`."""
    clocks = report["fmax"]
    if not clocks:
        raise UserError("nextpnr timed no clock")
    for name, clock in clocks.items():
        # nextpnr rounds periods to whole picoseconds.
        if not math.isclose(clock["constraint"], mhz, rel_tol=1e-3):
            raise UserError(
                f"nextpnr timed {name} at {clock['constraint']:g} MHz, and the PLL gives {mhz:g}"
            )
    path = next(path["path"] for path in report["critical_paths"] if path["from"] == path["to"])
    segments = tuple(
        PathSegment(cell, sum(arc["delay"] for arc in arcs))
        for cell, arcs in groupby(path, lambda arc: arc["to"]["cell"])
    )
    return Timing(min(clock["achieved"] for clock in clocks.values()), segments)


def count_cells_by_stage(layer_names: Sequence[str], directory: Path) -> list[StageResources]:
    """Return the resources of each layer, and of the other blocks, in `directory`'s netlist."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for cell_name, cell in _read_top_module(directory)["cells"].items():
        stage_counts = counts[_get_stage_name(cell_name, layer_names)]
        for family in FAMILIES.values():  # a cell type identifies its family
            if resources := family.get_cell_resources(cell["type"]):
                stage_counts.update(resources)
                break
    return [
        StageResources(name, counts[name]["lut4"], counts[name]["ff"], counts[name]["bram"])
        for name in (*layer_names, *_BLOCK_NAMES.values(), _DEFAULT_STAGE_NAME)
        if name in counts
    ]


def _get_stage_name(cell_name: str, layer_names: Sequence[str]) -> str:
    match = _STAGE_PATTERN.search(cell_name)
    if not match:
        return _DEFAULT_STAGE_NAME
    if match["index"]:
        return layer_names[int(match["index"])]
    return _BLOCK_NAMES[match["block"]]


def _read_top_module(directory: Path) -> YosysModule:
    return json.loads((directory / _NETLIST_NAME).read_text())["modules"]["top"]
