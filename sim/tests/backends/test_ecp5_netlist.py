"""Co-simulation of the edited ECP5 netlist that nextpnr reads."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from boards.catalog import get_board
from rtl.backends.fpga import flow, top
from rtl.backends.yosys import run_tool
from rtl.core import generate_core
from rtl.plan import DenseParallelism, UnrolledPlan
from sim.cosim import CoSimulation
from sim.harness.streams import StimulusConfig
from tests.networks import make_sensing_network

EXPORT_SCRIPT = """\
read_json models.json
read_verilog -overwrite +/ecp5/cells_sim.v
hierarchy -top top; proc; flatten; opt_expr; opt_clean -purge
rename top netlist
write_verilog -noattr netlist.v
"""


def convert_block_ram(cell):
    """Return the DP16KD `cell` as an instance of block_ram.v."""
    pins = cell["connections"]
    ram_parameters = cell["parameters"]

    def concatenate_pins(name, indices=("",)):
        names = (f"{name}{port}{index}" for port in "AB" for index in indices)
        return [net for pin in names for net in pins.get(pin) or ["0"]]

    clock_nets = set(concatenate_pins("CLK")) - {"0"}
    assert len(clock_nets) == 1
    assert concatenate_pins("RST") == ["0", "0"]
    assert ram_parameters["REGMODE_A"] == ram_parameters["REGMODE_B"]
    ports = {"clk": list(clock_nets)}
    ports |= {name: concatenate_pins(name) for name in ("CE", "OCE", "WE")}
    for name, width in {"AD": 14, "DI": 18, "DO": 18}.items():
        ports[name] = concatenate_pins(name, range(width))
    rows = (ram_parameters.get(f"INITVAL_{index:02X}", "x" * 320) for index in reversed(range(64)))
    parameters = {f"WIDTH_{port}": ram_parameters[f"DATA_WIDTH_{port}"] for port in "AB"}
    parameters["REGISTERED"] = int(ram_parameters["REGMODE_A"] == "OUTREG")
    parameters["INIT"] = "".join(rows)
    return {"type": "block_ram", "parameters": parameters, "connections": ports}


@pytest.mark.slow
def test_edited_netlist_matches_golden_model(tmp_path, monkeypatch):
    # Lowered, so that a small design has registers to duplicate.
    monkeypatch.setattr("rtl.families.ecp5._MAX_FANOUT", 8)
    network = make_sensing_network(packets=48, window_hop=48)
    board = get_board("ulx3s-25f")
    core = generate_core(network, UnrolledPlan((DenseParallelism(4), DenseParallelism(1))))
    text = core.text.replace(f"module {core.name}(", "module top(")
    design = replace(top.generate_design(network, core, board, 125), verilog=text)
    flow.synthesize_design(design, board, tmp_path)
    stages = flow.count_cells_by_stage([layer.name for layer in network.layers], tmp_path)
    assert [stage.name for stage in stages] == ["conv", "hidden", "out", "link and queues"]
    assert min(stage.lut4 for stage in stages) > 10
    assert stages[1].bram > 1

    module = json.loads((tmp_path / "top.json").read_text())["modules"]["top"]
    cells = module["cells"]
    rams = {
        name: convert_block_ram(cell) for name, cell in cells.items() if cell["type"] == "DP16KD"
    }
    assert any(ram["parameters"]["REGISTERED"] for ram in rams.values())
    assert any("_clone" in name for name in cells)
    cells |= rams
    for cell in cells.values():  # only nextpnr accepts "x" as an unconnected output
        cell["connections"] = {
            pin: bits for pin, bits in cell["connections"].items() if bits != ["x"]
        }
    (tmp_path / "models.json").write_text(json.dumps({"modules": {"top": module}}))
    (tmp_path / "models.ys").write_text(EXPORT_SCRIPT)
    run_tool(tmp_path, "yosys", "models.ys")
    text = (tmp_path / "netlist.v").read_text()
    text += Path(__file__).with_name("block_ram.v").read_text()
    simulation = CoSimulation(
        network, replace(core, name="netlist", text=text), compare_conv_sums=True
    )
    codes = np.random.default_rng(1).integers(0, 256, (6, *network.layout.shape), np.uint8)
    aborted_runs = [(simulation.build_stimulus(codes[::-1]), 500)]
    results = simulation.run(codes, StimulusConfig(0.1, 0.9, aborted_runs)).sample_results
    assert all(0 < spikes.mean() < 1 for spikes in results[0].spikes)
