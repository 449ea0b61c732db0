"""Imported networks, from the source format to co-simulation."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import spikegate
from model.networks.model import Model
from quant.analysis.accuracy import FloatReference, list_violations
from quant.importers import scae
from quant.importers.settings import Settings
from quant.ir.samples import Samples
from sim.verification import generate_test_samples
from spikegate.support.errors import UserError
from tests.checkpoints import (
    SMALL,
    generate_inputs,
    get_import_settings,
    make_active_model,
    save_state_dict,
)
from tests.modules import make_random_module


def simulate_spikes(network, codes):
    """Return each sample's spikes per layer. A mismatch with the golden model raises."""
    return [prediction.spikes for prediction in spikegate.run(network, codes, "rtl", spikes=True)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_snntorch_modules(seed):
    module, example, readout = make_random_module(seed)
    network = spikegate.export_module(module, example, readout=readout)
    assert any(
        spikes[0].any() for spikes in simulate_spikes(network, generate_test_samples(network))
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"encoder_step_count": 2},
        {"kernel_size": 9, "hidden_sizes": (14, 10)},
        {"kind": "delta"},
        {"kind": "direct-lin", "hidden_sizes": (6, 8, 10)},
    ],
    ids=lambda changes: " ".join(map(str, changes.values())),
)
def test_paper_variants(changes, tmp_path):
    architecture = replace(SMALL, **changes)
    model = make_active_model(architecture)
    codes = generate_inputs(architecture)
    with torch.no_grad():
        counts = model(torch.from_numpy(codes / np.float32(255))).scores.numpy()
    np.savez(tmp_path / "check.npz", x=codes, counts=counts)
    settings = get_import_settings(architecture, input=scae.INPUT_CODINGS.get(architecture.kind))
    network = spikegate.export(
        save_state_dict(model, tmp_path / "m.pt"), settings=settings, check=tmp_path / "check.npz"
    )
    assert counts.any() and not list_violations(network.distance)
    assert any(spikes[-1].any() for spikes in simulate_spikes(network, codes))


@pytest.mark.parametrize(
    ("kind", "reason"),
    [("cae", "needs multipliers"), ("direct-conv", "millions"), ("delta", "--input")],
)
def test_unsupported_variants_are_rejected(kind, reason, tmp_path):
    with pytest.raises(UserError, match=reason):
        spikegate.export(save_state_dict(Model(replace(SMALL, kind=kind)), tmp_path / "m.pt"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected", "settings"),
    [
        ("scae_k3_a", "scae_k3_a_two_steps", {"encoder_steps": 2}),
        ("delta", "delta", {"input": "delta"}),
        ("direct_lin", "direct_lin", {"input": "raw"}),
    ],
)
def test_reference_variants(name, expected, settings, reference):
    path = reference / f"scae/checkpoints/{name}.pt"
    settings = Settings(**settings)
    counts = np.load(reference / f"scae/expected/{expected}.npz")["counts"]
    samples = Samples("reference", np.load(reference / "scae/samples.npz")["x"], counts=counts)
    float_reference = FloatReference.from_samples(scae.import_checkpoint(path, settings), samples)
    network = spikegate.export(path, settings=settings)
    float_reference.check_against_pytorch()
    assert not list_violations(
        replace(float_reference, counts=counts).measure_error(network.layers)
    )


def test_lif_spike_times_match_norse(reference):
    network = spikegate.export(
        reference / "nir/lif_norse.nir", stepping=spikegate.Stepping(1e-4, "zero", 1000)
    )
    codes = np.loadtxt(reference / "nir/lif_norse.csv", delimiter=",")[None, :, :1].astype(np.uint8)
    assert np.flatnonzero(simulate_spikes(network, codes)[0][0]).tolist() == [460, 510, 710, 760]


@pytest.mark.slow
def test_braille_network_spikes_in_every_layer(reference):
    path = reference / "nir/braille_noDelay_bias_zero.nir"
    network = spikegate.export(path, stepping=spikegate.Stepping(1e-4, "zero", 256))
    assert all(layer.any() for layer in simulate_spikes(network, generate_test_samples(network))[0])
