"""The input full scale follows the units of the example."""

import numpy as np
import pytest
import torch

import spikegate
from spikegate.support.errors import UserError
from tests.modules import compute_snntorch_counts
from tests.quant.linear_module import generate_input, make_module, run_network


@pytest.mark.parametrize("unit", [1e-6, 0.01, 1.0, 40.0])
def test_input_keeps_its_precision_in_any_unit(unit, tmp_path):
    module = make_module(4, gain=3 / unit)
    spikegate.export_module(module, unit * generate_input(20, 64), tmp_path / "n.npz")
    network = spikegate.load(tmp_path / "n.npz")
    unseen = unit * generate_input(20, 200, seed=2)
    expected = compute_snntorch_counts(module, unseen)
    assert unit <= network.about.input_full_scale < 3 * unit
    assert np.abs(run_network(network, unseen) - expected).mean() < 0.1 < expected.mean()
    with pytest.raises(UserError, match="floats must lie in"):
        run_network(network, 4 * unseen)


def test_integer_input_maps_to_equal_codes():
    module, example = make_module(4, gain=0.5), (generate_input(20, 64) * 16).floor()
    network = spikegate.export_module(module, example)
    counts = run_network(network, example)
    np.testing.assert_array_equal(run_network(network, example.to(torch.uint8)), counts)
    assert np.abs(counts - compute_snntorch_counts(module, example)).mean() < 0.2
    with pytest.raises(UserError, match="holds fractions, and this network takes integers"):
        run_network(network, example / 2)
