import sys
from types import SimpleNamespace

import pytest

from rtl.backends.fpga import flow
from rtl.backends.timing import PathSegment, Timing
from spikegate import cli


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Return a function that runs `spikegate ARGUMENTS` in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["spikegate", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        out, err = capsys.readouterr()
        return SimpleNamespace(error=exit_info.value.code, out=out, err=err)

    return run_command


@pytest.fixture
def fake_fpga_tools(monkeypatch):
    """Replace synthesis and routing. A test sets `fmax_mhz` and reads `route_count`."""
    state = SimpleNamespace(fmax_mhz=130.0, route_count=0)

    def route_design(*_):
        state.route_count += 1
        timing = Timing(state.fmax_mhz, (PathSegment("<a>", 1), PathSegment("b", 6)))
        return flow.RoutingResult(flow.ResourceUsage(lut4=1, ff=2, bram=3, dsp=0), timing)

    def synthesize_design(design, _, work_directory):
        (work_directory / "top.v").write_text(design.verilog)
        (work_directory / "yosys.log").write_text(f"synthesis after {state.route_count} routes")

    def pack_bitstream(_, work_directory):
        (work_directory / "packed").write_text(f"bitstream {state.route_count}")
        return work_directory / "packed"

    monkeypatch.setattr(flow, "synthesize_design", synthesize_design)
    monkeypatch.setattr(flow, "route_design", route_design)
    monkeypatch.setattr(flow, "pack_bitstream", pack_bitstream)
    stage = flow.StageResources("dense0", lut4=1, ff=2, bram=3)
    monkeypatch.setattr(flow, "count_cells_by_stage", lambda *_: [stage])
    return state
