"""The command line of `python -m bench`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

import spikegate
from bench import energy, front_end, inference, interfaces, learning, presets, quantization, spiker
from model.training.checkpoint import load_checkpoint
from quant.analysis.synthetic_inputs import generate_synthetic_inputs
from spikegate import bundled
from spikegate.cli.console import log_to_stderr
from spikegate.cli.options import parse_comma_list

logger = logging.getLogger("bench")  # `__name__` is "__main__" here

_ALL_BENCHMARKS = (
    "software,gateware,spiker,mnist,training,preprocessing,accuracy,front-end,interfaces,energy"
)
_ALL_PRESETS = ",".join(presets.BOARDS_BY_PRESET)
_SYNTHETIC_SAMPLE_COUNT = 32
_OUTPUT_DIRECTORY = Path("build/bench")


def main(
    checkpoint: Annotated[Path, typer.Argument()] = Path(bundled.DEFAULT),
    inputs: Annotated[Path | None, typer.Argument(help="Default: synthetic inputs.")] = None,
    only: Annotated[str, typer.Option(help="Comma-separated benchmarks.")] = _ALL_BENCHMARKS,
    preset: Annotated[str, typer.Option(help="Comma-separated presets.")] = _ALL_PRESETS,
    route: Annotated[bool, typer.Option(help="Routed designs are cached in build/bench.")] = True,
    clips: Annotated[Path | None, typer.Option(help="For front-end. Default: simulated.")] = None,
    groups: Annotated[str | None, typer.Option(help="Comma-separated groups of --clips.")] = None,
    also: Annotated[list[Path] | None, typer.Option(help="More checkpoints, for accuracy.")] = None,
    liberty: Annotated[Path | None, typer.Option(help="Liberty directory, for energy.")] = None,
) -> None:
    """Benchmark an SCAE-SNN in snnTorch, in the golden model, in gateware and in training."""
    checkpoint = bundled.resolve_checkpoint(checkpoint)
    network = spikegate.export(checkpoint)
    if inputs:
        samples = spikegate.read_samples(inputs, network)
    else:
        samples = generate_synthetic_inputs(
            network.layout, network.sample_range, _SYNTHETIC_SAMPLE_COUNT, seed=2
        )
    codes = samples.codes
    routing_directory = _OUTPUT_DIRECTORY / checkpoint.stem if route else None
    benchmarks = {
        "software": lambda: inference.benchmark_inference(
            network, load_checkpoint(checkpoint)[0], codes
        ),
        "gateware": lambda: presets.benchmark_presets(
            network, codes, preset.split(","), routing_directory
        ),
        "spiker": lambda: spiker.benchmark_spiker(_OUTPUT_DIRECTORY / "spiker"),
        "mnist": presets.benchmark_mnist,
        "training": learning.benchmark_training,
        "preprocessing": learning.benchmark_preprocessing,
        "front-end": lambda: front_end.benchmark_front_end(
            network, clips, parse_comma_list(groups, str, "--groups")
        ),
        "interfaces": lambda: interfaces.benchmark_interfaces(route=route),
        "energy": lambda: energy.benchmark_energy(
            network, codes, liberty, _OUTPUT_DIRECTORY / "asic"
        ),
        "accuracy": lambda: quantization.benchmark_accuracy([checkpoint, *(also or ())], inputs),
    }
    selected_names = only.split(",")
    if unknown_names := set(selected_names) - set(benchmarks):
        raise typer.BadParameter(
            f"unknown benchmark {unknown_names.pop()!r}; choose from {_ALL_BENCHMARKS}"
        )
    for name in selected_names:
        try:
            benchmarks[name]()
        except spikegate.UserError as error:
            logger.warning("%s was not measured: %s", name, error)


if __name__ == "__main__":
    with log_to_stderr():
        typer.run(main)
