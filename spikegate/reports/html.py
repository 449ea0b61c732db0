"""Renders a build's report as a self-contained HTML page."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

from matplotlib.image import imsave

from quant import golden
from quant.analysis import accuracy
from quant.golden import Result
from quant.ir.network import Network
from quant.ir.ranges import compute_membrane_bounds, compute_weight_bounds
from quant.ir.samples import Samples
from rtl.planning.latency import estimate_latency, estimate_layer_cycles
from rtl.planning.rates import get_spike_rates, get_worst_rates
from spikegate.reports.build_report import AsicReport, BuildReport, FpgaReport
from spikegate.support.arrays import NumpyArray
from spikegate.support.templates import render_template

_TEMPLATE = Path(__file__).with_name("templates") / "report.html.j2"
_MAX_RASTER_NEURONS = 128
_MAX_RASTER_UPDATES = 512


@dataclass(frozen=True)
class _Raster:
    """A spike raster. Both shapes are (neurons, updates)."""

    png_base64: str
    drawn_shape: tuple[int, ...]
    full_shape: tuple[int, ...]


@dataclass(frozen=True)
class _LayerView:
    name: str
    summary: str
    weight_bits: int
    membrane_bits: int
    typical_cycle_count: float
    worst_cycle_count: float
    spike_rate: float
    raster: _Raster


def render_page(network: Network, samples: Samples, report: BuildReport) -> bytes:
    """Return the page. Typical latency is estimated on `samples`, and rasters show the first."""
    plan = report.core.plan
    trace = golden.run(network, samples.codes[:1], spikes=True)
    typical_rates = get_spike_rates(network, samples.codes)
    worst_rates = get_worst_rates(network)
    layers = [
        _LayerView(
            name=layer.name,
            summary=layer.summary,
            weight_bits=compute_weight_bounds(layer).bits,
            membrane_bits=compute_membrane_bounds(layer).bits,
            typical_cycle_count=typical_cycle_count,
            worst_cycle_count=worst_cycle_count,
            spike_rate=spikes.mean(),
            raster=_draw_raster(spikes.reshape(-1, layer.neuron_count).T),
        )
        for layer, typical_cycle_count, worst_cycle_count, spikes in zip(
            network.layers,
            estimate_layer_cycles(network, plan, typical_rates),
            estimate_layer_cycles(network, plan, worst_rates),
            trace.spikes,
            strict=True,
        )
        if spikes is not None
    ]
    text = render_template(
        _TEMPLATE,
        network=network,
        report=report,
        is_fpga=isinstance(report, FpgaReport),
        is_asic=isinstance(report, AsicReport),
        layers=layers,
        typical_latency=estimate_latency(network, plan, typical_rates),
        worst_latency=estimate_latency(network, plan, worst_rates),
        result=Result.from_counts(trace.counts[0], network.readout),
        limits=accuracy,
    )
    return text.encode(errors="replace")


def _draw_raster(spikes: NumpyArray) -> _Raster:
    """Draw the first rows and columns of `spikes`, whose shape is (neurons, updates)."""
    cropped = spikes[:_MAX_RASTER_NEURONS, :_MAX_RASTER_UPDATES]
    png = io.BytesIO()
    imsave(png, cropped, cmap="Blues", vmin=0, vmax=1, format="png")
    return _Raster(base64.b64encode(png.getvalue()).decode(), cropped.shape, spikes.shape)
