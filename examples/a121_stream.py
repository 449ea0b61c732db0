"""Stream an Acconeer A121's sweeps to standard output, as the packets that `sim.run -` reads.

    python -m venv a121 && a121/bin/pip install acconeer-exptool
    python -m quant.export gestures
    a121/bin/python examples/a121_stream.py | python -m sim.run -

acconeer-exptool requires rich 12, which conflicts with spikegate's requirement. This script
therefore runs in its own environment, and imports nothing from spikegate.
"""

import argparse
import os
import sys
from contextlib import redirect_stdout
from itertools import count
from typing import BinaryIO

import numpy as np
from acconeer.exptool import a121

_WARNING_FLAGS = ("frame_delayed", "data_saturated", "calibration_needed")


def make_sensor_config() -> a121.SensorConfig:
    """Return the configuration of the recordings that `gestures` was trained on."""
    return a121.SensorConfig(
        sweep_rate=1000.0,
        sweeps_per_frame=16,
        inter_frame_idle_state=a121.IdleState.DEEP_SLEEP,
        inter_sweep_idle_state=a121.IdleState.READY,
        start_point=20,
        num_points=6,
        step_length=12,
        profile=a121.Profile.PROFILE_1,
        hwaas=4,
        receiver_gain=15,
        phase_enhancement=False,
        prf=a121.PRF.PRF_19_5_MHz,
    )


def write_frames(client: a121.Client, output: BinaryIO, frame_count: int | None) -> None:
    """Write each frame as it arrives. A sweep is one packet, and the gain of `gestures` is 1."""
    previous_flags: list[str] = []
    for index in count() if frame_count is None else range(frame_count):
        result = client.get_next()
        flags = [name for name in _WARNING_FLAGS if getattr(result, name)]
        if flags and flags != previous_flags:
            print(f"warning: {', '.join(flags)} from frame {index}", file=sys.stderr)
        previous_flags = flags
        frame = result.frame  # complex (sweeps, points), with integer components
        output.write(np.stack([frame.real, frame.imag], axis=-1).astype("<i2").tobytes())
        output.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    connection = parser.add_mutually_exclusive_group()
    connection.add_argument("--serial-port", help="By default, the client detects the module.")
    connection.add_argument("--ip-address", help="Of a host that runs the exploration server.")
    connection.add_argument("--mock", action="store_const", const=True, help="Simulate a sensor.")
    parser.add_argument("--sensor", type=int, default=1, help="The sensor ID; 1 by default.")
    parser.add_argument("--frames", type=int, help="Stop after this many frames of 16 sweeps.")
    options = parser.parse_args()
    if sys.stdout.isatty():
        parser.error("standard output is a terminal; pipe it to `python -m sim.run -`")
    output = sys.stdout.buffer
    try:
        with (
            redirect_stdout(sys.stderr),  # the client's messages would corrupt the packets
            a121.Client.open(
                serial_port=options.serial_port, ip_address=options.ip_address, mock=options.mock
            ) as client,
        ):
            client.setup_session(a121.SessionConfig({options.sensor: make_sensor_config()}))
            client.start_session()
            try:
                write_frames(client, output, options.frames)
            finally:
                client.stop_session()
    except BrokenPipeError, KeyboardInterrupt:  # the reader has exited, or Ctrl-C
        os.dup2(os.open(os.devnull, os.O_WRONLY), output.fileno())  # Python flushes it on exit
    except (a121.ClientError, a121.ServerError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
