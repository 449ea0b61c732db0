"""An imported snnTorch module matches the original, or is refused with the cause."""

import numpy as np
import pytest
import snntorch
import torch
from torch import nn

import spikegate
from quant import golden
from quant.importers.module import import_module
from spikegate.support.errors import UserError
from tests.modules import STEP_COUNT, LoopModule, compute_snntorch_counts, make_random_module

EXAMPLE = (torch.rand(STEP_COUNT, 5, 4, generator=torch.Generator().manual_seed(0)) < 0.5).float()


def make_linear(input_count=4, neuron_count=4):
    torch.manual_seed(input_count + neuron_count)
    layer = nn.Linear(input_count, neuron_count)
    layer.weight.data.abs_()
    return layer


def make_leaky(**settings):
    return snntorch.Leaky(0.9, **settings)


@pytest.mark.parametrize("seed", range(60))
def test_float_graph_matches_snntorch_counts(seed):
    module, example, _ = make_random_module(seed)
    graph, samples = import_module(module, example)
    assert module.training
    np.testing.assert_array_equal(
        graph.run(samples.levels).counts, compute_snntorch_counts(module, example)
    )


@pytest.mark.parametrize(
    ("steps_of", "example"),
    [(lambda x: x.unbind(1), EXAMPLE.transpose(0, 1)), (lambda x: [x] * STEP_COUNT, EXAMPLE[0])],
    ids=["batch first", "the same input in every step"],
)
def test_batch_first_and_static_input_loops(steps_of, example):
    module = LoopModule(
        make_linear(),
        make_leaky(graded_spikes_factor=2.0),
        make_linear(4, 3),
        make_leaky(),
        split_steps=steps_of,
    )
    module(example)  # leaves state that belongs to an autograd graph
    graph, samples = import_module(module, example)
    assert samples.levels.shape == (5, STEP_COUNT, 4)
    np.testing.assert_array_equal(
        graph.run(samples.levels).counts, compute_snntorch_counts(module, example)
    )


def test_final_linear_layer_is_membrane_readout():
    module = nn.Sequential(make_linear(), make_leaky(init_hidden=True), make_linear(4, 3))
    network = spikegate.export_module(module, EXAMPLE)
    sums = golden.run(network, EXAMPLE.transpose(0, 1).to(torch.uint8).numpy()).counts
    expected = compute_snntorch_counts(module, EXAMPLE)
    assert network.readout == "membrane"
    np.testing.assert_allclose(sums / sums.max(), expected / expected.max(), atol=0.02)


SHARED_NEURON = make_leaky()


@pytest.mark.filterwarnings("ignore:Inhibition")
@pytest.mark.parametrize(
    ("make_module", "message"),
    [
        (lambda: LoopModule(make_linear(), make_leaky(inhibition=True)), "neurons.0: inhibition"),
        (
            lambda: LoopModule(make_linear(), SHARED_NEURON, make_linear(4, 4), SHARED_NEURON),
            "neurons.0 is used twice",
        ),
        (
            lambda: LoopModule(
                make_linear(),
                make_leaky(),
                make_linear(),
                make_leaky(),
                transform_spikes=lambda x: x / 2,
            ),
            "neurons.1 does not behave",
        ),
        (
            lambda: LoopModule(make_linear(), make_leaky(), split_steps=lambda x: 2 * x),
            "does not get the example",
        ),
        (
            lambda: LoopModule(
                make_linear(),
                make_leaky(),
                make_linear(2, 2),
                make_leaky(),
                transform_spikes=lambda x: x[:, :2],
            ),
            "does not come from a module",
        ),
        (
            lambda: LoopModule(nn.Sequential(make_linear(), nn.ReLU()), make_leaky()),
            "ReLU is not supported",
        ),
        (lambda: LoopModule(make_linear(), snntorch.Lapicque(0.9)), "Lapicque is not supported"),
        (
            lambda: LoopModule(
                make_linear(), make_leaky(), make_linear(), make_leaky(threshold=1e9)
            ),
            "neurons.1 never fires",
        ),
        (lambda: LoopModule(make_linear(3), make_leaky()), "does not run on the example"),
        (lambda: nn.Sequential(make_linear()), "called no Leaky"),
    ],
)
def test_unsupported_module_is_refused(make_module, message):
    with pytest.raises(UserError, match=message):
        import_module(make_module(), EXAMPLE)


def test_mismatch_is_detected_with_silent_example():
    module = LoopModule(
        make_linear(), make_leaky(), make_linear(), make_leaky(), transform_spikes=lambda x: -x
    )
    with pytest.raises(UserError, match="does not behave"):
        import_module(module, 0 * EXAMPLE)


@pytest.mark.slow
def test_membrane_wider_than_limit_is_refused():
    neuron = snntorch.Synaptic(1.0, 1.0, reset_mechanism="none")
    with pytest.raises(UserError, match="would need over 40 bits"):
        spikegate.export_module(
            LoopModule(make_linear(), neuron),
            torch.ones(6000, 1, 4),
            widths=spikegate.Widths(dense=16),
        )
