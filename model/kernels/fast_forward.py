"""A faster equivalent of `Model.forward`, for training.

The autoencoder's tensors are (channels, rows, packets), so that a convolution is one matrix
product. The row axis combines the batch, window and row axes of the input.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.kernels.fused import FusedHiddenLayer, FusedLeakyLayer
from model.networks.autoencoders import ConvBlock, ReluAutoencoder, SpikingAutoencoder
from model.networks.classifiers import DenseClassifier
from model.networks.model import Model, ModelOutput
from quant.ir.graph import build_pooling_matrix


def run_model(
    model: Model,
    x: Tensor,
    *,
    reconstruction_fraction: float = 0,
    encode_all_rows: bool = False,
    use_reset_gradient: bool = False,
) -> ModelOutput:
    """Run `model` on `x`, decoding each row with probability `reconstruction_fraction`.

    Only the rows that are decoded or pooled are encoded. With `encode_all_rows`, the encoding is
    complete and has the axes of `x`. A model with a multi-step encoder, or without a dense
    classifier, falls back to `Model.forward`, which has no `use_reset_gradient`.
    """
    architecture = model.architecture
    autoencoder = model.autoencoder
    has_stateful_encoder = autoencoder is not None and autoencoder.step_count > 1
    if has_stateful_encoder or not isinstance(getattr(model, "snn", None), DenseClassifier):
        return model(x, reconstruct=reconstruction_fraction > 0)

    axes = zip(x.shape[3:], architecture.pool_kernel, architecture.pool_stride, strict=True)
    row_pooling, packet_pooling = (
        torch.tensor(build_pooling_matrix(*axis), dtype=x.dtype, device=x.device) for axis in axes
    )
    pooled_row_mask = row_pooling.any(dim=0)
    if autoencoder is None:
        encoding = model.encode(x)
        reconstruction_error = None
        pool_input = (x if encoding is None else encoding).transpose(0, 1)[:, :, :, pooled_row_mask]
    else:
        pool_input, encoding, reconstruction_error = _run_autoencoder(
            autoencoder, x, pooled_row_mask, reconstruction_fraction, encode_all_rows
        )
    pooled = row_pooling[:, pooled_row_mask] @ (pool_input @ packet_pooling.T)
    vectors = model.snn.build_vectors(pooled.flatten(3).transpose(0, 1))
    # (steps, batch, vectors per window, windows per step, inputs)
    spikes = vectors.unflatten(2, (architecture.step_count, -1)).movedim(2, 0)
    spikes_by_layer = []
    layers = model.snn.layers
    for index, (linear, neuron) in enumerate(layers):
        currents = linear(spikes.flatten(2) if index == len(layers) - 1 else spikes)
        beta = neuron.beta.clamp(0, 1)
        spikes = FusedLeakyLayer.apply(
            currents, beta, neuron.threshold, 1.0, False, use_reset_gradient
        )
        spikes_by_layer.append(spikes.transpose(0, 1))
    counts = spikes[architecture.warmup_step_count :].sum(dim=0)
    return ModelOutput(counts, spikes_by_layer, encoding, reconstruction_error)


def extract_patches(rows: Tensor, kernel_size: int) -> Tensor:
    """Return the im2col matrix, (taps x channels + 1, positions), with a bias row of ones last."""
    packet_count = rows.shape[-1]
    padded = functional.pad(rows, (kernel_size // 2, kernel_size // 2))
    taps = [padded[..., tap : tap + packet_count] for tap in range(kernel_size)]
    return torch.cat([*taps, torch.ones_like(rows[:1])]).flatten(1)


def overlap_add(products: Tensor) -> Tensor:
    """Sum `products`, (outputs, taps, rows, packets), over taps, each shifted by its offset."""
    products_by_tap = products.unbind(dim=1)
    center_tap = len(products_by_tap) // 2
    sums = products_by_tap[center_tap]
    for tap, tap_products in enumerate(products_by_tap):
        if tap != center_tap:
            sums = sums + functional.pad(tap_products, (center_tap - tap, tap - center_tap))
    return sums


def _run_autoencoder(
    autoencoder: SpikingAutoencoder | ReluAutoencoder,
    x: Tensor,
    pooled_row_mask: Tensor,
    reconstruction_fraction: float,
    encode_all_rows: bool,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Return the spikes of the pooled rows, those of all encoded rows, and the decoder's MSE."""
    batch_size, channel_count, window_count, _, packet_count = x.shape
    rows = x.transpose(0, 1).reshape(channel_count, -1, packet_count)
    is_pooled = pooled_row_mask.repeat(batch_size * window_count)
    is_decoded = torch.rand(len(is_pooled), device=x.device) < reconstruction_fraction
    is_encoded = is_pooled | is_decoded | encode_all_rows
    encoder, decoder = autoencoder.get_blocks()
    encoding = autoencoder.generate_spikes(_run_block(encoder, _select_rows(rows, is_encoded)))
    reconstruction_error = None
    if is_decoded.any():
        decoded = _run_block(decoder, _select_rows(encoding, is_decoded[is_encoded])).sigmoid()
        reconstruction_error = functional.mse_loss(decoded, _select_rows(rows, is_decoded))
    unflattened_shape = (len(encoding), batch_size, window_count, -1, packet_count)
    pool_input = _select_rows(encoding, is_pooled[is_encoded]).view(unflattened_shape)
    if encode_all_rows:
        encoding = encoding.view(unflattened_shape).transpose(0, 1)
    return pool_input, encoding, reconstruction_error


def _select_rows(rows: Tensor, mask: Tensor) -> Tensor:
    indices = mask.nonzero()[:, 0]
    return rows if len(indices) == len(mask) else rows.index_select(1, indices)


def _run_block(block: ConvBlock, rows: Tensor) -> Tensor:
    input_kernel = _get_kernel(block.input_conv)
    output_kernel = _get_kernel(block.output_conv)
    patches = extract_patches(rows, input_kernel.shape[1])
    weights, bias = _fold_batch_norm(
        input_kernel.flatten(1), block.input_conv.bias, block.hidden_norm, patches[:-1]
    )
    is_spiking = not isinstance(block.activation, nn.ReLU)
    if is_spiking:
        bias = bias - block.activation.threshold
    products = FusedHiddenLayer.apply(
        patches, torch.column_stack([weights, bias]), output_kernel.flatten(0, 1), is_spiking
    )
    sums = overlap_add(products.view(*output_kernel.shape[:2], *rows.shape[1:]))
    currents = sums + block.output_conv.bias[:, None, None]
    return block.output_norm(currents[None, :, None])[0, :, 0]


def _get_kernel(conv: nn.Conv3d | nn.ConvTranspose3d) -> Tensor:
    """Return the weights of `conv` as a cross-correlation kernel, (outputs, taps, inputs)."""
    weights = conv.weight[:, :, 0, 0]
    if isinstance(conv, nn.ConvTranspose3d):
        weights = weights.transpose(0, 1).flip(-1)
    return weights.transpose(1, 2)


def _fold_batch_norm(
    weights: Tensor, bias: Tensor, norm: nn.BatchNorm3d, inputs: Tensor
) -> tuple[Tensor, Tensor]:
    """Return `weights` and `bias` with `norm` folded in, and update its running statistics.

    The batch statistics of a linear layer's outputs follow from the mean and covariance of its
    `inputs`, which have far fewer channels.
    """
    mean = norm.running_mean
    variance = norm.running_var
    assert mean is not None and variance is not None and norm.num_batches_tracked is not None
    if norm.training:
        position_count = inputs.shape[1]
        input_mean = inputs.mean(dim=1, keepdim=True)
        centered_inputs = inputs - input_mean
        batch_mean = weights @ input_mean[:, 0] + bias
        covariance = centered_inputs @ centered_inputs.T / position_count
        batch_variance = (weights @ covariance * weights).sum(dim=1)
        with torch.no_grad():
            unbiased_variance = batch_variance * position_count / (position_count - 1)
            mean.lerp_(batch_mean, norm.momentum or 0)
            variance.lerp_(unbiased_variance, norm.momentum or 0)
            norm.num_batches_tracked += 1
        mean = batch_mean
        variance = batch_variance
    gain = norm.weight / (variance + norm.eps).sqrt()
    return weights * gain[:, None], (bias - mean) * gain + norm.bias
