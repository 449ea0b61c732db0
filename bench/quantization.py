"""Quantization error, on the given samples and on unseen simulated samples."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.timing import print_table
from model.training.loop import compute_macro_f1
from quant.analysis.accuracy import FloatReference
from quant.importers import scae
from quant.importers.settings import Settings
from quant.ir.ranges import compute_weight_bounds
from quant.ir.samples import Samples
from quant.quantization.quantizer import Widths, quantize_graph
from sensing import preprocessing
from sensing.settings import DISC, DISC_LABELS, MAX_CODE
from sensing.simulator import channel
from spikegate.api.inputs import read_samples
from spikegate.support.arrays import NumpyArray

# Simulated recordings that no bundled network was trained on.
UNSEEN_SUBJECT_COUNT = 50
UNSEEN_SEED = 2027


def benchmark_accuracy(checkpoint_paths: Sequence[Path], samples_path: Path | None) -> None:
    specs = channel.list_recording_specs(
        UNSEEN_SUBJECT_COUNT, 1, DISC.packets_per_sample, UNSEEN_SEED
    )
    codes = np.array(
        [preprocessing.compute_samples(spec.simulate_cir(), DISC)[0][0] for spec in specs]
    )
    classes = np.array([DISC_LABELS.index(spec.activity) for spec in specs])
    rows = []
    for checkpoint_path in checkpoint_paths:
        graph = scae.import_checkpoint(checkpoint_path, Settings())
        layers = quantize_graph(graph, Widths()).layers
        file_samples = [read_samples(samples_path, graph)] if samples_path else []
        for samples in (*file_samples, Samples("simulator", codes, classes)):
            reference = FloatReference.from_samples(graph, samples)
            error = reference.measure_error(layers)
            float_f1 = "-"
            if samples.classes is not None:
                float_f1 = f"{compute_macro_f1(samples.classes, reference.counts.argmax(1)):.2f}"
            rows.append(
                (
                    f"{checkpoint_path.stem}\n{samples.name}",
                    ",".join(str(compute_weight_bounds(layer).bits) for layer in layers),
                    f"{error.class_agreement or 0:.1%} of {error.clear_samples}",
                    f"{error.count_error:.2f}",
                    f"{error.encoder_agreement:.2%}",
                    float_f1,
                )
            )
    headers = ("", "bits", "class agreement", "count error", "encoder agreement", "float F1")
    print_table("Integer against float", headers, rows)
    _print_autocovariance(codes[::3] / np.float32(MAX_CODE))


def _print_autocovariance(x: NumpyArray) -> None:
    centered = x - x.mean()
    autocovariances = [
        (centered[..., lag:] * centered[..., : DISC.packets - lag]).mean() for lag in range(3)
    ]
    row = [f"{value:.4f}" for value in (x.mean(), *autocovariances)]
    headers = ("mean", "lag 0", "lag 1", "lag 2")
    print_table("The simulator's mean and autocovariance", headers, [row])
