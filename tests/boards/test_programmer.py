"""The programmer against a mock openFPGALoader, whose messages and exit codes are those of 0.10."""

import json
import sys

import pytest

from boards import programmer
from boards.bootloader import find_overwrite_risk
from boards.catalog import get_board
from rtl.backends.yosys import run_tool
from spikegate.support.errors import UserError

MOCK_SCRIPT = """
import json, pathlib, sys
directory, arguments = pathlib.Path(__file__).parent, sys.argv[1:]
state = json.loads((directory / "state.json").read_text())
with open(directory / "calls", "a") as calls:
    print(*arguments, file=calls)
if "ecpix5_r03" in arguments:
    sys.exit("Error: cannot find board 'ecpix5_r03'")
cable = arguments[arguments.index("--cable") + 1] if "--cable" in arguments else None
if error := state["usb_error"] or (cable != state["cable"] and "-3 (device not found)"):
    print("unable to open ftdi device:", error, file=sys.stderr)
    sys.exit("JTAG init failed with: unable to open ftdi device")
print("Jtag frequency : requested 6.00MHz   -> real 6.00MHz")
if "--detect" in arguments:
    print(f"index 0:\\n\\tidcode {state['idcode']}\\n\\tmanufacturer lattice")
elif "--dump-flash" in arguments:
    if state["flash"] is None:
        print("Read ID failed")
    else:
        size = int(arguments[arguments.index("--file-size") + 1])
        pathlib.Path(arguments[-1]).write_bytes(bytes.fromhex(state["flash"]).ljust(size, b"\\xff"))
        print("Refresh:", "DONE" if state["flash"] else "FAIL")
else:
    print(f"Open file {arguments[-1]} DONE\\n" + state["write_output"])
    sys.exit(state["exit_code"])
"""
PROGRESS = "\rWriting: [=====     ] 50.00%\rWriting: [==========] 100.00%\nDone\n"
VERIFYING = "Verifying write (May take time)\n\rRead flash : [          ] 0.00%\n"
PROTECTED = "Error: block protection is set\n       can't unlock without --unprotect-flash\n"
APPLICATION = "ffffbdb3 ffffffff 3b000000 e2000000 41111043 22000000 40000000"
BOOTLOADER = "ff" * 256 + "ff00 ffffffbdb3 ffffffff 79590000 3b000000 22000000 40100038"


@pytest.fixture
def install_loader(tmp_path, monkeypatch):
    """Return a function that puts the mock on PATH and returns the path of its call log."""

    def install(**overrides):
        state = {"idcode": "0x1111043", "cable": None, "usb_error": None, "flash": APPLICATION}
        state |= {"write_output": PROGRESS + "Wait for CDONE DONE", "exit_code": 0}
        (tmp_path / "state.json").write_text(json.dumps(state | overrides))
        script = tmp_path / "openFPGALoader"
        script.write_text(f"#!{sys.executable} -IS\n{MOCK_SCRIPT}")
        script.chmod(0o755)
        return tmp_path / "calls"

    monkeypatch.setenv("PATH", str(tmp_path))
    return install


@pytest.mark.parametrize(
    ("name", "state", "flash", "expected_options"),
    [
        ("ulx3s-25f", {"flash": BOOTLOADER}, False, "ulx3s --write-sram"),
        ("ulx3s-25f", {"flash": APPLICATION}, True, "ulx3s --write-flash --verify"),
        ("ulx3s-25f", {"flash": ""}, True, "ulx3s --write-flash --verify"),
        ("icebreaker", {}, True, "ice40_generic --write-flash --verify"),
        ("ecpix5-85f", {"idcode": "0x1113043"}, False, "ecpix5 --write-sram"),
        *(
            (
                name,
                {"idcode": "0x81113043", "cable": "ft4232"},
                False,
                "ecpix5 --cable ft4232 --write-sram",
            )
            for name in ("ecpix5-85f", "ecpix5-85f-r03")
        ),
    ],
)
def test_program_succeeds(name, state, flash, expected_options, install_loader, tmp_path):
    calls = install_loader(**state)
    bitstream = tmp_path / "error" / "top.bit"
    programmer.program_board(get_board(name), bitstream, flash=flash)
    assert calls.read_text().splitlines()[-1] == f"--board {expected_options} {bitstream}"


@pytest.mark.parametrize(
    ("name", "exit_code", "output", "cause"),
    [
        ("icebreaker", 0, PROGRESS + "Wait for CDONE FAIL", "Wait for CDONE FAIL"),
        ("icebreaker", 0, "Wait for CDONE \n\x1b[31mFAIL\x1b[0m", "Wait for CDONE FAIL"),
        ("icebreaker", 0, "Parse file FAIL", "Parse file FAIL"),
        ("icebreaker", 0, "flash overflow\nWait for CDONE DONE", "flash overflow"),
        ("icebreaker", 0, "\rErasing: [=  ] 9.00%\nFail\nWait for CDONE DONE", "Erasing: Fail"),
        (
            "icebreaker",
            0,
            PROGRESS + VERIFYING + "Fail\nVerification failed at 4096\nWait for CDONE DONE",
            "Verification failed at 4096",
        ),
        (
            "icebreaker",
            0,
            PROTECTED + VERIFYING + "Fail\nVerification failed at 0\nWait for CDONE DONE",
            "block protection is set.*--board ice40_generic --unprotect-flash",
        ),
        (
            "ulx3s-25f",
            1,
            PROTECTED + "Refresh: DONE\nError: Failed to program FPGA: std::exception",
            "block protection is set",
        ),
        ("ulx3s-25f", 1, "an unforeseen message", "an unforeseen message"),
    ],
)
def test_failed_write_names_its_cause(name, exit_code, output, cause, install_loader, tmp_path):
    install_loader(write_output=output, exit_code=exit_code)
    with pytest.raises(UserError, match=cause) as error:
        programmer.program_board(get_board(name), tmp_path / "top.bin", flash=True)
    assert len(str(error.value).splitlines()) == 1


@pytest.mark.parametrize(
    ("name", "state", "cause"),
    [
        ("ulx3s", {"usb_error": "-4 (usb_open() failed)"}, r"usb_open\(\) failed.*udev"),
        ("ecpix5-85f", {"usb_error": "-4 (usb_open() failed)"}, "udev"),
        ("icebreaker", {"usb_error": "-3 (device not found)"}, "device not found.*USB cable"),
        ("ecpix5-85f-r03", {}, "device not found"),
        ("ecpix5-85f", {"cable": "ft4232"}, "wrong FPGA size"),
        ("ulx3s", {}, "wrong FPGA size.*--board=ulx3s-12f or --board=ulx3s-25f$"),
        ("ulx3s-12f", {"idcode": "0x41111043"}, "; use --board=ulx3s-25f$"),
        ("ulx3s-25f", {"flash": BOOTLOADER}, "holds a bootloader.*--overwrite-bootloader"),
        ("ulx3s-25f", {"flash": "00" * 64}, "unrecognised data.*--overwrite-bootloader"),
        ("ulx3s-25f", {"flash": None}, "Read ID failed.*--overwrite-bootloader"),
    ],
)
def test_failed_check_prevents_the_write(name, state, cause, install_loader, tmp_path):
    calls = install_loader(**state)
    with pytest.raises(UserError, match=cause):
        programmer.check_board_attached(get_board(name), flash=True)
    with pytest.raises(UserError, match=cause):
        programmer.program_board(get_board(name), tmp_path / "top.bit", flash=True)
    assert "--write" not in calls.read_text()


def test_overwrite_bootloader_lifts_the_protection(install_loader, tmp_path):
    calls = install_loader(flash=BOOTLOADER)
    programmer.program_board(
        get_board("ulx3s-25f"), tmp_path / "top.bit", flash=True, overwrite_bootloader=True
    )
    assert "--write-flash --verify --unprotect-flash" in calls.read_text()


def test_missing_loader_and_icebreaker_sram_are_refused(install_loader):
    with pytest.raises(UserError, match="openFPGALoader is not on PATH"):
        programmer.check_board_attached(get_board("ulx3s"), flash=False)
    with pytest.raises(UserError, match="use --flash"):
        programmer.check_board_attached(get_board("icebreaker"), flash=False)


@pytest.mark.parametrize("boot_options", [(), ("--bootaddr", "0x200000")])
@pytest.mark.parametrize("options", [("--compress",), ("--spimode", "qspi", "--freq", "38.8")])
def test_bootloader_detection_on_ecppack_output(options, boot_options, tmp_path):
    (tmp_path / "top.config").write_text(".device LFE5U-25F\n.comment Part: LFE5U-25F-6CABGA381\n")
    run_tool(
        tmp_path, "ecppack", *options, *boot_options, "--input", "top.config", "--bit", "top.bit"
    )
    bitstream = (tmp_path / "top.bit").read_bytes()
    # openFPGALoader writes a .bit file without its comment, and a raw image unchanged.
    for header in (bitstream, bitstream[bitstream.index(b"\xff\xff\xbd\xb3") :]):
        risk = find_overwrite_risk(header[:4096])
        assert "holds a bootloader" in risk if boot_options else risk is None
