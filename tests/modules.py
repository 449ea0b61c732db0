"""Random snnTorch modules that cover every feature of the module importer."""

import numpy as np
import snntorch
import torch
from torch import nn

STEP_COUNT = 12


class LoopModule(nn.Module):
    """Loops over `split_steps(x)` with explicit state. `transform_spikes` follows each layer."""

    def __init__(self, *stages, split_steps=lambda x: x, transform_spikes=lambda x: x):
        super().__init__()
        self.synapses = nn.ModuleList(stages[::2])
        self.neurons = nn.ModuleList(stages[1::2])
        self.steps_of = split_steps
        self.between = transform_spikes

    def forward(self, x):
        states = [neuron.reset_mem() for neuron in self.neurons]
        recorded = []
        states = [state if isinstance(state, tuple) else (state,) for state in states]
        for spikes in self.steps_of(x):
            for index, (synapses, neuron) in enumerate(
                zip(self.synapses, self.neurons, strict=True)
            ):
                spikes, *new_state = neuron(synapses(spikes), *states[index])
                states[index] = (
                    (spikes, *new_state) if isinstance(neuron, snntorch.RLeaky) else new_state
                )
                spikes = self.between(spikes)
            recorded.append(spikes)
        return torch.stack(recorded)


def make_random_module(seed):
    """Return a module, an example of shape (steps, batch, channels, length), and a readout."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)

    def choose(*options):
        return options[rng.integers(len(options))]

    is_sequential = seed % 2 == 0

    def make_random_neurons(size, *, flat=True):
        settings = {
            "beta": choose(0.0, 0.9, 1.2, torch.rand(size)),
            "threshold": choose(1.0, 0.4, torch.rand(size) + 0.2),
            "reset_mechanism": choose("subtract", "zero", "none"),
            "reset_delay": choose(True, False),
            "init_hidden": is_sequential,
        }
        recurrence = choose({"linear_features": size}, {"all_to_all": False, "V": 0.3})
        kinds = [
            (snntorch.Leaky, {}),
            (snntorch.Synaptic, {"alpha": choose(0.5, torch.rand(size))}),
        ]
        if flat:
            kinds.append((snntorch.RLeaky, recurrence))
        kind, extra = choose(*kinds)
        return kind(**settings, **extra)

    options = choose({"padding": "same"}, {"stride": 2}, {"dilation": 2}, {"groups": 2})
    norm = nn.BatchNorm1d(4)
    norm.running_mean.normal_(0, 0.2)
    conv = nn.Sequential(nn.Conv1d(2, 4, choose(2, 3), **options), norm, nn.AvgPool1d(2))
    length = conv.eval()(torch.zeros(1, 2, 10)).shape[-1]
    stages, size = choose(
        ([conv, make_random_neurons((4, 1), flat=False)], 4 * length),
        ([nn.Sequential(nn.Flatten(), nn.Linear(20, 6, bias=False)), make_random_neurons(6)], 6),
    )
    stages += [
        nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(size, 3)),
        make_random_neurons(3),
    ]
    with torch.no_grad():
        for stage in stages[::2]:
            for weight in stage.parameters():
                weight.mul_(2).add_(0.1)
    example = torch.rand(STEP_COUNT, 8, 2, 10)
    example = choose(example, (example < 0.4).float(), (example * 3).floor() - 1)
    module = nn.Sequential(*stages) if is_sequential else LoopModule(*stages)
    return module.train(), example, choose("spike_count", "spike_count", "membrane")


def compute_snntorch_counts(module, example):
    module.eval()
    for submodule in module.modules():
        if isinstance(submodule, snntorch.SpikingNeuron):
            submodule.reset_mem()
    with torch.no_grad():
        is_sequential = isinstance(module, nn.Sequential)
        spikes = torch.stack([module(x) for x in example]) if is_sequential else module(example)
    return spikes.sum(dim=0).numpy()
