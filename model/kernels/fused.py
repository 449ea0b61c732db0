"""Custom autograd functions for the two operations that dominate snnTorch's time and memory."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

_CPU_TILE_SIZE = 4096  # positions
_GPU_TILE_SIZE = 1 << 18


def compute_surrogate_gradient(threshold_distance: Tensor) -> Tensor:
    """Return snnTorch's arctan surrogate of a spike's derivative at `threshold_distance`."""
    return (threshold_distance * math.pi).square_().add_(1).reciprocal_()


class FusedHiddenLayer(Function):
    """`output_weights @ f(input_weights @ patches)`, with f a step at 0 if `is_spiking`, or ReLU.

    The hidden activations are many times larger than the input and the output. They are computed
    in cache-sized tiles and recomputed in the backward pass, so they are never stored.
    """

    @staticmethod
    def forward(
        ctx: Any, patches: Tensor, input_weights: Tensor, output_weights: Tensor, is_spiking: bool
    ) -> Tensor:
        ctx.save_for_backward(patches, input_weights, output_weights)
        ctx.is_spiking = is_spiking
        output = patches.new_empty(len(output_weights), patches.shape[1])
        input_weights_t = input_weights.T.contiguous()
        for patch_tile, output_tile in _split_into_tiles(patches, output):
            # BLAS is several times faster with the channel axis last.
            hidden = patch_tile.T @ input_weights_t
            activations = hidden.gt_(0) if is_spiking else hidden.relu_()
            torch.mm(output_weights, activations.T, out=output_tile)
        return output

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None]:
        patches, input_weights, output_weights = ctx.saved_tensors
        needs_patch_gradient = ctx.needs_input_grad[0]
        input_weights_t = input_weights.T.contiguous()
        grad_patches = torch.empty_like(patches)
        grad_input_weights_t = torch.zeros_like(input_weights_t)
        grad_output_weights = torch.zeros_like(output_weights)
        scalar_one = patches.new_ones(())
        tiles = _split_into_tiles(patches, grad_outputs[0].contiguous(), grad_patches)
        for patch_tile, grad_output_tile, grad_patch_tile in tiles:
            hidden = patch_tile.T @ input_weights_t
            grad_hidden = grad_output_tile.T @ output_weights
            if ctx.is_spiking:
                grad_hidden /= torch.addcmul(scalar_one, hidden, hidden, value=math.pi**2)
                hidden.gt_(0)
            else:
                grad_hidden *= hidden.relu_().sign()
            grad_output_weights.addmm_(grad_output_tile, hidden)
            grad_input_weights_t.addmm_(patch_tile, grad_hidden)
            if needs_patch_gradient:
                torch.mm(input_weights_t, grad_hidden.T, out=grad_patch_tile)
        return (
            grad_patches if needs_patch_gradient else None,
            grad_input_weights_t.T,
            grad_output_weights,
            None,
        )


def _split_into_tiles(*tensors: Tensor) -> zip:
    tile_size = _GPU_TILE_SIZE if tensors[0].is_cuda else _CPU_TILE_SIZE
    return zip(*(tensor.split(tile_size, dim=1) for tensor in tensors), strict=True)


class FusedLeakyLayer(Function):
    """snnTorch's `Leaky` over all time steps. `currents` is (steps, ...).

    The surrogate gradient is evaluated on membrane potentials divided by `scale`. If `is_integer`,
    all values are integers and the leak is rounded as in the golden model.

    snnTorch propagates no gradient from the reset to the spike. That overestimates the gain of a
    slowly leaking neuron that fires, by up to 1 / (1 - beta). `use_reset_gradient` includes it.
    """

    @staticmethod
    def forward(
        ctx: Any,
        currents: Tensor,
        beta: Tensor,
        threshold: Tensor,
        scale: Tensor | float = 1.0,
        is_integer: bool = False,
        use_reset_gradient: bool = False,
    ) -> Tensor:
        membranes = currents.clone()
        spikes = torch.empty_like(currents)
        previous_state = None
        for membrane, spike in zip(membranes, spikes, strict=True):
            if previous_state is not None:
                previous_membrane, previous_spike = previous_state
                leaked = beta * previous_membrane
                membrane += leaked.add_(0.5).floor_() if is_integer else leaked
                membrane.addcmul_(previous_spike, threshold, value=-1)
            torch.gt(membrane, threshold, out=spike)
            previous_state = (membrane, spike)
        ctx.save_for_backward(membranes, spikes, beta, threshold)
        ctx.scale = scale
        ctx.use_reset_gradient = use_reset_gradient
        return spikes

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        membranes, spikes, beta, threshold = ctx.saved_tensors
        spike_slopes = compute_surrogate_gradient((membranes - threshold) / ctx.scale)
        spike_slopes /= ctx.scale
        grad_currents = spike_slopes * grad_outputs[0]
        grad_threshold = -grad_currents.sum_to_size(threshold.shape)
        # The derivative of each step's membrane potential by the previous one.
        decays = beta.expand_as(membranes[1:])
        reset_slopes = spikes[:-1]  # of the subtracted amount, by the threshold
        if ctx.use_reset_gradient:
            decays = beta - threshold * spike_slopes[:-1]
            reset_slopes = reset_slopes - threshold * spike_slopes[:-1]
        grad_by_step = grad_currents.unbind()
        for step, decay in reversed(list(enumerate(decays))):
            grad_by_step[step].addcmul_(grad_by_step[step + 1], decay)
        grad_threshold -= (grad_currents[1:] * reset_slopes).sum_to_size(threshold.shape)
        grad_beta = (grad_currents[1:] * membranes[:-1]).sum_to_size(beta.shape)
        return grad_currents, grad_beta, grad_threshold, None, None, None
