"""The output files of `write_ip`: the AXI4-Stream core, its test bench and its data sheet."""

import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

import spikegate
from quant.ir import serialization
from sim.verilator import toolchain
from sim.verilator.simulator import compile_verilog
from spikegate.support.errors import UserError
from tests.networks import make_random_case, make_sensing_network


@pytest.fixture(scope="module")
def ip_directory(tmp_path_factory):
    ip_directory = tmp_path_factory.mktemp("ip")
    network = make_sensing_network()
    labels = ("a\n# b", "*/ module", "ü")
    spikegate.write_ip(
        replace(network, about=replace(network.about, labels=labels)), ip_directory, name="one"
    )
    spikegate.write_ip(make_random_case(3)[0], ip_directory, name="two")
    serialization.save_network(network, ip_directory / "network.npz")
    return ip_directory


@pytest.mark.slow
def test_axi_bench(ip_directory):
    compile_verilog((ip_directory / "one_axis.v").read_text(), "one_axis").run(
        "sim.tests.link.axi_bench", ip_directory
    )


@pytest.mark.slow
def test_two_cores_pass_lint_together(ip_directory):
    command = ["verilator", "--lint-only", "-Wno-MULTITOP", "one_axis.v", "two_axis.v"]
    environment = os.environ | {"PATH": toolchain.require_verilator().path}
    process = subprocess.run(
        command, cwd=ip_directory, env=environment, capture_output=True, text=True
    )
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("iverilog"), reason="Icarus Verilog is not on PATH")
@pytest.mark.parametrize("name", ["one_axis", "two_axis"])
def test_testbench_passes_without_x_and_detects_a_flipped_bit(name, ip_directory, tmp_path):
    shutil.copytree(ip_directory, tmp_path, dirs_exist_ok=True)
    command = (tmp_path / f"{name}.md").read_text().splitlines()[-1]

    def run_testbench():
        process = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
        return process.returncode, process.stdout

    assert run_testbench() == (0, "PASS\n")
    results_path = tmp_path / f"{name}_results.hex"
    first, second = results_path.read_text().split()
    results_path.write_text(f"{first}\n{int(second, 16) ^ 1 << 32:x}\n")
    exit_code, output = run_testbench()
    assert exit_code and "FAIL: result 1" in output


def test_data_sheet_names_the_verilog_modules(ip_directory):
    modules = re.findall(r"^module \\?([\w.$]+)", (ip_directory / "one_axis.v").read_text(), re.M)
    data_sheet = (ip_directory / "one_axis.md").read_text()
    pattern = r"top module is `(\w+)`, which instantiates `(\w+)`"
    documented = re.search(pattern, data_sheet).groups()
    assert documented == ("one_axis", "one_core") and set(documented) <= set(modules)
    assert {module.partition(".")[0] for module in modules} == set(documented)


def test_labels_are_escaped(ip_directory):
    assert 'class 0, "a\\n# b"' in (ip_directory / "one_axis.md").read_text()


@pytest.mark.parametrize("name", ["", "1st", "../up", "a b"])
def test_name_must_be_a_verilog_identifier(name, tmp_path):
    with pytest.raises(UserError, match="a name is a letter"):
        spikegate.write_ip(make_sensing_network(), tmp_path, name=name)
