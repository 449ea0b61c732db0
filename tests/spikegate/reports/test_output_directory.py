"""Which files a build replaces, and what remains after a failure."""

import os
import signal
from pathlib import Path

import pytest

import spikegate
from boards import programmer
from quant.ir import serialization
from rtl.backends.fpga import flow
from rtl.backends.yosys import ASSERT_NO_MULTIPLIER_SCRIPT
from sim.scoreboard import MismatchError
from spikegate.reports.manifest import MANIFEST
from spikegate.reports.output_directory import lock_output_directory
from spikegate.support.errors import UserError
from tests.networks import make_random_case
from tests.spikegate.builds import (
    FPGA_ARGUMENTS,
    IP_ARGUMENTS,
    NETWORK_PATH,
    read_files,
    read_report,
)

FPGA_FILES = ["top.v", "top.bit", "report.json", "report.html", "work/top.v", "work/yosys.log"]
IP_SUFFIXES = (".v", ".md", "_tb.v", "_inputs.hex", "_results.hex", "_report.html")
IP_FILES = [f"spikegate_axis{suffix}" for suffix in IP_SUFFIXES]


@pytest.fixture(autouse=True)
def saved_network(command, fake_fpga_tools):
    serialization.save_network(make_random_case(3)[0], NETWORK_PATH)


@pytest.mark.parametrize(
    ("arguments", "names"), [(FPGA_ARGUMENTS, FPGA_FILES), (IP_ARGUMENTS, IP_FILES)]
)
def test_foreign_files_are_refused_by_name(arguments, names, command, fake_fpga_tools):
    Path("build/work").mkdir()
    for name in names:
        Path("build", name).write_text("user data")
    before = read_files()
    error = command(*arguments).error
    assert all(f"build/{name}" in error for name in names) and "\n" not in error
    assert read_files() == before and not fake_fpga_tools.route_count


@pytest.mark.parametrize("has_manifest", [True, False])
@pytest.mark.parametrize(
    ("arguments", "names"), [(FPGA_ARGUMENTS, FPGA_FILES[:5]), (IP_ARGUMENTS, IP_FILES)]
)
def test_edited_outputs_are_refused(arguments, names, has_manifest, command):
    assert not command(*arguments).error
    if not has_manifest:
        Path("build", MANIFEST).unlink()
    for path in (Path("build", name) for name in names):
        original = path.read_bytes()
        status = path.stat()
        path.write_bytes(original + b"// an edit\n")
        before = read_files()
        assert str(path) in command(*arguments, "--seed=2").error
        assert read_files() == before
        path.write_bytes(original)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("arguments", "names"), [(FPGA_ARGUMENTS, FPGA_FILES[:5]), (IP_ARGUMENTS, IP_FILES)]
)
def test_outputs_without_a_manifest_are_replaced_and_backed_up(arguments, names, command):
    assert not command(*arguments).error
    Path("build", MANIFEST).unlink()
    if arguments == FPGA_ARGUMENTS:
        Path("build/work/top.ys").write_text(f"read_verilog top.v\n{ASSERT_NO_MULTIPLIER_SCRIPT}")
    before = read_files()
    serialization.save_network(make_random_case(7)[0], NETWORK_PATH)
    assert not command(*arguments).error
    (backup,) = Path("build/work").glob("backup-*")
    for name in names:
        assert (backup / name).read_bytes() == before[Path("build", name)]
        assert Path("build", name).read_bytes() != before[Path("build", name)]


def test_symbolic_link_is_not_overwritten(command):
    assert not command(*FPGA_ARGUMENTS).error
    Path("build/top.bit").rename("release.bit")
    Path("build/top.bit").symlink_to("../release.bit")
    assert "build/top.bit: not written by" in command(*FPGA_ARGUMENTS, "--seed=2").error


def test_file_created_during_build_is_preserved(command, monkeypatch):
    def create_file(*_):
        Path("build/top.v").write_text("user data")
        return []

    monkeypatch.setattr(flow, "count_cells_by_stage", create_file)
    assert "build/top.v: not written by" in command(*FPGA_ARGUMENTS).error
    assert read_files().keys() == {NETWORK_PATH, Path("build/top.v")}


def test_another_board_removes_only_the_superseded_bitstream(command):
    assert not command(*IP_ARGUMENTS).error
    Path("build/netlist.v").write_text("user data")
    assert not command(*FPGA_ARGUMENTS).error
    assert not command("build", "--board=icebreaker", "--no-verify").error
    expected = {*IP_FILES, *read_report()["files"], "netlist.v", "network.npz", "work", MANIFEST}
    assert {path.name for path in Path("build").iterdir()} == expected
    assert "top.bin" in expected and "top.bit" not in expected


@pytest.mark.parametrize(
    "cause",
    [
        "timing",
        *(
            pytest.param(cause, marks=pytest.mark.slow)
            for cause in ("mismatch", "interrupt", "full disk")
        ),
    ],
)
def test_failure_preserves_previous_build_and_logs(cause, command, fake_fpga_tools, monkeypatch):
    def raise_error(*_):
        errors = {"mismatch": MismatchError("differs"), "interrupt": KeyboardInterrupt()}
        raise errors.get(cause, OSError("No space left"))

    assert not command(*FPGA_ARGUMENTS).error
    before = read_files()
    programmed = []
    with monkeypatch.context() as patch:
        patch.setattr(programmer, "check_board_attached", lambda *_, **__: None)
        patch.setattr(programmer, "program_board", lambda *_, **__: programmed.append(True))
        patch.setattr(
            "sim.verification.verify_core", raise_error if cause == "mismatch" else lambda *_: 1
        )
        if cause == "timing":
            patch.setattr(fake_fpga_tools, "fmax_mhz", 20.0)
        elif cause != "mismatch":
            patch.setattr(
                "rtl.backends.fpga.flow.pack_bitstream"
                if cause == "interrupt"
                else "shutil.copyfile",
                raise_error,
            )
        assert command("build", "--board=ulx3s", "--program").error
    assert read_files() == before and not programmed
    (log,) = Path("build/work").glob("unfinished-*/yosys.log")
    assert log.read_text() == "synthesis after 1 routes"
    assert not command(*FPGA_ARGUMENTS, "--seed=2").error and not log.parent.exists()


@pytest.mark.slow
def test_interrupt_is_deferred_until_all_files_are_renamed(command, monkeypatch):
    assert not command(*FPGA_ARGUMENTS).error
    rename = Path.replace

    def rename_and_interrupt(path, target):
        rename(path, target)
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Path, "replace", rename_and_interrupt)
    assert command(*FPGA_ARGUMENTS, "--seed=2").error == 130
    assert read_report()["seed"] == 2 and Path("build/top.bit").read_text() == "bitstream 2"


def test_two_builds_cannot_share_a_directory():
    with lock_output_directory(Path("build"), []), pytest.raises(UserError, match="another build"):
        spikegate.write_ip(make_random_case(3)[0], "build")
