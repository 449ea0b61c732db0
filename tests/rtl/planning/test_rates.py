"""Spike rates that are measured on samples."""

import numpy as np

from quant.ir.layers import Dense
from rtl.planning.rates import SpikeRates, get_spike_rates
from tests.networks import chain_dense_layers, make_layer


def test_rates_are_measured_per_sample():
    first = make_layer(Dense, "a", [[1, 0, 0, 0], [0, 0, 0, 0]])
    network = chain_dense_layers(first, make_layer(Dense, "b", [[1, 1]]))
    codes = np.array([[[1, 1, 1, 0]], [[0, 0, 0, 0]]])
    sample_rates = [SpikeRates([3 / 4, 1 / 2], 0), SpikeRates([0, 0], 1)]
    assert get_spike_rates(network, codes) == SpikeRates([3 / 8, 1 / 4], 1 / 2, sample_rates)
