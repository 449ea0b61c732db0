"""The quantizer selects widths that meet the accuracy limits."""

from dataclasses import replace

import numpy as np
import pytest

from quant import golden
from quant.analysis.accuracy import FloatReference, list_violations
from quant.importers import scae
from quant.importers.settings import Settings
from quant.ir import samples
from quant.ir.network import QuantizationError
from quant.ir.ranges import compute_weight_bounds
from quant.ir.samples import Samples
from quant.quantization.quantizer import Widths, quantize_graph
from spikegate.support.errors import UserError
from tests.checkpoints import (
    SMALL,
    compute_counts,
    generate_inputs,
    get_import_settings,
    make_active_model,
    save_state_dict,
)

UNSEEN_SAMPLES = Samples("unseen", generate_inputs(SMALL, 100, seed=99))


def import_model(model, tmp_path):
    return scae.import_checkpoint(
        save_state_dict(model, tmp_path / "m.pt"), get_import_settings(SMALL)
    )


def zero_hidden_layer(model):
    model.snn.fc_hidden.weight.data[:] = 0
    model.snn.fc_hidden.bias.data[:] = 0


def zero_encoder(model):
    model.autoencoder.enc_conv1.weight.data[:] = 0


def remove_biases(model):
    model.snn.fc_in.bias = model.autoencoder.enc_conv1.bias = None


def amplify_output_channel(model):
    model.autoencoder.enc_bn1.weight.data[3] *= 100
    model.snn.fc_in.weight.data[3] *= 100


def amplify_input_channel(model):
    model.autoencoder.enc_conv2.weight.data[:, 3] *= 100
    model.snn.fc_hidden.weight.data[:, 3] *= 100


@pytest.mark.parametrize(
    "change",
    [
        id,
        zero_hidden_layer,
        zero_encoder,
        remove_biases,
        amplify_output_channel,
        amplify_input_channel,
    ],
)
def test_default_widths_match_snntorch_on_unseen_input(change, tmp_path):
    model = make_active_model()
    change(model)
    graph = import_model(model, tmp_path)
    # With a constant output, float gives no sample a clear class.
    network = quantize_graph(graph, Widths(), waive_limits=change is zero_hidden_layer)
    expected = compute_counts(model, UNSEEN_SAMPLES.levels)
    assert expected.any()
    assert np.abs(golden.run(network, UNSEEN_SAMPLES.codes).counts - expected).mean() <= 0.5
    assert (
        list_violations(
            FloatReference.from_samples(graph, UNSEEN_SAMPLES).measure_error(network.layers)
        )
        == []
    )


def test_explicit_widths_are_used_and_error_is_reported(tmp_path):
    graph = import_model(make_active_model(), tmp_path)
    widths = Widths(3, 4, leak=5)
    with pytest.raises(UserError, match="limits are missed on 64 synthetic inputs"):
        quantize_graph(graph, widths)
    network = quantize_graph(graph, widths, waive_limits=True)
    assert [compute_weight_bounds(layer).bits for layer in network.layers] == [3, 3, 4, 4, 4]
    assert network.layers[2].leak.tolist() == [29] * 10
    assert network.distance.inputs.startswith("64 synthetic inputs")
    assert list_violations(network.distance)


def test_missing_the_limits_on_the_users_samples_fails(tmp_path):
    with pytest.raises(UserError, match="limits are missed on unseen"):
        quantize_graph(import_model(make_active_model(), tmp_path), Widths(3, 4), UNSEEN_SAMPLES)


def test_widens_for_the_users_samples(tmp_path):
    """Input near one neuron's threshold needs wider weights than synthetic inputs do."""
    graph = import_model(make_active_model(), tmp_path)
    default_network = quantize_graph(graph, Widths())
    flat = np.broadcast_to(
        np.arange(256, dtype=np.uint8)[:, None, None, None, None], (256, *SMALL.shape)
    )
    references = (
        FloatReference.from_samples(graph, Samples("flat", flat[[level]])) for level in range(256)
    )
    failing_reference = next(
        reference
        for reference in references
        if list_violations(reference.measure_error(default_network.layers))
    )
    widened = quantize_graph(graph, Widths(), checks=[failing_reference.samples])
    assert (
        compute_weight_bounds(widened.layers[0]).bits
        > compute_weight_bounds(default_network.layers[0]).bits
    )
    assert widened.distance.inputs.startswith("flat and ")
    assert list_violations(failing_reference.measure_error(widened.layers)) == []


@pytest.mark.parametrize(
    ("change", "violation_count"),
    [
        ({}, 0),
        ({"class_agreement": 0.989}, 1),
        ({"count_error": 0.51}, 1),
        ({"encoder_agreement": 0.984}, 1),
        ({"relative_error": 0.21}, 1),
    ],
)
def test_each_limit_is_checked(change, violation_count):
    assert (
        len(list_violations(replace(QuantizationError("", 100, 100, 0.99, 0.5, 0.985), **change)))
        == violation_count
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["scae_k3_a", "scae_k3_b", "scae_k5"])
def test_reference_checkpoints_meet_limits_with_margin(name, reference):
    graph = scae.import_checkpoint(reference / f"scae/checkpoints/{name}.pt", Settings())
    reference_samples = samples.load_samples(
        reference / "scae/samples.npz", graph.layout.shape, (0, 255)
    )
    error = FloatReference.from_samples(graph, reference_samples).measure_error(
        quantize_graph(graph, Widths()).layers
    )
    assert error.clear_samples >= 20
    assert list_violations(error, tolerance_fraction=0.8) == []
