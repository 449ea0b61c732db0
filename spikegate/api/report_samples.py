"""Selects the samples on which a report's spike rates, rasters and energy are measured."""

from dataclasses import replace

from quant import golden
from quant.analysis.synthetic_inputs import generate_synthetic_inputs
from quant.ir.network import Network
from quant.ir.samples import Samples

DEFAULT_SAMPLE_COUNT = 4


def select_report_samples(
    network: Network, samples: Samples | None, max_count: int = DEFAULT_SAMPLE_COUNT
) -> Samples:
    """Return the first `max_count` of `samples`, or synthetic inputs, named for the report."""
    if samples is None:
        return generate_synthetic_inputs(network.layout, network.sample_range, max_count, seed=0)
    codes = samples.codes[:max_count]
    golden.check_codes(network, codes)
    return replace(samples, name=f"the first {len(codes)} of {samples.name}", levels=codes)
