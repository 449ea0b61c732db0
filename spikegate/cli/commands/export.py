"""`python -m quant.export`"""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensing.selection import DEFAULT_SELECTION, Selection
from spikegate import bundled
from spikegate.cli.console import get_console, make_number_table, show_stages
from spikegate.cli.options import (
    DEFAULT_NETWORK,
    add_selection_options,
    parse_comma_list,
    parse_pooling,
)

if TYPE_CHECKING:
    from quant.ir.network import Network

_CHECKPOINT_HELP = (
    "A PyTorch checkpoint, a NIR file, or a bundled name: gestures, or har, which was trained "
    "on simulated data and has not been tried on DISC."
)
_DEFAULT_HELP = "Default: the paper's authors' value."

_logger = logging.getLogger(__name__)


@add_selection_options
def export(
    checkpoint: Annotated[Path, typer.Argument(help=_CHECKPOINT_HELP)] = Path(bundled.DEFAULT),
    output: Annotated[Path, typer.Option("--output", "-o")] = DEFAULT_NETWORK,
    check: Annotated[
        Path | None, typer.Option(help="An .npz with x and PyTorch's counts, to be reproduced.")
    ] = None,
    calibrate: Annotated[
        Path | None, typer.Option(help="Samples or recordings, to fit the rounding to.")
    ] = None,
    gate: Annotated[
        Path | None, typer.Option(help="Recordings of activities, to set 'no activity' from.")
    ] = None,
    conv_bits: Annotated[int | None, typer.Option(help="Default: chosen to fit.")] = None,
    dense_bits: Annotated[int | None, typer.Option(help="Default: chosen to fit.")] = None,
    leak_bits: Annotated[
        int | None, typer.Option(min=1, max=20, help="Fraction bits in beta.")
    ] = None,
    labels: Annotated[str | None, typer.Option(help="Comma-separated class names.")] = None,
    encoder_steps: Annotated[int | None, typer.Option(min=1, help=_DEFAULT_HELP)] = None,
    windows: Annotated[int | None, typer.Option(min=1, help=f"Per sample. {_DEFAULT_HELP}")] = None,
    rows: Annotated[int | None, typer.Option(min=1, help=f"Per window. {_DEFAULT_HELP}")] = None,
    packets: Annotated[int | None, typer.Option(min=1, help=f"Per row. {_DEFAULT_HELP}")] = None,
    pool_kernel: Annotated[str | None, typer.Option(help=f"As in 1,1,4. {_DEFAULT_HELP}")] = None,
    pool_stride: Annotated[str | None, typer.Option(help=f"As in 1,2,2. {_DEFAULT_HELP}")] = None,
    reset_delay: Annotated[
        bool | None,
        typer.Option("--reset-delay/--no-reset-delay", help=f"{_DEFAULT_HELP} For NIR: none."),
    ] = None,
    input_coding: Annotated[
        str | None, typer.Option("--input", help="delta or raw, where there is no encoder.")
    ] = None,
    dt: Annotated[float | None, typer.Option(help="For NIR: seconds per step.")] = None,
    reset: Annotated[str | None, typer.Option(help="For NIR: zero or subtract.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="For NIR: steps per sample.")] = None,
    selection: Selection = DEFAULT_SELECTION,
    waive_limits: Annotated[
        bool, typer.Option("--waive-limits", help="Export even if the accuracy limits are missed.")
    ] = False,
) -> None:
    """Quantize a trained network and write the integer network file."""
    import spikegate

    kernel = parse_pooling("--pool-kernel", pool_kernel)
    stride = parse_pooling("--pool-stride", pool_stride)
    with show_stages():
        _logger.info("Quantizing %s", checkpoint)
        network = spikegate.export(
            checkpoint,
            output,
            settings=spikegate.Settings(
                encoder_steps, windows, rows, packets, kernel, stride, reset_delay, input_coding
            ),
            stepping=spikegate.Stepping(dt, reset, steps),
            widths=spikegate.Widths(conv_bits, dense_bits, leak_bits),
            labels=parse_comma_list(labels, str, "--labels"),
            calibrate=calibrate,
            check=check,
            gate=gate,
            **asdict(selection),
            waive_limits=waive_limits,
        )
    _print_network(network)
    _print_quantization_error(network)
    get_console().print(f"Wrote {output}, fingerprint {network.fingerprint}")


def _print_network(network: Network) -> None:
    from quant.ir.ranges import compute_membrane_bounds, compute_weight_bounds, count_memory_bits

    console = get_console()
    console.print(f"Source: {network.about.source}")
    for name, value in network.about.assumed.items():
        console.print(f"Assumed {name}: {value}")
    if (full_scale := network.about.input_full_scale) != 1:
        console.print(f"Input code {network.sample_range[1]} represents {full_scale:g}")
    if network.about.preprocessing and network.about.preprocessing.gate_peak is None:
        console.print("No gate: an empty room will get a class. --gate RECORDINGS sets one")
    if rule := network.about.event_rule:
        console.print(
            f"Event detector: minimum margin {rule.min_margin}; in samples, minimum run "
            f"{rule.min_run_length}, lookahead {rule.lookahead}, "
            f"refractory period {rule.refractory_length}"
        )
    headings = ("weight\nbits", "membrane\nbits", "weight\nkbit", "membrane\nkbit")
    table = make_number_table(("layer", "shape"), headings)
    for layer in network.layers:
        widths = (compute_weight_bounds(layer).bits, compute_membrane_bounds(layer).bits)
        kilobits = (f"{bits / 1000:.1f}" for bits in count_memory_bits(layer))
        table.add_row(layer.name, layer.summary, *map(str, widths), *kilobits)
    console.print(table)


def _print_quantization_error(network: Network) -> None:
    from quant.analysis.accuracy import list_violations

    console = get_console()
    distance = network.distance
    assert distance is not None
    console.print(f"Distance from float, on {distance.inputs}:")
    if distance.class_agreement is None:
        console.print(f"  same class       not measured: float decides none of {distance.samples}")
    else:
        console.print(
            f"  same class       {distance.class_agreement:.1%} of the {distance.clear_samples} "
            f"(of {distance.samples}) that float decides by {distance.margin:.2g} or more"
        )
    console.print(f"  count error      {distance.count_error:.2f} spikes, mean absolute")
    console.print(f"  relative error   {distance.relative_error:.1%}")
    if distance.encoder_agreement is not None:
        console.print(f"  encoder outputs  {distance.encoder_agreement:.2%} equal")
    if distance.limits_waived:
        console.print("; ".join(["The accuracy limits are waived", *list_violations(distance)]))
