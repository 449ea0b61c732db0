"""An imported checkpoint matches snnTorch, or is refused with the cause."""

from dataclasses import replace

import numpy as np
import pytest
import snntorch
import torch

from model.networks.architecture import Architecture
from model.networks.model import Model
from quant import golden
from quant.importers import scae
from quant.importers.settings import Settings
from quant.quantization.quantizer import Widths, quantize_graph
from spikegate.support.errors import UserError
from tests.checkpoints import (
    SMALL,
    SMALL_DETECTOR,
    compute_counts,
    generate_inputs,
    get_import_settings,
    make_active_model,
    save_state_dict,
    save_with_metadata,
)


def assert_import_matches_model(model, architecture, path, **changes):
    codes = generate_inputs(architecture)
    expected = compute_counts(model, codes)
    graph = scae.import_checkpoint(
        save_state_dict(model, path), get_import_settings(architecture, **changes)
    )
    assert expected.std() > 0.5
    np.testing.assert_array_equal(graph.run(codes).counts, expected)
    return graph


@pytest.mark.parametrize(
    ("change", "rows"),
    [
        ({}, (0, 2)),
        ({"kernel_size": 7}, (0, 2)),
        ({"encoder_step_count": 2}, (0, 2)),
        ({"hidden_sizes": (6, 9, 7)}, (0, 2)),
        ({"pool_kernel": (2, 3), "pool_stride": (1, 3)}, (0, 1, 2, 3)),
        ({"pool_kernel": (1, 4), "pool_stride": (3, 4)}, (0, 3)),
    ],
)
def test_float_graph_equals_snntorch(change, rows, tmp_path):
    architecture = replace(SMALL, **change)
    graph = assert_import_matches_model(
        make_active_model(architecture), architecture, tmp_path / "m.pt"
    )
    assert graph.layout.rows == rows


@pytest.mark.parametrize("delay", [True, False])
@pytest.mark.parametrize("reset", ["subtract", "zero", "none"])
def test_imports_resets_graded_spikes_and_per_neuron_values(reset, delay, tmp_path):
    model = make_active_model()
    options = {"reset_mechanism": reset, "reset_delay": delay}
    model.autoencoder.enc_lif1 = snntorch.Leaky(0.9, 0.8, graded_spikes_factor=2.0, **options)
    model.snn.lif_in = snntorch.Leaky(
        torch.linspace(0, 1.2, 10), 0.125, graded_spikes_factor=0.5, **options
    )
    model.snn.lif_hidden = snntorch.Leaky(0.8, torch.linspace(0.25, 1, 14), **options)
    model.snn.li_out = snntorch.Leaky(0.5, 0.5, **options)
    assert_import_matches_model(model, SMALL, tmp_path / "m.pt", reset_delay=delay)


def test_nonpositive_batch_norm_weights_and_missing_biases(tmp_path):
    model = make_active_model()
    model.autoencoder.enc_bn1.weight.data[:3] = torch.tensor([-1.0, 0.0, -2.0])
    model.autoencoder.enc_conv2.bias = model.snn.fc_hidden.bias = None
    assert_import_matches_model(model, SMALL, tmp_path / "m.pt")


def test_dead_channels_are_quantized_accurately(tmp_path):
    model = make_active_model()
    encoder = model.autoencoder
    encoder.enc_conv1.weight.data[0] = encoder.enc_bn1.running_var[0] = 0
    encoder.enc_bn1.running_mean[0] = encoder.enc_conv1.bias.data[0]
    encoder.enc_bn1.weight.data[1:3] = torch.tensor([0.0, -1.0])
    model.snn.fc_in.weight.data[0] = 0
    network = quantize_graph(assert_import_matches_model(model, SMALL, tmp_path / "m.pt"), Widths())
    counts = golden.run(network, generate_inputs(SMALL)).counts
    assert np.abs(counts - compute_counts(model, generate_inputs(SMALL))).mean() <= 0.5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"snn.gain": torch.ones(1)}, "unknown keys.*snn.gain"),
        ({"snn.fc_in.weight": torch.full((10, 14), torch.nan)}, "snn.fc_in.weight holds NaN"),
        ({"snn.lif_in.beta": None}, "snn.lif_in.beta is missing"),
        ({"snn.lif_in.threshold": torch.tensor(-1.0)}, "threshold is negative"),
        ({"snn.lif_in.reset_mechanism_val": torch.tensor(3)}, "reset_mechanism_val is 3"),
        ({"snn.li_out.graded_spikes_factor": torch.tensor(2.0)}, "graded_spikes_factor"),
        ({"snn.fc_hidden.weight": torch.ones(14, 9)}, "takes 9 inputs, not 10"),
        ({"snn.fc_hidden.bias": torch.ones(5)}, r"bias has shape \(5,\)"),
        ({"autoencoder.enc_lif1.beta": torch.ones(12)}, "beta has shape"),
        ({"autoencoder.enc_conv1.weight": torch.ones(12, 2, 1, 3, 3)}, "kernel must be"),
        ({"autoencoder.enc_conv1.weight": None}, "has no encoder"),
    ],
)
def test_invalid_state_dict_is_refused(changes, message, tmp_path):
    with pytest.raises(UserError, match=message):
        scae.import_checkpoint(
            save_state_dict(make_active_model(), tmp_path / "m.pt", **changes),
            get_import_settings(SMALL),
        )


@pytest.mark.parametrize(
    ("unknown", "changes", "option"),
    [
        ("encoder_steps", {"autoencoder.enc_lif2.beta": torch.tensor(0.91)}, "--encoder-steps"),
        ("windows", {}, "--windows"),
        ("packets", {}, "--packets"),
    ],
)
def test_option_is_required_if_file_contradicts_reference_settings(
    unknown, changes, option, tmp_path
):
    path = save_state_dict(make_active_model(), tmp_path / "m.pt", **changes)
    with pytest.raises(UserError, match=option):
        scae.import_checkpoint(path, get_import_settings(SMALL, **{unknown: None}))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_reference_settings_are_assumed_for_any_dtype(dtype, tmp_path):
    graph = scae.import_checkpoint(
        save_state_dict(Model(Architecture()).to(dtype), tmp_path / "m.pt"), Settings()
    )
    assert graph.about.assumed["encoder steps"] == "1"
    assert graph.layout.rows == (0, 2, 4, 6, 8)
    assert graph.about.labels == ("walking", "running", "sitting", "hands")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected_name", "encoder_steps"),
    [
        ("scae_k3_a", "scae_k3_a", None),
        ("scae_k3_b", "scae_k3_b", None),
        ("scae_k5", "scae_k5", None),
        ("scae_k3_a", "scae_k3_a_two_steps", 2),
    ],
)
def test_reproduces_reference_outputs(name, expected_name, encoder_steps, reference):
    directory = reference / "scae"
    graph = scae.import_checkpoint(
        directory / f"checkpoints/{name}.pt", Settings(encoder_steps=encoder_steps)
    )
    expected = np.load(directory / f"expected/{expected_name}.npz")
    trace = graph.run(np.load(directory / "samples.npz")["x"], spikes=[1, 4])
    # The authors summed in float32, which can flip a spike that is at its threshold.
    assert (trace.spikes[4][:, :, 0] != expected["output_spikes"]).any(axis=(1, 2)).sum() <= 1
    encoding = graph.layout.flatten_samples(expected["encoding"])
    assert (trace.spikes[1][:4].reshape(4, -1) != encoding).mean() < 1e-5


@pytest.mark.parametrize(
    "architecture",
    [
        SMALL_DETECTOR,
        replace(SMALL_DETECTOR, pool_kernel=(2, 6), pool_stride=(1, 2), encoder_step_count=2),
        replace(SMALL_DETECTOR, pool_kernel=(1, 8), pool_stride=(2, 8), output_kernel_size=3),
        replace(SMALL_DETECTOR, has_joint_channels=False),
        replace(SMALL, encoder_output_count=1, kernel_size=1, output_kernel_size=5),
    ],
)
def test_architecture_options_reach_the_float_graph(architecture, tmp_path):
    model = make_active_model(architecture)
    path = save_with_metadata(model, tmp_path / "m.pt")
    graph = scae.import_checkpoint(path, get_import_settings(architecture))
    codes = generate_inputs(architecture)
    expected_counts = compute_counts(model, codes)
    assert len(np.unique(expected_counts, axis=0)) > 1
    np.testing.assert_array_equal(graph.run(codes).counts, expected_counts)
