"""Export matches what `forward` returns, or refuses the module."""

import threading

import numpy as np
import pytest
import snntorch
import snntorch.utils
import torch
from snntorch._layers.bntt import BatchNormTT1d
from torch import nn

import spikegate
from quant.importers.module import import_module
from quant.ir.layers import Readout
from spikegate.support.errors import UserError

STEP_COUNT, SAMPLE_COUNT, INPUT_SIZE, CLASS_COUNT = 12, 5, 6, 3
EXAMPLE = torch.rand(
    STEP_COUNT, SAMPLE_COUNT, INPUT_SIZE, generator=torch.Generator().manual_seed(0)
).round()


def make_linear(input_size, output_size):
    torch.manual_seed(input_size + output_size)
    layer = nn.Linear(input_size, output_size)
    layer.weight.data = 2 * layer.weight.data + 0.1
    return layer


def make_leaky(**options):
    return snntorch.Leaky(0.9, init_hidden=True, **options)


class TwoLayerLoop(nn.Module):
    """Returns `reduce(spikes, membranes, hidden_spikes)`, each stacked over the steps."""

    def __init__(self, reduce=lambda spikes, membranes, hidden: spikes, hidden_neuron=None):
        super().__init__()
        self.fc1, self.lif1 = make_linear(INPUT_SIZE, 8), hidden_neuron or snntorch.Leaky(0.9)
        self.fc2, self.lif2 = make_linear(8, CLASS_COUNT), snntorch.Leaky(0.9)
        self.reduce = reduce

    def forward(self, x):
        snntorch.utils.reset(self)
        records = []
        for step in x:
            hidden = self.lif1(self.fc1(step))[0]
            records.append((*self.lif2(input_=self.fc2(hidden)), hidden))
        return self.reduce(*map(torch.stack, zip(*records, strict=True)))


class SingleStep(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.lif = make_linear(INPUT_SIZE, CLASS_COUNT), make_leaky()

    def forward(self, x):
        return self.lif(self.fc(x))


def compute_counts(module, example=EXAMPLE, readout=None):
    graph, samples = import_module(module, example, readout)
    return graph.run(samples.levels).counts


@torch.no_grad()
def sum_over_steps(module, example=EXAMPLE):
    for submodule in module.modules():
        if isinstance(submodule, snntorch.Leaky):
            submodule.reset_mem()
    return sum(module(step) for step in example).numpy()


SUPPORTED_RETURNS = {
    "count": (lambda spikes, membranes, hidden: spikes.sum(0), Readout.SPIKE_COUNT),
    "rate": (lambda spikes, membranes, hidden: spikes.mean(0), Readout.SPIKE_COUNT),
    "batch first": (lambda spikes, membranes, hidden: spikes.transpose(0, 1), Readout.SPIKE_COUNT),
    "list of steps": (lambda spikes, membranes, hidden: list(spikes), Readout.SPIKE_COUNT),
    "both traces": (lambda spikes, membranes, hidden: (spikes, membranes), Readout.SPIKE_COUNT),
    "softmax": (lambda spikes, membranes, hidden: spikes.sum(0).softmax(1), Readout.SPIKE_COUNT),
    "argmax": (
        lambda spikes, membranes, hidden: (spikes.sum(0), spikes.sum(0).argmax(1)),
        Readout.SPIKE_COUNT,
    ),
    "loss terms": (
        lambda spikes, membranes, hidden: (
            spikes.sum(0),
            hidden,
            hidden.std(),
            hidden.sum((0, 2)),
            spikes.sum(0).sum(1),
        ),
        Readout.SPIKE_COUNT,
    ),
    "membrane sum": (lambda spikes, membranes, hidden: membranes.sum(0), Readout.MEMBRANE),
    "log-softmax": (
        lambda spikes, membranes, hidden: membranes.mean(0).log_softmax(1),
        Readout.MEMBRANE,
    ),
    "dictionary": (
        lambda spikes, membranes, hidden: {"spikes": spikes, "logits": membranes.mean(0)},
        Readout.MEMBRANE,
    ),
}


@pytest.mark.parametrize("name", SUPPORTED_RETURNS)
def test_readout_is_inferred_from_the_return_value(name):
    reduce, expected_readout = SUPPORTED_RETURNS[name]
    graph, samples = import_module(TwoLayerLoop(reduce), EXAMPLE)
    with torch.no_grad():
        spikes, membranes = TwoLayerLoop(lambda spikes, membranes, hidden: (spikes, membranes))(
            EXAMPLE
        )
    expected = (membranes if expected_readout is Readout.MEMBRANE else spikes).sum(0)
    assert graph.readout is expected_readout
    np.testing.assert_allclose(graph.run(samples.levels).counts, expected, atol=1e-4)


UNSUPPORTED_RETURNS = {
    "maximum membrane": lambda spikes, membranes, hidden: membranes.amax(0),
    "last membrane": lambda spikes, membranes, hidden: membranes[-1],
    "late spikes only": lambda spikes, membranes, hidden: spikes[4:].sum(0),
    "first spike time": lambda spikes, membranes, hidden: -spikes.argmax(0),
    "negated": lambda spikes, membranes, hidden: -spikes.sum(0),
    "permuted": lambda spikes, membranes, hidden: spikes.sum(0).flip(1),
    "sliced": lambda spikes, membranes, hidden: spikes.sum(0)[:, :2],
    "skip": lambda spikes, membranes, hidden: (spikes + hidden[..., :CLASS_COUNT]).sum(0),
    "functional head": lambda spikes, membranes, hidden: (
        spikes.sum(0) @ torch.ones(CLASS_COUNT, CLASS_COUNT).tril()
    ),
    "softmax per step": lambda spikes, membranes, hidden: membranes.softmax(2).sum(0),
}


@pytest.mark.parametrize("readout", [None, *Readout])
@pytest.mark.parametrize("name", UNSUPPORTED_RETURNS)
def test_other_return_values_are_refused(name, readout):
    with pytest.raises(UserError, match=r"return value.* is neither the spike count nor .* lif2"):
        import_module(TwoLayerLoop(UNSUPPORTED_RETURNS[name]), EXAMPLE, readout)


@pytest.mark.parametrize(
    ("reduce", "readout", "message"),
    [
        (lambda spikes, membranes, hidden: membranes, None, "pass readout='membrane' if"),
        (lambda spikes, membranes, hidden: (spikes.sum(0), membranes.sum(0)), None, "returns both"),
        (
            lambda spikes, membranes, hidden: membranes.sum(0),
            Readout.SPIKE_COUNT,
            "returns the 'membrane' readout",
        ),
        (
            lambda spikes, membranes, hidden: spikes.sum(0),
            Readout.MEMBRANE,
            "returns the 'spike_count' readout",
        ),
        (
            lambda spikes, membranes, hidden: (membranes.amax(0), spikes),
            None,
            "pass readout='spike_count'",
        ),
        (
            lambda spikes, membranes, hidden: (membranes.amax(0).flatten(), spikes),
            None,
            "is neither",
        ),
        (
            lambda spikes, membranes, hidden: (membranes.amax(0), membranes),
            Readout.MEMBRANE,
            "is neither",
        ),
        (lambda spikes, membranes, hidden: spikes.sum(0).argmax(1), None, "A class index alone"),
        (
            lambda spikes, membranes, hidden: hidden.sum(0),
            None,
            "does not return the output of lif2",
        ),
        (lambda spikes, membranes, hidden: None, None, "does not return the output of lif2"),
    ],
)
def test_ambiguous_or_contradictory_readout_is_refused(reduce, readout, message):
    with pytest.raises(UserError, match=message):
        import_module(TwoLayerLoop(reduce), EXAMPLE, readout)


def test_explicit_spike_count_allows_other_return_values():
    module = TwoLayerLoop(lambda spikes, membranes, hidden: (spikes, membranes[-1]))
    assert import_module(module, EXAMPLE, Readout.SPIKE_COUNT)[0].readout is Readout.SPIKE_COUNT


def test_static_input_with_as_many_samples_as_steps():
    class StaticInput(SingleStep):
        def forward(self, x):
            current = self.fc(x.flatten(1))
            return sum(self.lif(current) for _ in range(SAMPLE_COUNT))

    example = EXAMPLE[0].reshape(SAMPLE_COUNT, 2, 3)
    expected = StaticInput()(example).detach()
    np.testing.assert_array_equal(compute_counts(StaticInput(), example), expected)


def test_head_module_after_the_loop_is_refused():
    class WithHead(TwoLayerLoop):
        def forward(self, x):
            return self.head(super().forward(x).sum(0))

    module = WithHead()
    module.head = make_linear(CLASS_COUNT, CLASS_COUNT)
    with pytest.raises(UserError, match="a head or pooling after the loop"):
        import_module(module, EXAMPLE)


def test_pooling_after_the_last_neuron_is_compiled():
    module = nn.Sequential(make_linear(INPUT_SIZE, 12), make_leaky(), nn.AvgPool1d(4))
    np.testing.assert_allclose(compute_counts(module), sum_over_steps(module))


def test_identity_after_the_last_neuron_keeps_the_spike_count():
    module = nn.Sequential(make_linear(INPUT_SIZE, 3), make_leaky(), nn.Flatten(), nn.Dropout())
    assert import_module(module, EXAMPLE)[0].readout is Readout.SPIKE_COUNT


@pytest.mark.parametrize("sample_count", [1, SAMPLE_COUNT])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda module: module,
        nn.Sequential,
        nn.DataParallel,
        pytest.param(lambda module: torch.compile(module, backend="eager"), marks=pytest.mark.slow),
    ],
    ids=["plain", "Sequential", "DataParallel", "compile"],
)
def test_single_step_module_is_run_over_the_steps(wrap, sample_count):
    example = EXAMPLE[:, :sample_count]
    expected = sum_over_steps(SingleStep(), example)
    assert expected.any()
    np.testing.assert_array_equal(compute_counts(wrap(SingleStep()), example), expected)


@pytest.mark.parametrize("step_count", [1, STEP_COUNT])
def test_loop_inside_a_sequential_is_not_looped_again(step_count):
    example = EXAMPLE[:step_count]
    with torch.no_grad():
        expected = TwoLayerLoop()(example).sum(0)
    np.testing.assert_array_equal(compute_counts(nn.Sequential(TwoLayerLoop()), example), expected)


class ExplicitState(SingleStep):
    def __init__(self):
        super().__init__()
        self.lif = snntorch.Leaky(0.9)

    def forward(self, x, membrane=None):
        return self.lif(self.fc(x), self.lif.reset_mem() if membrane is None else membrane)


@pytest.mark.parametrize(
    ("module_class", "example", "message"),
    [
        (SingleStep, EXAMPLE[0], r"needs the shape \(steps, batch, inputs\)"),
        (ExplicitState, EXAMPLE, "computes one step and keeps no state"),
        (ExplicitState, EXAMPLE[0], "computes one step and keeps no state"),
    ],
)
def test_single_step_module_without_a_step_axis_is_refused(module_class, example, message):
    with pytest.raises(UserError, match=message):
        import_module(module_class(), example)


class NormalizedPerStep(SingleStep):
    def __init__(self):
        super().__init__()
        self.norm = BatchNormTT1d(CLASS_COUNT, STEP_COUNT)

    def forward(self, x):
        return sum(self.lif(norm(self.fc(step))) for norm, step in zip(self.norm, x, strict=True))


class FunctionalGain(SingleStep):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(2.0))

    def forward(self, x):
        return self.lif(self.gain * self.fc(x))


def make_module_with_lock():
    module = SingleStep()
    module.lock = threading.Lock()
    return module


@pytest.mark.parametrize(
    ("make_module", "message"),
    [
        (lambda: TwoLayerLoop(hidden_neuron=snntorch.SLSTM(8, 8)), "lif1: SLSTM is not supported"),
        (
            lambda: TwoLayerLoop(hidden_neuron=snntorch.RSynaptic(0.8, 0.9, linear_features=8)),
            "lif1: RSynaptic is not supported",
        ),
        (lambda: nn.Sequential(snntorch.LeakyParallel(INPUT_SIZE, 3)), "LeakyParallel is not"),
        (lambda: nn.Sequential(nn.TransformerEncoderLayer(INPUT_SIZE, 2)), "TransformerEncoder"),
        (NormalizedPerStep, "first fc, norm.0, and then fc, norm.1"),
        (FunctionalGain, "functional use of the parameter gain"),
        (make_module_with_lock, "SingleStep cannot be copied"),
        (lambda: SingleStep().state_dict(), "must be a torch.nn.Module, not OrderedDict"),
    ],
)
def test_refusal_names_the_cause(make_module, message):
    with pytest.raises(UserError, match=message):
        import_module(make_module(), EXAMPLE)


@pytest.mark.parametrize(
    ("example", "message"),
    [
        (EXAMPLE[:, :0], "must be a batch"),
        (EXAMPLE * torch.nan, "NaN"),
        ("spikes", "one tensor or array"),
        (EXAMPLE - 0.5, "negative values"),
        (EXAMPLE * 1000, "integers up to 1000"),
    ],
)
def test_invalid_example_is_refused(example, message):
    with pytest.raises(UserError, match=message):
        spikegate.export_module(SingleStep(), example)


def test_module_with_recorded_autograd_tensors_is_exported_unmodified():
    module = TwoLayerLoop()
    module.history = {"spikes": [module(EXAMPLE)]}
    membrane = module.lif2.mem.clone()
    np.testing.assert_array_equal(
        compute_counts(module), module.history["spikes"][0].detach().sum(0)
    )
    assert torch.equal(module.lif2.mem, membrane)
