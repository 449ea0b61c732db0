"""Latency and area of each preset, and the error of their estimates."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import spikegate
from bench.timing import measure_seconds, print_table
from boards import catalog
from boards.protocol import BAUD, MAX_BODY_BYTES, Frame, FrameKind
from quant.analysis import spike_rates
from quant.ir.network import Network
from quant.packing.beats import pack_beats
from rtl.core import generate_core
from rtl.plan import FoldedPlan, Plan
from rtl.planning.latency import estimate_latency
from rtl.planning.rates import get_spike_rates
from rtl.planning.resources import estimate_areas
from rtl.planning.selection import select_plan
from sim.cosim import CoSimulation, SampleResult
from spikegate.support.arrays import NumpyArray

logger = logging.getLogger(__name__)

BOARDS_BY_PRESET = {"small": "icebreaker", "balanced": "ulx3s-25f", "fast": "ulx3s-85f"}
_PAPER_LATENCY_MS = 19.8
_SPIKER_MNIST_LATENCY_MS = 0.78
_MNIST_SAMPLE_COUNT = 200
_FOLDED_SAMPLE_COUNT = 2  # co-simulation takes about 30 s per sample
_UART_BITS_PER_BYTE = 10


@dataclass(frozen=True)
class Measurement:
    """The table cells by row name. The other fields are None unless the design was routed."""

    cells: dict[str, str]
    latency_ms: float | None = None
    lut4: int | None = None
    clock_mhz: float | None = None


def benchmark_presets(
    network: Network, codes: NumpyArray, preset_names: list[str], output_directory: Path | None
) -> None:
    """Co-simulate each preset. Also place and route it, unless `output_directory` is None."""
    measurements = {}
    for name in preset_names:
        board = catalog.get_board(BOARDS_BY_PRESET[name])
        plan = select_plan(network, board=board, preset=name)
        preset_codes = codes[:_FOLDED_SAMPLE_COUNT] if isinstance(plan, FoldedPlan) else codes
        preset_directory = output_directory / name if output_directory else None
        measurements[name] = measure_plan(network, plan, board, preset_codes, preset_directory)
    columns = [measurement.cells for measurement in measurements.values()]
    row_names = dict.fromkeys(name for column in columns for name in column)
    rows = [(name, *(column.get(name, "") for column in columns)) for name in row_names]
    print_table(network.about.source, ("", *measurements), rows)
    transfer_ms = _compute_transfer_seconds(network, codes) * 1e3
    logger.info("The transfer time at 3 Mbaud is %.0f ms per sample", transfer_ms)
    if output_directory:
        _plot_latency_against_area(measurements, output_directory / "latency.png")


def benchmark_mnist() -> None:
    """Compare the MNIST example with Spiker+'s published latency for the same layers and steps."""
    from examples import mnist

    network, codes = mnist.train_and_export_network()
    board = catalog.get_board("ulx3s")
    plan = select_plan(network, board=board)
    measurement = measure_plan(
        network, plan, board, codes[:_MNIST_SAMPLE_COUNT], mnist.OUTPUT_DIRECTORY
    )
    rows = [
        *measurement.cells.items(),
        ("Spiker+'s published latency, ms", f"{_SPIKER_MNIST_LATENCY_MS}"),
    ]
    print_table("MNIST, 784-128-10", ("", "spikegate"), rows)


def measure_plan(
    network: Network,
    plan: Plan,
    board: catalog.Board,
    codes: NumpyArray,
    output_directory: Path | None,
) -> Measurement:
    """Co-simulate `plan` on `codes`, and build it in `output_directory` unless that is None."""
    simulation = CoSimulation(network, generate_core(network, plan))
    results: list[SampleResult] = []
    seconds = measure_seconds(lambda: results.extend(simulation.iter_results(codes)), 1)
    mean_cycle_count = float(np.mean([result.cycle_count for result in results]))
    max_tail_cycle_count = max(result.tail_cycle_count for result in results)
    estimated_cycle_count = estimate_latency(network, plan, get_spike_rates(network, codes))
    cells = {
        "samples": f"{len(codes)}",
        "co-simulated samples per second": f"{len(codes) / seconds:.2f}",
        "cycles per sample, mean": f"{mean_cycle_count:,.0f}",
        "error of the cycle estimate": f"{estimated_cycle_count / mean_cycle_count - 1:+.1%}",
        "cycles after the last input, maximum": f"{max_tail_cycle_count:,}",
    }
    if not output_directory:
        return Measurement(cells)

    report = spikegate.build(network, board.name, output_directory, plan=plan)
    latency_ms = mean_cycle_count / report["clock_mhz"] / 1e3
    estimated_lut4 = sum(area.lut4 for area in estimate_areas(network, plan, board))
    input_rates = spike_rates.measure_input_rates(network, codes)
    performed_operation_count = sum(spike_rates.count_synaptic_operations(network, input_rates))
    dense_operation_count = sum(spike_rates.count_synaptic_operations(network))
    cells |= {
        "board": report["board"],
        "clock, MHz": f"{report['clock_mhz']}",
        "Fmax, MHz": f"{report['fmax_mhz']}",
        "LUT4": f"{report['lut4']}",
        "error of the LUT4 estimate": f"{estimated_lut4 / report['lut4'] - 1:+.1%}",
        **{
            key.upper(): f"{report[key]}" for key in ("ff", "bram", "spram", "dsp") if key in report
        },
        "latency per sample, ms": f"{latency_ms:.4g}",
        "GSOP/s, performed": f"{performed_operation_count / latency_ms / 1e6:.3g}",
        "GSOP/s, dense-equivalent": f"{dense_operation_count / latency_ms / 1e6:.3g}",
    }
    return Measurement(cells, latency_ms, report["lut4"], report["clock_mhz"])


def _plot_latency_against_area(measurements: dict[str, Measurement], path: Path) -> None:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots(1, 1)
    points = np.array([(result.lut4, result.latency_ms) for result in measurements.values()])
    axes.loglog(*points.T, "o")
    for name, (lut4, latency_ms) in zip(measurements, points, strict=True):
        label = f"{name}, {latency_ms:.3g} ms"
        axes.annotate(label, (lut4, latency_ms), (7, 4), textcoords="offset points")
    paper_label = "the paper, in PyTorch (published)"
    axes.axhline(_PAPER_LATENCY_MS, color="grey", linestyle="--", label=paper_label)
    axes.set(xlabel="LUT4 or logic cells, routed", ylabel="core latency per sample, ms, simulated")
    axes.set(xlim=(2e3, 2e5), ylim=(0.05, 2e3))
    axes.legend()
    figure.savefig(path, dpi=110)


def _compute_transfer_seconds(network: Network, codes: NumpyArray) -> float:
    """Return the time that the UART takes to send the first sample of `codes`."""
    payload = pack_beats(network, codes[:1]).tobytes()
    frames = (
        Frame(FrameKind.DATA, 0, payload[offset : offset + MAX_BODY_BYTES])
        for offset in range(0, len(payload), MAX_BODY_BYTES)
    )
    return sum(len(frame.encode()) for frame in frames) * _UART_BITS_PER_BYTE / BAUD
