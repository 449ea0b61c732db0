"""`run_model` and the fused kernels compute the same values and gradients as plain snnTorch."""

import copy
from dataclasses import replace

import pytest
import snntorch.surrogate
import torch

from model.kernels import fast_forward
from model.kernels.fused import FusedLeakyLayer
from model.networks.model import Model
from model.training.config import TrainingConfig
from model.training.loop import compute_loss
from tests.checkpoints import SMALL, SMALL_DETECTOR, generate_inputs, make_active_model


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"kernel_size": 5, "pool_kernel": (2, 3)},
        vars(SMALL_DETECTOR),
        {"encoder_output_count": 3, "output_kernel_size": 5},
        {"kind": "cae"},
        {"kind": "cae", "encoder_output_count": 1, "output_kernel_size": 1},
        {"kind": "delta"},
        {"kind": "direct-lin"},
    ],
)
def test_gradients_match_snntorch(overrides):
    torch.manual_seed(0)
    reference_model = Model(replace(SMALL, **overrides))
    for linear, _ in reference_model.snn.layers:
        linear.bias.data += 0.2
    fast_model = copy.deepcopy(reference_model)
    x = torch.rand(3, *SMALL.shape)
    expected_output = reference_model(x, reconstruct=True)
    actual_output = fast_forward.run_model(fast_model, x, reconstruction_fraction=1)
    class_weights = torch.tensor([0.3, 0.6, 1.0])
    config = TrainingConfig(spike_penalty=0.5)
    for output in (expected_output, actual_output):
        assert all(spikes.any() for spikes in output.spikes)
        compute_loss(output, torch.arange(3), class_weights, config).backward()
    torch.testing.assert_close(actual_output.spikes, expected_output.spikes)
    # The state dicts include batch norm's running statistics.
    torch.testing.assert_close(fast_model.state_dict(), reference_model.state_dict())
    for (name, expected), actual in zip(
        reference_model.named_parameters(), fast_model.parameters(), strict=True
    ):
        gradient = torch.zeros_like(expected) if actual.grad is None else actual.grad
        torch.testing.assert_close(gradient, expected.grad, rtol=1e-3, atol=1e-4, msg=name)


def test_skipping_unpooled_rows_changes_no_spike():
    model = make_active_model()
    x = torch.from_numpy(generate_inputs(SMALL)) / 255
    torch.testing.assert_close(fast_forward.run_model(model, x).spikes, model(x).spikes)
    torch.testing.assert_close(
        fast_forward.run_model(model, x, encode_all_rows=True).encoding, model(x).encoding
    )


def test_reset_gradient_matches_autograd():
    torch.manual_seed(0)
    inputs = [torch.randn(9, 4, 3), torch.rand(3), torch.tensor(0.7)]
    currents, beta, threshold = (tensor.requires_grad_() for tensor in inputs)
    heaviside = snntorch.surrogate.atan()
    membrane = spike = torch.zeros(4, 3)
    expected_spikes = []
    for current in currents:
        membrane = beta * membrane + current - threshold * spike
        expected_spikes.append(spike := heaviside(membrane - threshold))
    actual_spikes = FusedLeakyLayer.apply(currents, beta, threshold, 1.0, False, True)
    weights = torch.randn(9, 4, 3)
    torch.testing.assert_close(
        torch.autograd.grad(actual_spikes, inputs, weights),
        torch.autograd.grad(torch.stack(expected_spikes), inputs, weights),
    )
