"""Comparison with Spiker+, on the layers that it supports. Requires the `peers` extra and GHDL."""

import re
import shutil
import subprocess
from contextlib import chdir
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from bench.presets import measure_plan
from bench.timing import print_table
from boards import catalog
from quant.ir.input import InputLayout
from quant.ir.layers import Dense
from quant.ir.network import Network, NetworkMetadata
from rtl.planning.rates import get_spike_rates
from rtl.planning.selection import select_plan
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError

_LAYER_SIZES = (155, 64, 128)
_CLASS_COUNT = 4
_STEP_COUNT = 200
_INPUT_SPIKE_RATE = 0.17
_FRACTION_BITS = 7
# Spiker+ supports only leaks of the form 1 - 2**-n.
_LEAK = 7
_LEAK_SHIFT = 3
# Spiker+'s VHDL routed for an 85F, through GHDL and Yosys. This benchmark does not route it.
_SPIKER_FMAX_MHZ = 48
_SPIKER_LUT4 = 26_150
_TARGET_LATENCY_FRACTION = 0.2  # the planner's target, relative to Spiker+'s latency


def benchmark_spiker(output_directory: Path) -> None:
    """Run the same weights and input vectors on both designs.

    A board reports a class, so spikegate's design also has an output layer and its link.
    """
    rng = np.random.default_rng(0)
    network = _make_random_network(rng)
    codes = (rng.random((1, *network.layout.shape)) < _INPUT_SPIKE_RATE).astype(np.uint8)

    spiker_cycles = _measure_spiker_cycles(network, codes[0], output_directory / "peer")
    spiker_us = spiker_cycles / _SPIKER_FMAX_MHZ
    board = catalog.get_board("ulx3s")
    rates = get_spike_rates(network, codes)
    target_seconds = _TARGET_LATENCY_FRACTION * spiker_us * _STEP_COUNT / 1e6
    plan = select_plan(network, board=board, latency=target_seconds, rates=rates)
    result = measure_plan(network, plan, board, codes, output_directory / "spikegate")
    assert result.latency_ms and result.lut4 and result.clock_mhz
    spikegate_us = result.latency_ms * 1e3 / _STEP_COUNT
    spikegate_cycles = spikegate_us * result.clock_mhz
    speedup = spiker_us / spikegate_us
    area_ratio = _SPIKER_LUT4 / result.lut4
    rows = [
        ("cycles per vector", f"{spiker_cycles:.1f}", f"{spikegate_cycles:.1f}", ""),
        ("clock, MHz", f"{_SPIKER_FMAX_MHZ} (routed separately)", f"{result.clock_mhz:g}", ""),
        ("latency per vector, us", f"{spiker_us:.2f}", f"{spikegate_us:.2f}", f"{speedup:.1f}"),
        ("LUT4", f"{_SPIKER_LUT4} (routed separately)", f"{result.lut4}", f"{area_ratio:.1f}"),
    ]
    layer_rates = ", ".join(f"{rate:.0%}" for rate in rates.bit_rates)
    title = f"155-64-128; the layers' input spike rates are {layer_rates}"
    print_table(title, ("", "Spiker+", "spikegate", "ratio"), rows)


def _make_random_network(rng: np.random.Generator) -> Network:
    layers = []
    for index, (input_count, neuron_count) in enumerate(pairwise((*_LAYER_SIZES, _CLASS_COUNT))):
        weights = rng.normal(0, 24, (neuron_count, input_count)).round().clip(-128, 127)
        layers.append(
            Dense(
                name=f"dense{index}",
                weights=weights.astype(np.int64),
                bias=np.zeros(neuron_count, np.int64),
                threshold=np.full(neuron_count, 2**_FRACTION_BITS),
                leak=np.full(neuron_count, _LEAK),
                leak_shift=_LEAK_SHIFT,
                step_count=_STEP_COUNT,
            )
        )
    metadata = NetworkMetadata("random weights", tuple(map(str, range(_CLASS_COUNT))))
    return Network(InputLayout((_STEP_COUNT, _LAYER_SIZES[0])), tuple(layers), metadata)


def _measure_spiker_cycles(network: Network, vectors: NumpyArray, work_directory: Path) -> float:
    """Return Spiker+'s mean cycles per input vector, simulated in GHDL."""
    try:
        from spikerplus import NetBuilder, VhdlGenerator
        from spikerplus.vhdl import write_vhdl
    except ImportError:
        raise UserError("the `peers` extra is required: pip install '.[peers]'") from None
    if not shutil.which("ghdl"):
        raise UserError("ghdl is not on PATH; install the Debian package ghdl")
    input_count, *neuron_counts = _LAYER_SIZES
    neuron_config = {"neuron_model": "lif", "beta": _LEAK / 2**_LEAK_SHIFT, "threshold": 1.0}
    layer_configs = {
        f"layer_{index}": neuron_config | {"n_neurons": neuron_count}
        for index, neuron_count in enumerate(neuron_counts)
    }
    model = NetBuilder({"n_cycles": _STEP_COUNT, "n_inputs": input_count, **layer_configs}).build()
    for layer_number, layer in enumerate(network.layers[:-1], 1):
        weights = torch.tensor(layer.weights / 2**_FRACTION_BITS)
        model.layers[f"fc{layer_number}"].weight.data = weights
    widths = {"weights_bw": 8, "neurons_bw": 16, "fp_dec": _FRACTION_BITS}
    work_directory.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).with_suffix(".vhd"), work_directory)
    with chdir(work_directory):
        write_vhdl(VhdlGenerator(model, widths).generate(), output_dir=".")
        np.savetxt("vectors.txt", vectors[:, ::-1], "%d", delimiter="")
        _run_ghdl("-i", *map(str, Path().glob("*.vhd")))
        _run_ghdl("-m", "bench")
        generics = (f"-ginput_count={input_count}", f"-goutput_count={neuron_counts[-1]}")
        log = _run_ghdl("-r", "bench", *generics, "--ieee-asserts=disable")
    request_cycles = [int(cycle) for cycle in re.findall(r"cycle (\d+)", log)]
    return float(np.diff(request_cycles).mean())


def _run_ghdl(action: str, *arguments: str) -> str:
    command = ["ghdl", action, "--std=08", "-frelaxed", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
