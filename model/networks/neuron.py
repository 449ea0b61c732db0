"""The paper's leaky integrate-and-fire neuron, with its initial values."""

import snntorch
import snntorch.surrogate
import torch

_INITIAL_BETA = 0.9
_INITIAL_THRESHOLD = 0.8


def make_leaky_neuron(*, is_output: bool = False) -> snntorch.Leaky:
    """Return a LIF layer with a learned beta. Its threshold is 1 if `is_output`, else learned."""
    # snnTorch reads its buffers' values, which fails on `check_model_size`'s meta device.
    with torch.device("cpu"):
        return snntorch.Leaky(
            beta=_INITIAL_BETA,
            threshold=1.0 if is_output else _INITIAL_THRESHOLD,
            spike_grad=snntorch.surrogate.atan(),
            learn_beta=True,
            learn_threshold=not is_output,
        )
