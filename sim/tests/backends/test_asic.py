"""Co-simulation of the ASIC RTL and its netlist. Registers and RAM start with random values."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import spikegate
from quant.ir import serialization
from quant.ir.layers import Dense
from rtl.backends.asic import flow, library
from rtl.backends.asic.netlist import LOW_NET
from rtl.core import generate_core
from rtl.planning.selection import select_plan
from sim.cosim import CoSimulation
from sim.gate_level import GateLevelSimulation, generate_cell_models
from sim.harness.streams import StimulusConfig
from sim.verilator.simulator import SimulationError
from spikegate.reports.manifest import MANIFEST
from spikegate.support.errors import UserError
from tests.cells import LEAKAGE_UW, write_liberty
from tests.networks import chain_dense_layers, make_layer, make_random_case, make_random_plan

requires_sta = pytest.mark.skipif(not shutil.which("sta"), reason="OpenSTA is not on PATH")


@pytest.fixture
def cell_library(tmp_path):
    return library.read_library(write_liberty(tmp_path))


def make_tiny_network():
    weights = np.random.default_rng(0).integers(-3, 5, (2, 8))
    return chain_dense_layers(make_layer(Dense, "d", weights, 0, 6, 3, leak_shift=2, step_count=40))


def make_stress_config(simulation, codes):
    aborted_runs = [
        (simulation.build_stimulus(codes[::-1]), cycle_count) for cycle_count in (5, 40, 300)
    ]
    return StimulusConfig(0.8, 0.9, aborted_runs)


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (29, 30, 32))]
)
def test_clock_gating_preserves_results_and_cycle_counts(seed, cell_library):
    network, codes = make_random_case(seed, sample_count=20, all_features=seed > 20)
    core = flow.generate_asic_core(network, make_random_plan(network, seed), cell_library)
    assert not re.search(r"\binitial\b|^ *reg .*=", core.text, re.M)
    result_cycles = []
    for design in (
        replace(core, text=core.text + generate_cell_models(cell_library)),
        generate_core(network, core.plan),
    ):
        simulation = CoSimulation(network, design)
        result_cycles.append(
            simulation.run(
                codes, make_stress_config(simulation, codes)
            ).capture.result_cycles.tolist()
        )
    assert result_cycles[0] == result_cycles[1]


@pytest.mark.slow
def test_sg13g2_netlist_matches_golden_model(reference, tmp_path):
    cell_library = library.read_library([reference / "sg13g2"])
    network, codes = make_random_case(0)
    core = flow.generate_asic_core(network, select_plan(network), cell_library)
    simulation = GateLevelSimulation(
        network,
        core,
        flow.synthesize_netlist(network, core, cell_library, 125, tmp_path),
        cell_library,
    )
    assert len(simulation.run(codes, make_stress_config(simulation, codes)).sample_results) == len(
        codes
    )


@pytest.mark.slow
def test_netlist_without_reset_fails(cell_library, tmp_path):
    network = make_tiny_network()
    core = flow.generate_asic_core(network, select_plan(network), cell_library)
    netlist = flow.synthesize_netlist(network, core, cell_library, 125, tmp_path)
    for group in netlist.groups:
        for nets in group.nets.values():
            nets[nets == netlist.wires["rst"]] = LOW_NET
    with pytest.raises(SimulationError):
        GateLevelSimulation(network, core, netlist, cell_library).run(np.ones((1, 40, 8), np.uint8))


@requires_sta
@pytest.mark.slow
def test_build_command_reports_consistent_figures(tmp_path):
    serialization.save_network(make_tiny_network(), tmp_path / "network.npz")
    spikes = np.random.default_rng(0).random((3, 40, 8)) < np.array([0.9, 0.4, 0.05])[:, None, None]
    np.savez(tmp_path / "x.npz", x=spikes)
    options = ["--network", "network.npz", "--samples", "x.npz", "--liberty"]
    command = [sys.executable, "-m", "rtl.build", "--asic", *options]
    files = write_liberty(tmp_path, gate_ns=0.5)
    process = subprocess.run([*command, *files], cwd=tmp_path, capture_output=True, text=True)
    assert "has not been run" in process.stdout, process.stderr
    report = json.loads((tmp_path / "build/report.json").read_text())
    assert {path.name for path in (tmp_path / "build").iterdir()} == {
        *report["files"],
        "work",
        MANIFEST,
    }

    assert 50 < report["clock_mhz"] <= report["fmax_mhz"] < 125
    period = re.search(r"-period (\S+)", (tmp_path / "build/top.sdc").read_text())
    assert float(period[1]) == pytest.approx(1e3 / report["clock_mhz"], 1e-4)
    for key in ("area_mm2", "energy_uj"):
        assert sum(layer[key] for layer in report["layers"]) == pytest.approx(report[key])
    energy_by_kind = report["energy_by_kind_uj"]
    assert min(energy_by_kind.values()) > 0
    leakage = report["cells"] * LEAKAGE_UW
    assert energy_by_kind["leakage"] == pytest.approx(
        leakage * report["cycles"] / report["clock_mhz"] / 1e6
    )
    slowed_energy = report["energy_uj"] - energy_by_kind["leakage"] + 2 * leakage
    assert report["real_time_uj"]["clock_slowed"] == pytest.approx(slowed_energy)
    assert report["pj_per_operation"] == pytest.approx(
        report["energy_uj"] * 1e6 / (spikes.sum() / 3 * 2)
    )
    dense_energy, medium_energy, sparse_energy = (
        sample["energy_uj"] for sample in report["by_sample"]
    )
    assert dense_energy > medium_energy > sparse_energy > 0
    config = json.loads((tmp_path / "build/librelane.json").read_text())
    assert config["PDK"] == report["library"]
    assert 300 * len(config["MACROS"]["SRAM"]["instances"]) == pytest.approx(
        report["macros_mm2"] * 1e6
    )


@requires_sta
@pytest.mark.slow
def test_failed_rebuild_preserves_edits_inputs_and_previous_outputs(tmp_path):
    liberty = write_liberty(tmp_path)
    output = tmp_path / "out"
    report = spikegate.build_asic(
        make_tiny_network(), liberty, output, verify=False, max_sample_count=1
    )
    assert report["verification"].startswith("not verified")
    work_names = {path.name for path in (output / "work").iterdir()}
    assert work_names == set(flow.list_work_files(library.read_library(liberty)))
    original_files = {name: (output / name).read_bytes() for name in report["files"]}
    with pytest.raises(UserError, match=r"not 5000, .* Try no --clock"):
        spikegate.build_asic(make_tiny_network(), liberty, output, clock_mhz=5000, verify=False)
    assert {name: (output / name).read_bytes() for name in report["files"]} == original_files
    (scratch_directory,) = (output / "work").glob("unfinished-*")
    assert {path.name for path in scratch_directory.iterdir()} == {*work_names, MANIFEST}
    with pytest.raises(UserError, match=r"cells0\.lib: is an input"):
        spikegate.build_asic(make_tiny_network(), [output / "work/cells0.lib"], output)
    edited_config = original_files["librelane.json"].replace(
        b'"location": null', b'"location": [1, 2]'
    )
    (output / "librelane.json").write_bytes(edited_config)
    for _ in ("with the manifest", "without it"):
        with pytest.raises(UserError, match=r"^[^,]*librelane\.json: not written by"):
            spikegate.build_asic(make_tiny_network(), liberty, output)
        (output / MANIFEST).unlink(missing_ok=True)


def test_invalid_request_fails_before_creating_output(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="built-in weights"):
        spikegate.build_asic(make_tiny_network(), [], tmp_path / "out", plan="small")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UserError, match="apt install opensta"):
        spikegate.build_asic(make_tiny_network(), [], tmp_path / "out")
    assert not (tmp_path / "out").exists()
