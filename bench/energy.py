"""Energy per sample on standard cells, against the encoder's sparsity."""

from pathlib import Path

import numpy as np

import spikegate
from bench.timing import print_table
from quant.ir.layers import CODE_RANGE
from quant.ir.network import Network
from quant.ir.samples import Samples
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError

_CONTRASTS = (4, 1, 0.75, 0.5, 0.25, 0)


def benchmark_energy(
    network: Network, codes: NumpyArray, liberty_path: Path | None, output_directory: Path
) -> None:
    """Vary the contrast of the first sample in `codes`, which varies the encoder's spike rate."""
    if not liberty_path:
        raise UserError("--liberty is required")
    midpoint = np.mean(CODE_RANGE)
    scaled = np.array([midpoint + (codes[0] - midpoint) * contrast for contrast in _CONTRASTS])
    samples = Samples("contrasts", scaled.clip(*CODE_RANGE))
    report = spikegate.build_asic(
        network, [liberty_path], output_directory, samples=samples, max_sample_count=len(scaled)
    )
    rows = [
        (f"{contrast:g}", f"{result['sparsity']:.1%}", f"{result['energy_uj']:.1f}")
        for contrast, result in zip(_CONTRASTS, report["by_sample"], strict=True)
    ]
    title = f"{network.about.source} on {report['library']}"
    print_table(title, ("contrast", "sparsity", "uJ per sample"), rows)
