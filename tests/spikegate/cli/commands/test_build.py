"""`spikegate build`: verification, programming, estimates and invalid options."""

import re
from pathlib import Path

import numpy as np
import pytest

from boards import programmer
from quant.ir import serialization
from quant.ir.layers import Dense
from rtl.backends.fpga import flow
from spikegate.support.errors import UserError
from tests.networks import chain_dense_layers, make_layer, make_random_case, make_sensing_network
from tests.spikegate.builds import FPGA_ARGUMENTS, NETWORK_PATH, read_files, read_report


@pytest.fixture(autouse=True)
def saved_network(command, fake_fpga_tools):
    serialization.save_network(make_random_case(3)[0], NETWORK_PATH)


@pytest.mark.slow
def test_only_a_verified_bitstream_is_reused_as_verified(command, fake_fpga_tools):
    assert "not verified" in command(*FPGA_ARGUMENTS).out
    assert "not verified" in Path("build/report.html").read_text()
    assert "up to date" not in command("build", "--board=ulx3s").err
    assert read_report()["verification"].startswith("equal to the golden model")
    assert "up to date" in command("build", "--board=ulx3s").err
    assert fake_fpga_tools.route_count == 2
    Path("build/top.bit").unlink()
    assert "up to date" not in command("build", "--board=ulx3s").err


@pytest.mark.parametrize("target", ["--board=ulx3s", "--ip"])
def test_missing_simulator_is_an_error_unless_verification_is_skipped(target, command, monkeypatch):
    def raise_install_error():
        raise UserError("Verilator could not be installed")

    monkeypatch.setattr("sim.verilator.toolchain.require_verilator", raise_install_error)
    assert "could not be installed" in command("build", target).error
    assert read_files().keys() == {NETWORK_PATH}
    assert "not verified" in command("build", target, "--no-verify").out


def test_overwrite_bootloader_reaches_the_programmer(command, monkeypatch):
    calls = []
    for name in ("check_board_attached", "program_board"):
        monkeypatch.setattr(programmer, name, lambda *_, **options: calls.append(options))
    assert "requires --flash" in command(*FPGA_ARGUMENTS, "--overwrite-bootloader").error
    assert not command(*FPGA_ARGUMENTS, "--flash", "--overwrite-bootloader").error
    assert calls == [{"flash": True, "overwrite_bootloader": True}] * 2


@pytest.mark.slow
def test_underestimated_default_plan_is_replaced(command, monkeypatch):
    def fail_first_design(design, board, *arguments):
        designs.append(design)
        if design == designs[0]:
            raise flow.CapacityError(board, "lut4", int(1.1 * board.lut4), board.lut4)
        return route_design(design, board, *arguments)

    weights = np.random.default_rng(0).integers(-9, 9, (32, 64))
    serialization.save_network(
        chain_dense_layers(make_layer(Dense, "d", weights, step_count=20)), NETWORK_PATH
    )
    designs = []
    route_design = flow.route_design
    monkeypatch.setattr(flow, "route_design", fail_first_design)
    arguments = ("build", "--board=ulx3s-45f", "--no-verify")
    error = command(*arguments, "--preset=balanced").error
    assert "Try --board ulx3s-85f" in error and "25f" not in error
    assert "Trying a smaller plan" in command(*arguments).err
    assert read_report()["plan"]["lanes"][0]["sums"] < 32
    assert "up to date" in command(*arguments).err


@pytest.mark.parametrize("options", [("--clock=125",), ("--latency=1ms",)])
@pytest.mark.slow
def test_suggested_options_build_after_timing_failure(options, command, fake_fpga_tools):
    fake_fpga_tools.fmax_mhz = 90.0
    advice = re.fullmatch(r".*Try (--clock 87\.5.*)", command(*FPGA_ARGUMENTS, *options).error)[1]
    assert not command(*FPGA_ARGUMENTS, *advice.split()).error


@pytest.mark.parametrize("options", [(), ("--preset", "small"), ("--latency", "1ms")])
def test_estimate_builds_nothing(options, command):
    serialization.save_network(make_random_case(0)[0], NETWORK_PATH)
    completed = command("build", "--board=icebreaker", "--estimate", *options)
    assert not completed.error and "total" in completed.out and "assumed: 18.0%" in completed.out
    assert [*Path("build").iterdir()] == [NETWORK_PATH]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--board=ulx3s --clock=5000", "the PLL makes 10 to 400 MHz"),
        ("--board=ulx3s --clock=120", "cannot make 120 MHz"),
        ("--board=ulx3s --clock=25", "the UART cannot"),
        ("--board=ulx3s --clock=nan", "must be a positive number"),
        ("--board=ulx3s --latency=0ms", "must be a positive number"),
        ("--board=ecpix5-85f --spi", "no pins assigned to SPI"),
        ("--board=ulx3s --front-end --preset=fast", "front end cannot be combined"),
        ("--ip --clock=inf", "must be a positive number"),
        ("--ip --preset=small", "built-in weights"),
        ("--ip --front-end", "no front end"),
        ("--ip --name=1st", "a name is a letter"),
    ],
)
def test_estimate_refuses_what_a_build_refuses(options, message, command):
    serialization.save_network(make_sensing_network(), NETWORK_PATH)
    estimated = command("build", "--estimate", *options.split())
    assert message in estimated.error and not estimated.out
    assert command("build", *options.split()).error == estimated.error


def test_estimate_refuses_more_classes_than_the_link_supports(command):
    serialization.save_network(
        chain_dense_layers(make_layer(Dense, "d", np.ones((257, 2)))), NETWORK_PATH
    )
    error = command("build", "--estimate", "--board=ulx3s").error
    assert error.endswith("256 classes, not 257. Try --ip in place of --board")
    assert not command("build", "--estimate", "--ip").error
