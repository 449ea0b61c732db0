"""The link without its UART: fault injection, raw packets, SPI and the virtual board."""

import json
import subprocess
import sys

import numpy as np
import pytest

import spikegate
from boards.protocol import InputSource
from quant import golden
from quant.ir import serialization
from quant.ir.front_end import get_front_end_config
from quant.ir.layers import Readout
from rtl.core import generate_core
from rtl.planning.selection import select_plan
from sim.tests.detectors import make_sensing_detector
from sim.verification import generate_test_packets, generate_test_samples
from sim.virtual_board.server import compile_link
from tests.detectors import DetectorShape
from tests.networks import make_sensing_network


def run_bench(module_name, network, source, directory):
    serialization.save_network(network, directory / "network.npz")
    core = generate_core(network, select_plan(network, source=source))
    environment = {"COCOTB_TEST_FILTER": rf"\.test_{source.name.lower()}_"}
    compile_link(network, core, 63).run(f"sim.tests.link.{module_name}", directory, environment)


@pytest.mark.slow
@pytest.mark.parametrize("source", InputSource, ids=lambda source: source.name)
def test_link_bench(source, tmp_path):
    run_bench("link_bench", make_sensing_network(gate_peak=2000), source, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "readout"),
    [(InputSource.UART, Readout.MEMBRANE), (InputSource.SPI, Readout.SPIKE_COUNT)],
    ids=["UART", "SPI"],
)
def test_detector_bench(source, readout, tmp_path):
    network = make_sensing_detector(DetectorShape(), readout=readout)
    run_bench("detector_bench", network, source, tmp_path)


def test_virtual_board_serves_consecutive_hosts():
    network = make_sensing_network()
    codes = generate_test_samples(network)
    expected = golden.classify_samples(network, codes)
    with spikegate.virtual_board(network, preset="small") as virtual_board:
        for _ in range(2):
            with spikegate.open_board(virtual_board.port, network) as board:
                assert [reply.result for reply in board.classify(codes)] == expected


@pytest.mark.slow
def test_run_command_agrees_on_model_rtl_and_virtual_board(tmp_path):
    # The packets cover all amplitudes, which the scale check would otherwise reject.
    network = make_sensing_network(gate_peak=2000, noise_floor=1e-3, clamped_fraction=1.0)
    serialization.save_network(network, tmp_path / "network.npz")
    packets = generate_test_packets(get_front_end_config(network), 8)
    np.save(tmp_path / "recording.npy", packets[..., 0] + 1j * packets[..., 1])
    options = ["--network", tmp_path / "network.npz", "--front-end"]

    def run_command(*target_options):
        command = [sys.executable, "-m", "sim.run", tmp_path / "recording.npy", *options]
        output = subprocess.check_output([*command, *target_options, "--json"], text=True)
        records = map(json.loads, output.splitlines())
        return [(record["class"], record["label"], record["counts"]) for record in records]

    expected = run_command()
    assert len(expected) == 8
    assert {label == "no activity" for _, label, _ in expected} == {True, False}
    assert run_command("--on", "rtl") == expected
    server_command = [sys.executable, "-m", "sim.board", *options]
    with subprocess.Popen(server_command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            assert run_command("--on", "board", "--port", url) == expected
        finally:
            server.terminate()
