"""Fine-tuning uses the golden model's arithmetic."""

import numpy as np
import pytest
import torch

from model.training.config import TrainingConfig
from model.training.finetuning import TunableNetwork
from model.training.loop import compute_loss
from quant import golden
from quant.importers import scae
from quant.quantization.quantizer import Widths, quantize_graph
from tests.checkpoints import (
    SMALL,
    SMALL_DETECTOR,
    generate_inputs,
    get_import_settings,
    make_active_model,
    save_with_metadata,
)


@pytest.mark.parametrize("widths", [Widths(), Widths(3, 3, leak=3)])
@pytest.mark.parametrize("architecture", [SMALL, SMALL_DETECTOR])
def test_forward_pass_matches_golden_model(architecture, widths, tmp_path):
    checkpoint_path = save_with_metadata(make_active_model(architecture), tmp_path / "m.pt")
    graph = scae.import_checkpoint(checkpoint_path, get_import_settings(architecture))
    network = quantize_graph(graph, widths, waive_limits=True)
    module = TunableNetwork(network)
    codes = generate_inputs(SMALL)
    classes = torch.arange(len(codes)) % 3
    assert module.export_network().fingerprint == network.fingerprint
    optimizer = torch.optim.Adam(module.parameters(), 0.1)
    for _ in range(20):
        output = module(torch.from_numpy(codes) / 255)
        tuned_network = module.export_network()
        _, encoding, *expected_spikes = golden.run(tuned_network, codes, spikes=True).spikes
        np.testing.assert_array_equal(
            output.encoding.detach().permute(1, 2, 0).ravel(), encoding.ravel()
        )
        for actual, expected in zip(output.spikes, expected_spikes, strict=True):
            np.testing.assert_array_equal(actual.detach(), expected)
        optimizer.zero_grad()
        compute_loss(output, classes, torch.ones(3), TrainingConfig()).backward()
        optimizer.step()
    assert all(
        (tuned.weights != original.weights).any()
        for tuned, original in zip(tuned_network.layers, network.layers, strict=True)
    )
