"""Synthesis of a core to standard cells with Yosys, and timing analysis with OpenSTA."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from quant.ir.layers import Conv
from quant.ir.network import Network
from rtl.backends.asic.library import Library
from rtl.backends.asic.netlist import LAYER_PATTERN, Netlist
from rtl.backends.asic.platform import ADDERS_PER_STAGE, StandardCellPlatform
from rtl.backends.timing import PathSegment, Timing
from rtl.backends.yosys import ASSERT_NO_MULTIPLIER_SCRIPT, run_tool
from rtl.core import CoreVerilog, generate_core
from rtl.plan import Plan, UnrolledPlan
from spikegate.support.errors import UserError
from spikegate.support.templates import render_template

_TEMPLATE_DIRECTORY = Path(__file__).parent
_DELAY_RELAXATION_PERCENT = 60  # by which ABC may exceed the minimum delay, to save area
_OUTPUT_FEMTOFARADS = 5


def generate_asic_core(network: Network, plan: Plan, library: Library) -> CoreVerilog:
    """Return the core's RTL with the clock gates and macros of `library`.

    The initial values that Yosys writes for every register are removed, since an ASIC has none.
    """
    assert isinstance(plan, UnrolledPlan)
    core = generate_core(
        network,
        replace(plan, adders_per_stage=ADDERS_PER_STAGE),
        platform=StandardCellPlatform(library),
    )
    text = re.sub(r".*(\(\* init = |\$auto\$verilog_backend).*\n", "", core.text)
    return replace(core, text=re.sub(r"^( *reg .*) = \S+;$", r"\1;", text, flags=re.M))


def generate_top_verilog(core: CoreVerilog) -> str:
    """Return a module `top` that hides the probe ports, followed by the text of `core`."""
    return (
        render_template(_TEMPLATE_DIRECTORY / "top.v.j2", name=core.name, widths=core.widths)
        + core.text
    )


def get_probe_widths(network: Network, core: CoreVerilog) -> dict[str, int]:
    """Return the widths of the probes that need no extra cells: all but convolution membranes."""
    excluded = {
        f"membranes{index}" for index, layer in enumerate(network.layers) if isinstance(layer, Conv)
    }
    return {port: bits for port, bits in core.widths.items() if port not in {"i", "o", *excluded}}


def synthesize_netlist(
    network: Network, core: CoreVerilog, library: Library, mhz: float, directory: Path
) -> Netlist:
    """Map `core` to `library` for a clock of `mhz`, and write `netlist.v` to `directory`."""
    probe_widths = get_probe_widths(network, core)
    script = render_template(
        _TEMPLATE_DIRECTORY / "map.ys.j2",
        files=_copy_libraries(library, directory),
        name=core.name,
        no_multiplier=ASSERT_NO_MULTIPLIER_SCRIPT,
        layers=[
            match[1]
            for match in re.finditer(rf"module \\({core.name}\.{LAYER_PATTERN}) ", core.text)
        ],
        probes=probe_widths,
        gate_cell=library.clock_gate.name,
        gate=library.clock_gate.clock_gate_pins,
        low=library.find_tie_cell(0),
        high=library.find_tie_cell(1),
    )
    # ABC times only the logic, in half the period. Flip-flops, macros and ports take the rest.
    abc_script = render_template(
        _TEMPLATE_DIRECTORY / "abc.script.j2",
        relaxation=_DELAY_RELAXATION_PERCENT,
        picoseconds=round(0.5e6 / mhz),
    )
    # Without a driving cell for the inputs, ABC does not buffer flip-flop outputs.
    abc_constraints = f"set_driving_cell {library.buffer.name}\nset_load {_OUTPUT_FEMTOFARADS}\n"
    files = {
        "top.v": generate_top_verilog(core),
        "map.ys": script,
        "abc.script": abc_script,
        "abc.constr": abc_constraints,
    }
    for name, text in files.items():
        (directory / name).write_text(text)
    shutil.copyfile(_TEMPLATE_DIRECTORY / "ripple.v", directory / "ripple.v")
    run_tool(directory, "yosys", "map.ys")
    module = json.loads((directory / "netlist.json").read_text())["modules"]["top"]
    return Netlist.from_yosys_json(module, library, len(network.layers), probe_widths)


def require_sta() -> str:
    """Return the path of OpenSTA, or raise a UserError that says how to install it."""
    if program := shutil.which("sta"):
        return program
    raise UserError("OpenSTA's `sta` is not on PATH; on Debian or Ubuntu: apt install opensta")


def analyze_timing(library: Library, mhz: float, directory: Path) -> Timing:
    """Run OpenSTA at `mhz` on the netlist in `directory`. Writes `top.sdc` and `sta.log`."""
    unit_ns = library.flip_flop.get_unit_scale("time_unit", 1e-9)
    period = round(1e3 / mhz / unit_ns, 4)
    (directory / "top.sdc").write_text(
        render_template(_TEMPLATE_DIRECTORY / "top.sdc.j2", period=period)
    )
    script = [f"read_liberty {name}" for name in _copy_libraries(library, directory)]
    script += ["read_verilog netlist.v", "link_design top", "read_sdc top.sdc"]
    # Clocks are ideal, and OpenSTA would still credit a path with its clock gate's delay.
    script += ["set sta_crpr_enabled 0", "report_checks -digits 4", "report_worst_slack -digits 4"]
    (directory / "sta.tcl").write_text("\n".join(script) + "\n")
    with (log_path := directory / "sta.log").open("w") as output:
        command = [require_sta(), "-no_splash", "-no_init", "-exit", "sta.tcl"]
        subprocess.run(
            command, cwd=directory, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    return _parse_sta_log(log_path, period, unit_ns)


def _parse_sta_log(log_path: Path, period: float, unit_ns: float) -> Timing:
    """Return the timing in OpenSTA's log. Its times, and `period`, are multiples of `unit_ns`."""
    text = log_path.read_text()
    worst_slack = re.search(r"worst slack (?:max )?(-?[\d.]+)", text)
    errors = re.findall(r"Error.*|.*black box.*", text)
    if errors or not worst_slack:
        cause = errors[0] if errors else "it timed no path"
        raise UserError(f"OpenSTA failed: {cause}; see {log_path}")
    paths = re.findall(r"Startpoint:(.*?)data arrival time.*?(\S+) +slack", text, re.S)
    path, _ = min(paths, key=lambda path: float(path[1]))
    segments = re.findall(r"^ *(-?[\d.]+) +-?[\d.]+ [v^] (\S+ \(\S+\))", path, re.M)
    fmax_mhz = 1e3 / unit_ns / (period - float(worst_slack[1]))
    return Timing(
        fmax_mhz, tuple(PathSegment(cell, float(delay) * unit_ns) for delay, cell in segments)
    )


def list_work_files(library: Library) -> list[str]:
    """Return the names of the files that `synthesize_netlist` and `analyze_timing` write."""
    return [
        *("top.v", "map.ys", "abc.script", "abc.constr", "ripple.v", "yosys.log"),
        *("netlist.v", "netlist.json", "top.sdc", "sta.tcl", "sta.log"),
        *_get_library_names(library).values(),
    ]


def _get_library_names(library: Library) -> dict[Path, str]:
    """Return a fixed name for each Liberty file, with the standard cells' file first.

    The scripts use these names, so that they contain no user-supplied path.
    """
    cells = (library.flip_flop, library.clock_gate, *library.macros)
    paths = dict.fromkeys(cell.path for cell in cells)
    return {path: f"cells{index}.lib" for index, path in enumerate(paths)}


def _copy_libraries(library: Library, directory: Path) -> list[str]:
    names = _get_library_names(library)
    for path, name in names.items():
        shutil.copyfile(path, directory / name)
    return list(names.values())
