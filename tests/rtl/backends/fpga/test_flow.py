import json
from dataclasses import replace

import pytest

from boards.catalog import get_board
from rtl.backends.fpga import flow, top
from rtl.backends.timing import Timing
from rtl.families import get_family
from spikegate.support.errors import UserError

BOARD = get_board("ulx3s-25f")
ECP5_UTILIZATION = {"TRELLIS_COMB": 9, "TRELLIS_FF": 8, "DP16KD": 7, "MULT18X18D": 0}
ICE40_UTILIZATION = {"ICESTORM_LC": 9, "ICESTORM_RAM": 7, "ICESTORM_SPRAM": 1, "ICESTORM_DSP": 0}


def make_report(utilization=ECP5_UTILIZATION, constraint_mhz=125.0):
    path = [{"to": {"cell": cell}, "delay": 2} for cell in "abb"]
    return {
        "fmax": {"clk": {"achieved": 130.0, "constraint": constraint_mhz}},
        "utilization": {cell: {"used": count} for cell, count in utilization.items()},
        "critical_paths": [{"from": "posedge clk", "to": "posedge clk", "path": path}],
    }


def write_netlist(directory, cell_types):
    cells = {name: {"type": cell_type} for name, cell_type in cell_types.items()}
    (directory / "top.json").write_text(json.dumps({"modules": {"top": {"cells": cells}}}))


@pytest.mark.slow
def test_multiplier_fails_synthesis(network_and_core, tmp_path):
    verilog = "module top(input [7:0] a, b, output [15:0] p); assign p = a * b; endmodule"
    design = replace(top.generate_design(*network_and_core, BOARD, 125), verilog=verilog)
    with pytest.raises(UserError, match=r"selection is not empty: t:\$mul"):
        flow.synthesize_design(design, BOARD, tmp_path)


@pytest.mark.parametrize(
    ("name", "mhz", "utilization", "expected"),
    [
        ("ulx3s-25f", 125, ECP5_UTILIZATION, flow.ResourceUsage(9, 8, 7, 0)),
        ("icebreaker", 36, ICE40_UTILIZATION, flow.ResourceUsage(9, 2, 7, 0, spram=1)),
    ],
)
def test_routing_returns_resources_and_timing(
    name, mhz, utilization, expected, tmp_path, monkeypatch
):
    board = get_board(name)
    pll = get_family(board).compute_pll(board.create_platform().default_clk_frequency / 1e6, mhz)
    monkeypatch.setattr(flow, "run_tool", lambda *_: "")
    (tmp_path / "nextpnr.json").write_text(json.dumps(make_report(utilization, mhz)))
    write_netlist(tmp_path, {"a": "SB_DFF", "b": "SB_DFFESR", "c": "SB_LUT4"})
    result = flow.route_design(top.Design("", "", pll, "BG381", "6"), board, tmp_path, seed=1)
    assert result == flow.RoutingResult(expected, Timing(130.0, (("a", 2), ("b", 4))))


def test_invalid_report_is_rejected():
    with pytest.raises(UserError, match="timed clk at 12 MHz, and the PLL gives 125"):
        flow.parse_timing(make_report(constraint_mhz=12.0), 125)
    with pytest.raises(UserError, match="timed no clock"):
        flow.parse_timing(make_report() | {"fmax": {}}, 125)
    with pytest.raises(UserError, match="1 DSP"):
        flow.parse_utilization(make_report(ECP5_UTILIZATION | {"MULT18X18D": 1}), BOARD)


def test_capacity_error_names_the_resource():
    log = "Info: \t TRELLIS_FF:   117/  24288    1%\nInfo: \t DP16KD:      70/     56   125%\n"
    with pytest.raises(UserError, match="needs 70 block RAMs and the ulx3s-25f has 56"):
        flow.check_capacity(log, BOARD)


def test_12f_capacity_is_that_of_its_data_sheet():
    with pytest.raises(UserError, match="needs 12001 LUT4s and the ulx3s-12f has 12000"):
        flow.check_capacity("Info: TRELLIS_COMB:  12001/  24288  49%", get_board("ulx3s-12f"))


def test_cells_are_attributed_by_submodule_name(tmp_path):
    cell_types = {
        "core.encoder.conv0_row1.sum": "CCU2C",
        "core.dense1.ram": "DP16KD",
        "core.dense1.state": "TRELLIS_FF",
        "core.window_buffer.ram": "SB_RAM40_4K",
        "core.front.buffer": "SB_RAM40_4K",
        "bridge.uart": "SB_LUT4",
    }
    write_netlist(tmp_path, cell_types)
    assert flow.count_cells_by_stage(["first", "second"], tmp_path) == [
        flow.StageResources("first", lut4=2, ff=0, bram=0),
        flow.StageResources("second", lut4=0, ff=1, bram=1),
        flow.StageResources("window buffer", lut4=0, ff=0, bram=1),
        flow.StageResources("front end", lut4=0, ff=0, bram=1),
        flow.StageResources("link and queues", lut4=1, ff=0, bram=0),
    ]
