"""The models match the paper's parameter counts and the authors' outputs."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from model.kernels import fast_forward
from model.networks.architecture import MODEL_KINDS, Architecture
from model.networks.model import Model, count_parameters
from model.training import checkpoint
from model.training.config import TrainingConfig
from model.training.loop import compute_loss
from tests.checkpoints import SMALL


@pytest.mark.parametrize(
    ("kind", "published_count"),
    [
        ("scae", 2.8e4),
        ("cae", 2.8e4),
        ("delta", 2.6e4),
        ("direct-lin", 6.7e4),
        ("direct-conv", 2.5e6),
        ("cnn", 7.7e5),
    ],
)
def test_parameter_count_matches_paper(kind, published_count):
    assert count_parameters(Model(Architecture(kind))) == pytest.approx(published_count, rel=0.025)


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_every_parameter_receives_a_gradient(kind, depth):
    model = Model(replace(SMALL, kind=kind, hidden_sizes=(5, 6, 7)[:depth], encoder_step_count=2))
    output = fast_forward.run_model(model, torch.rand(2, *SMALL.shape), reconstruction_fraction=1)
    config = TrainingConfig(spike_penalty=0.1)
    compute_loss(output, torch.tensor([0, 1]), torch.ones(3), config).backward()
    assert output.scores.shape == (2, 3)
    assert all(parameter.grad is not None for parameter in model.parameters())


@pytest.mark.parametrize(
    ("checkpoint_name", "expected_name", "options"),
    [
        pytest.param("scae_k3_a", "scae_k3_a", {}, marks=pytest.mark.slow),
        pytest.param(
            "scae_k3_a", "scae_k3_a_two_steps", {"encoder_steps": 2}, marks=pytest.mark.slow
        ),
        pytest.param("scae_k3_b", "scae_k3_b", {}, marks=pytest.mark.slow),
        pytest.param("scae_k5", "scae_k5", {}, marks=pytest.mark.slow),
        pytest.param("cae", "cae", {}, marks=pytest.mark.slow),
        ("delta", "delta", {"kind": "delta"}),
        ("direct_lin", "direct_lin", {"kind": "direct-lin"}),
    ],
)
@torch.no_grad()
def test_outputs_match_authors_code(checkpoint_name, expected_name, options, reference):
    checkpoint_path = reference / f"scae/checkpoints/{checkpoint_name}.pt"
    model, _ = checkpoint.load_checkpoint(checkpoint_path, **options)
    expected = np.load(reference / f"scae/expected/{expected_name}.npz")
    x = torch.from_numpy(np.load(reference / "scae/samples.npz")["x"]) / 255
    for index in range(2):
        output = model(x[index : index + 1], reconstruct=True)
        np.testing.assert_array_equal(output.spikes[-1][0], expected["output_spikes"][index])
        if "encoding" in expected:
            assert (output.encoding[0].numpy() != expected["encoding"][index]).mean() < 1e-5
        if "reconstruction_mse" in expected:
            assert output.reconstruction_error == pytest.approx(
                expected["reconstruction_mse"][index], rel=1e-3
            )
    if "encoder_steps" not in options:
        spikes = torch.cat(
            [fast_forward.run_model(model, batch).spikes[-1] for batch in x.split(8)]
        ).numpy()
        assert (spikes != expected["output_spikes"]).any(axis=(1, 2)).sum() <= 1
