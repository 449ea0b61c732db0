"""Synthetic inputs cover the range of spike rates."""

import numpy as np

from quant.analysis.synthetic_inputs import generate_fitting_inputs, generate_measuring_inputs
from quant.ir.input import InputLayout
from quant.ir.layers import BINARY_RANGE


def test_synthetic_inputs_cover_rates_from_half_a_percent():
    layout = InputLayout((100, 400))
    fitting = generate_fitting_inputs(layout, BINARY_RANGE, 16).levels
    measuring = np.concatenate(
        [samples.levels for samples in generate_measuring_inputs(layout, BINARY_RANGE, 64)]
    )
    for levels in (fitting, measuring):
        rates = levels.mean(axis=(1, 2))
        assert rates.min() < 0.006 and rates.max() > 0.45
