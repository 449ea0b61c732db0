"""The simulator's runner and the scoreboard must report every failure."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import spikegate
from quant import golden
from quant.ir import serialization
from quant.ir.layers import Dense
from rtl.core import generate_core
from rtl.layers.readout import ReadoutUnit
from rtl.planning.selection import select_plan
from sim.cosim import CoSimulation
from sim.scoreboard import MismatchError
from sim.verilator.simulator import SimulationError, compile_verilog
from tests.networks import chain_dense_layers, make_layer, make_random_case

WIRE_VERILOG = "module wire_only(input a, output b); assign b = a; endmodule"


@pytest.mark.parametrize(
    ("bench", "message"),
    [
        ("", "no cocotb test ran"),
        ("import missing_module", "no cocotb test ran"),
        ("@cocotb.test(skip=True)\nasync def idle(dut): pass", "no cocotb test ran"),
        ("@cocotb.test()\nasync def fail(dut): assert False", "1 of 1 cocotb tests failed"),
    ],
)
def test_bench_without_a_passing_test_fails(bench, message, tmp_path, monkeypatch):
    (tmp_path / "example_bench.py").write_text("import cocotb\n" + bench)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SimulationError, match=message):
        compile_verilog(WIRE_VERILOG, "wire_only").run("example_bench", tmp_path)


def test_executables_are_cached_by_verilog_text():
    first = compile_verilog(WIRE_VERILOG, "wire_only")
    build_time = (first.directory / first.top).stat().st_mtime_ns
    assert compile_verilog(WIRE_VERILOG, "wire_only") == first
    assert (first.directory / first.top).stat().st_mtime_ns == build_time
    assert compile_verilog(WIRE_VERILOG.replace("= a", "= !a"), "wire_only") != first


@pytest.mark.slow
def test_run_command_prints_only_json(tmp_path):
    network, codes = make_random_case(0, sample_count=5)
    serialization.save_network(network, tmp_path / "network.npz")
    np.savez(tmp_path / "x.npz", x=codes)
    arguments = [tmp_path / "x.npz", "--network", tmp_path / "network.npz", "--on", "rtl", "--json"]
    process = subprocess.run(
        [sys.executable, "-m", "sim.run", *arguments, "--waves", tmp_path / "my waves.fst"],
        capture_output=True,
        check=True,
        cwd=Path(__file__).parents[3],
    )
    records = [json.loads(line) for line in process.stdout.splitlines()]
    assert [record["counts"] for record in records] == golden.run(network, codes).counts.tolist()
    assert b"Verilat" in (tmp_path / "my waves.fst").read_bytes()[:200]
    assert all(record["cycles"] > 0 for record in records)


def test_corrupt_readout_is_reported_and_not_replaced_by_golden_result(monkeypatch):
    """Only the output word is wrong: every spike and membrane equals the golden model's."""
    network = chain_dense_layers(make_layer(Dense, "d", [[4, 0], [0, 4]], threshold=3))
    codes = np.array([[[1, 0]], [[0, 1]]])
    elaborate = ReadoutUnit.elaborate

    def elaborate_with_stuck_winner(self, platform):
        module = elaborate(self, platform)
        module.d.sync += self.o.payload.winner.eq(0)
        return module

    monkeypatch.setattr(ReadoutUnit, "elaborate", elaborate_with_stuck_winner)
    simulation = CoSimulation(network, generate_core(network, select_plan(network)))
    with pytest.raises(MismatchError, match="the readout differs first at sample 1") as raised:
        simulation.run(codes)
    assert raised.value.sample_index == 1
    monkeypatch.setattr("sim.cosim.compare_readouts", lambda *_: None)
    assert [result.winner for result in golden.classify_samples(network, codes)] == [0, 1]
    assert [sample.result.winner for sample in simulation.run(codes).sample_results] == [0, 0]


@pytest.mark.slow
def test_waveform_contains_the_mismatching_sample(tmp_path, monkeypatch):
    network = chain_dense_layers(make_layer(Dense, "d", [[1, 2, 4, 8]], threshold=3))
    codes = np.zeros((5, 1, 4), int)
    codes[:, 0, 0] = 1
    codes[3, 0, 3] = 1

    def read_input_words():
        text = (tmp_path / "w.vcd").read_text()
        identifier = re.search(r"\$var wire 8 (\S+) input_word ", text)[1]
        return [
            int(bits, 2) for bits in re.findall(rf"^b(\d+) {re.escape(identifier)}$", text, re.M)
        ][1:]

    assert len(list(spikegate.run(network, codes, "rtl", waves=tmp_path / "w.vcd"))) == 5
    assert read_input_words() == [1]
    faulty_network = chain_dense_layers(
        replace(network.layers[0], weights=np.array([[1, 2, 4, 9]]))
    )
    monkeypatch.setattr(
        "rtl.core.generate_core",
        lambda *_: generate_core(faulty_network, select_plan(faulty_network)),
    )
    with pytest.raises(MismatchError, match="d differs first at sample 3, step 0, set 0, neuron 0"):
        list(spikegate.run(network, codes, "rtl", waves=tmp_path / "w.vcd"))
    assert read_input_words() == [1, 9]
