"""The accuracy limits hold for any number of steps and outputs, and need enough clear samples."""

import numpy as np
import pytest
from torch import nn

import spikegate
from quant.analysis.accuracy import MIN_CLEAR_SAMPLES, list_violations
from spikegate.support.errors import UserError
from tests.modules import compute_snntorch_counts
from tests.quant.linear_module import generate_input, make_module, run_network


@pytest.mark.parametrize(("step_count", "output_size"), [(1, 1), (1, 10), (2, 4), (5, 200)])
def test_limits_reject_narrow_weights_and_accept_default_ones(step_count, output_size):
    module, example = make_module(output_size), generate_input(step_count, 300).round()
    if output_size > 10:  # few of many outputs fire, so the mean error per output is small
        module[0].bias.data -= 3
    with pytest.raises(UserError, match="limits are missed on the example"):
        spikegate.export_module(module, example, widths=spikegate.Widths(dense=2))

    network = spikegate.export_module(module, example)
    assert network.distance.clear_samples >= MIN_CLEAR_SAMPLES
    unseen = generate_input(step_count, 500, seed=2).round()
    expected = compute_snntorch_counts(module, unseen)
    assert np.abs(run_network(network, unseen) - expected).sum() < 0.1 * expected.sum()


def test_membrane_readout_with_common_offset_has_clear_samples():
    module = nn.Sequential(*make_module(16), nn.Linear(16, 4))
    module[2].bias.data[:] = 50
    network = spikegate.export_module(module, generate_input(10, 200).round())
    assert network.distance.clear_samples >= MIN_CLEAR_SAMPLES
    assert network.distance.margin < 1


def test_too_few_clear_samples_are_refused():
    module = make_module(2)
    for parameter in module[0].parameters():
        parameter.data[1] = parameter.data[0]  # the two outputs always tie
    with pytest.raises(UserError, match=f"need {MIN_CLEAR_SAMPLES} samples .* hold 0"):
        spikegate.export_module(module, generate_input(10, 8).round())


def test_waiver_is_recorded_in_the_file(tmp_path):
    module, example = make_module(10), generate_input(1, 300).round()
    narrow = spikegate.Widths(dense=2)
    spikegate.export_module(module, example, tmp_path / "n.npz", widths=narrow, waive_limits=True)
    network = spikegate.load(tmp_path / "n.npz")
    assert network.distance.limits_waived and list_violations(network.distance)
    assert np.abs(network.layers[0].weights).max() == 1
    assert not spikegate.export_module(module, example).distance.limits_waived
