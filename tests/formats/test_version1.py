"""Files in network file format 1 and checkpoint format 1 open with the same contents.

Commit 3276f06 wrote everything in `version1/`, from simulated data. Never regenerate those files.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import spikegate
from model.training import checkpoint
from quant import golden
from quant.ir import serialization
from quant.ir.front_end import compute_front_end_fingerprint
from sensing.settings import PreprocessingConfig

FIXTURES = Path(__file__).with_name("version1")
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
INPUTS = dict(np.load(FIXTURES / "inputs.npz"))
NETWORK_NAMES = ("convolutional", "recurrent", "synaptic", "membrane_readout")
PREPROCESSING = PreprocessingConfig(
    packets=32,
    window_hop=16,
    rows=4,
    windows=10,
    sample_hop=5,
    clamp=150.0,
    bins=4,
    gain=16.0,
    gate_peak=160.51343559265135,
    gate_contrast=1.4394824524492396,
)


@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_network_file_keeps_fingerprints_and_results(name):
    network = spikegate.load(FIXTURES / f"{name}.npz")
    trace = golden.run(network, INPUTS[name], spikes=True)
    assert network.fingerprint == EXPECTED[name]["fingerprint"]
    assert network.shape_fingerprint == EXPECTED[name]["shape_fingerprint"]
    assert trace.counts.tolist() == EXPECTED[name]["counts"]
    assert [spikes.sum() for spikes in trace.spikes] == EXPECTED[name]["layer_spike_totals"]


def test_network_file_keeps_metadata():
    network = spikegate.load(FIXTURES / "recurrent.npz")
    assert network.about.source == "Sequential"
    assert network.about.labels == ("left", "right", "über")
    assert network.about.assumed == {"input": "0 to 1, as in the example"}
    assert [layer.name for layer in network.layers] == ["RLeaky 1", "Leaky 3"]
    assert (network.distance.inputs, network.distance.count_error) == ("the example", 1 / 12)


def test_network_file_keeps_preprocessing_and_front_end_fingerprint():
    network = spikegate.load(FIXTURES / "convolutional.npz")
    assert network.about.preprocessing == PREPROCESSING
    assert (
        compute_front_end_fingerprint(network) == EXPECTED["convolutional"]["front_end_fingerprint"]
    )


@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_round_trip_preserves_fingerprint_and_metadata(name, tmp_path):
    original = spikegate.load(FIXTURES / f"{name}.npz")
    serialization.save_network(original, tmp_path / "copy.npz")
    copy = spikegate.load(tmp_path / "copy.npz")
    assert copy.fingerprint == original.fingerprint
    assert (copy.about, copy.distance) == (original.about, original.distance)


def test_checkpoint_keeps_metadata_and_results():
    model, metadata = checkpoint.load_checkpoint(FIXTURES / "checkpoint.pt")
    with torch.no_grad():
        counts = model(torch.tensor(INPUTS["convolutional"]) / 255).scores
    assert counts.tolist() == EXPECTED["checkpoint"]["counts"]
    assert (metadata.labels, metadata.note) == (("away", "closer"), "format fixture")
    assert metadata.preprocessing == PREPROCESSING


def test_checkpoint_exports():
    network = spikegate.export(FIXTURES / "checkpoint.pt")
    counts = golden.run(network, INPUTS["convolutional"]).counts
    assert counts.tolist() == EXPECTED["checkpoint"]["counts"]
    assert network.about.preprocessing == PREPROCESSING
