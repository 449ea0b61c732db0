"""The A121 example, with a fake of acconeer-exptool."""

import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

SCRIPT = Path(__file__).parents[2] / "examples/a121_stream.py"
FAKE_MODULE = """
import json, sys
from enum import StrEnum
from types import SimpleNamespace
import numpy as np

IdleState = StrEnum("IdleState", {name: name for name in ("DEEP_SLEEP", "READY")})
Profile = SimpleNamespace(PROFILE_1="PROFILE_1")
PRF = SimpleNamespace(PRF_19_5_MHz="PRF_19_5_MHz")
SensorConfig = SessionConfig = dict
ClientError = ServerError = LookupError

class Client:
    frame_count = 0

    @classmethod
    def open(cls, serial_port, ip_address, mock):
        if not mock:
            raise ClientError("no module found")
        return cls()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print("closed")

    def setup_session(self, config):
        print(json.dumps(config))

    def start_session(self):
        assert not {"spikegate", "sensing"} & set(sys.modules)

    def stop_session(self):
        print("stopped")

    def get_next(self):
        values = np.arange(96).reshape(16, 6) + 96 * self.frame_count
        self.frame_count += 1
        flags = {"data_saturated": False, "calibration_needed": False}
        return SimpleNamespace(frame=values * (1 - 2j), frame_delayed=self.frame_count > 1, **flags)
"""


@pytest.fixture
def start_example(tmp_path):
    (package := tmp_path / "acconeer/exptool").mkdir(parents=True)
    (package / "a121.py").write_text(FAKE_MODULE)
    return lambda *arguments: subprocess.Popen(
        [sys.executable, SCRIPT, *arguments],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def test_sweeps_are_written_as_packets(start_example):
    process = start_example("--mock", "--frames", "3")
    output, messages = process.communicate(timeout=60)
    assert not process.returncode
    assert output == np.outer(np.arange(3 * 96), [1, -2]).astype("<i2").tobytes()
    assert messages.decode().splitlines()[1:] == [
        "warning: frame_delayed from frame 1",
        "stopped",
        "closed",
    ]


def test_session_stops_when_the_reader_exits(start_example):
    with start_example("--mock") as process:
        process.stdout.read(1)
        process.stdout.close()
        assert process.stderr.read().decode().endswith("stopped\nclosed\n")
    assert not process.returncode


def test_connection_error_is_one_line(start_example):
    assert start_example().communicate(timeout=60) == (b"", b"error: no module found\n")


def test_configuration_is_that_of_the_gesture_recordings(start_example, reference):
    _, messages = start_example("--mock", "--frames", "0").communicate(timeout=60)
    actual = json.loads(messages.splitlines()[0])["1"]
    with h5py.File(reference / "gestures/label_tap_in_idx_1.h5") as file:
        recorded = json.loads(file["session/session_config"][()])["groups"][0]["1"]
    assert actual.items() <= (recorded | recorded["subsweeps"][0]).items()
