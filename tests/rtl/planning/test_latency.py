"""The latency estimate. sim/tests/cores compares it with simulated cycle counts."""

import numpy as np
import pytest

from quant.ir.layers import Dense
from rtl.plan import DenseParallelism, UnrolledPlan
from rtl.planning.latency import estimate_latency
from rtl.planning.rates import get_spike_rates
from tests.networks import chain_dense_layers, make_layer


def test_latency_is_averaged_over_samples_not_over_rates():
    """One sample is limited by its 64 input events, and the other by its 32 membrane updates."""
    network = chain_dense_layers(make_layer(Dense, "d", np.ones((32, 64)), step_count=1000))
    codes = np.arange(2).repeat(64_000).reshape(2, 1000, 64)
    plan = UnrolledPlan((DenseParallelism(32),))
    cycle_count = estimate_latency(network, plan, get_spike_rates(network, codes))
    assert cycle_count == pytest.approx(1000 * (65 + 32) / 2, 0.01)
