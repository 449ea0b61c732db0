"""Run time of every command and of the Python API, on generated inputs of two sizes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from functools import partial

import nir
import numpy as np
import snntorch
import torch

import spikegate
from bench.timing import measure_seconds, print_table
from quant.analysis.synthetic_inputs import generate_synthetic_inputs
from quant.ir.network import Network
from sensing import fixed_point
from sensing.settings import DISC, DISC_PACKET_RATE
from sensing.simulator import channel
from spikegate.cli.console import show_progress
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError

_SEED = 2027
_SAMPLE_COUNTS = (200, 2000)
_RECORDING_SECONDS = (20, 200)
_STREAM_SECONDS = 120  # of the detector's input, at 1,000 packets per second
_STREAM_BIN_COUNTS = (6, 110)
_BLOCK_LENGTHS = (16, 1000, 16_000)
_NEURON_COUNTS = (32, 1024)
_NIR_OPTIONS = "--dt 1 --reset zero --steps 50"
_TRAINING_OPTIONS = "--validate 1 --test 2 --epochs 1"
# Command lines and their notes, in execution order: later commands read earlier outputs.
_COMMANDS = {
    "--help": "",
    "simulate few --subjects 3 --recordings 1": "12 recordings",
    "simulate many --subjects 3 --recordings 10": "120 recordings",
    f"train few {_TRAINING_OPTIONS} -o few.pt": "4 training samples",
    f"train many {_TRAINING_OPTIONS} -o many.pt": "40 training samples",
    "evaluate har few --groups 1,2,3": "12 recordings",
    "evaluate har many --groups 1,2,3": "120 recordings",
    f"sweep few {_TRAINING_OPTIONS} --seeds 1 --models scae,delta": "2 runs",
    "export gestures -o gestures.npz": "",
    "export har": "",
    **{
        f"export {count}.nir {_NIR_OPTIONS} -o {count}.npz": f"{count}-{count}-10"
        for count in _NEURON_COUNTS
    },
    "run samples1.npz": "",
    **{f"run samples{count}.npz": "" for count in _SAMPLE_COUNTS},
    **{
        f"run seconds{seconds}.npy{option}": ""
        for option in ("", " --front-end")
        for seconds in _RECORDING_SECONDS
    },
    **{
        f"run stream.npy --network gestures.npz{option}": f"events in {_STREAM_SECONDS} s"
        for option in ("", " --front-end")
    },
    "run samples1.npz --on rtl": "includes compilation",
    "run samples200.npz --on rtl --limit 1": "",
    "run samples200.npz --on rtl --limit 20": "",
    "build --board ulx3s --estimate": "",
    "build --ip --network 32.npz": "",
    "build --ip": "",
}
_ROUTING_COMMANDS = {"build --board ulx3s --network 32.npz": "", "build --board ulx3s": ""}
# A child process inherits its parent's peak RSS, so a small launcher starts each command.
_LAUNCHER_SCRIPT = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def benchmark_interfaces(*, route: bool) -> None:
    """Time each command once, starting with empty caches. `route` adds the FPGA builds."""
    with (
        tempfile.TemporaryDirectory(prefix="spikegate-") as work_directory,
        chdir(work_directory),
        _override_environment_variable("SPIKEGATE_CACHE", "cache"),
    ):
        _write_inputs()
        commands = _COMMANDS | (_ROUTING_COMMANDS if route else {})
        command_rows = []
        for command_line in show_progress(list(commands), "Timing"):
            seconds, peak_megabytes = _measure_command(command_line)
            command_rows.append(
                (command_line, commands[command_line], f"{seconds:.2f}", f"{peak_megabytes:,.0f}")
            )
        print_table("spikegate ...", ("", "", "seconds", "peak memory, MB"), command_rows)
        call_rows = [
            (name, f"{measure_seconds(call, 2) * 1e3:,.1f}") for name, call in _iter_api_calls()
        ]
        print_table("Python API, after imports and with warm caches", ("", "ms"), call_rows)
        benchmark_detection(spikegate.load("gestures.npz"))


def benchmark_detection(network: Network) -> None:
    """Print the multiple of real time at which the detector `network` runs, by CPU time."""
    rows = []
    for bin_count in _STREAM_BIN_COUNTS:
        settings = replace(network.about.require_preprocessing(), bins=bin_count)
        resized = replace(network, about=replace(network.about, preprocessing=settings))
        cir = _generate_stream(bin_count)
        calls: dict[str, Callable[[bool], object]] = {
            f"Detector.push, blocks of {length:,}": partial(_push_blocks, resized, cir, length)
            for length in _BLOCK_LENGTHS
        }
        calls["detect"] = partial(_list_events, resized, cir)
        for name, call in calls.items():
            durations = (
                measure_seconds(partial(call, front_end), 2, time.process_time)
                for front_end in (False, True)
            )
            speeds = (f"{_STREAM_SECONDS / seconds:,.0f}" for seconds in durations)
            rows.append((name, str(bin_count), *speeds))
    print_table("Event detection, times real time", ("", "bins", "host", "front end"), rows)


def _push_blocks(network: Network, cir: NumpyArray, block_length: int, front_end: bool) -> None:
    detector = spikegate.Detector(network, front_end=front_end)
    for start in range(0, len(cir), block_length):
        detector.push(cir[start : start + block_length])


def _list_events(network: Network, cir: NumpyArray, front_end: bool) -> list[spikegate.Event]:
    return list(spikegate.detect(network, cir, front_end=front_end))


def _generate_stream(bin_count: int) -> NumpyArray:
    """Return noise at the level of an A121, with a movement in every third second."""
    indices = np.arange(1000 * _STREAM_SECONDS)
    components = np.random.default_rng(_SEED).normal(0, 65, (len(indices), bin_count, 2))
    cir = components.view(complex)[..., 0]
    cir[:, 2] += 2000 * np.exp(0.5j * indices) * (indices % 3000 < 1000)
    return cir.round().astype(np.complex64)


@contextmanager
def _override_environment_variable(name: str, value: str) -> Iterator[None]:
    previous_value = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if previous_value is None:
            del os.environ[name]
        else:
            os.environ[name] = previous_value


def _write_inputs() -> None:
    network = spikegate.export()
    rng = np.random.default_rng(_SEED)
    codes = generate_synthetic_inputs(
        network.layout, network.sample_range, _SAMPLE_COUNTS[0], _SEED
    ).codes
    for count in (1, *_SAMPLE_COUNTS):
        np.savez(f"samples{count}.npz", x=np.resize(codes, (count, *codes.shape[1:])))
    packet_count = round(_RECORDING_SECONDS[0] * DISC_PACKET_RATE)
    cir = channel.RecordingSpec(_SEED, 1, "walking", 1, packet_count).simulate_cir()
    for seconds in _RECORDING_SECONDS:
        np.save(f"seconds{seconds}.npy", np.tile(cir, (seconds // _RECORDING_SECONDS[0], 1)))
    np.save("stream.npy", _generate_stream(_STREAM_BIN_COUNTS[0]))
    for size in _NEURON_COUNTS:
        nodes = []
        for neuron_count in (size, 10):
            nodes.append(nir.Linear(rng.normal(0.5 / size, size**-0.5, (neuron_count, size))))
            nodes.append(nir.IF(np.ones(neuron_count), np.ones(neuron_count)))
        nir.write(f"{size}.nir", nir.NIRGraph.from_list(*nodes))


def _measure_command(command_line: str) -> tuple[float, float]:
    """Return the wall time in seconds and the peak memory in MB of `spikegate command_line`."""
    launcher = [sys.executable, "-c", _LAUNCHER_SCRIPT]
    command = [*launcher, sys.executable, "-m", "spikegate", *command_line.split()]
    start_time = time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise UserError(f"spikegate {command_line}: {process.stderr}")
    return time.perf_counter() - start_time, int(process.stdout) * 1024 / 1e6


def _iter_api_calls() -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield each call's name and function. Call a function before requesting the next."""
    network = spikegate.load("build/network.npz")
    yield "load", lambda: spikegate.load("build/network.npz")
    yield "export(har)", spikegate.export
    for size in _NEURON_COUNTS:
        module = torch.nn.Sequential(
            torch.nn.Linear(size, size), snntorch.Leaky(0.9, init_hidden=True)
        )
        example = (torch.rand(50, 8, size) < 0.3).float()
        yield f"export_module, {size}-{size}", partial(spikegate.export_module, module, example)
    for path in ("samples200.npz", "seconds20.npy", "seconds200.npy"):
        yield f"read_samples({path})", partial(spikegate.read_samples, path, network)
    codes = spikegate.read_samples("samples200.npz", network).codes
    yield "run, 1 on golden", lambda: list(spikegate.run(network, codes[:1], "golden"))
    yield "run, 200 on golden", lambda: list(spikegate.run(network, codes[:200], "golden"))
    yield "run, 1 on rtl", lambda: list(spikegate.run(network, codes[:1], "rtl"))
    raw_packets = fixed_point.digitize_recording(np.load("seconds20.npy"), DISC)
    yield "run_raw, 20 s", lambda: list(spikegate.run_raw(network, [raw_packets]))
    with spikegate.virtual_board(network) as board:
        yield (
            "run, 1 on a virtual board",
            lambda: list(spikegate.run(network, codes[:1], "board", port=board.port)),
        )
