"""Quantization-aware training of an integer network, with the golden model's arithmetic."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from model.kernels import fast_forward
from model.kernels.fused import FusedHiddenLayer, FusedLeakyLayer, compute_surrogate_gradient
from model.networks.model import ModelOutput
from model.training.config import TRAINING_CONFIG_SCHEMA
from model.training.experiment import TrainingResult
from model.training.experiment_data import ExperimentData
from model.training.loop import fit_module
from model.training.outputs import create_backup
from model.training.resume import get_resume_path
from quant.ir import serialization
from quant.ir.layers import Conv, Dense, Layer, Reset
from quant.ir.network import Network
from quant.ir.ranges import compute_weight_bounds
from sensing.preparation import ProgressWrapper, hide_progress
from spikegate.support.errors import UserError

_LEARNING_RATE_SCALE = 0.1  # of the configured learning rate, since the network is already trained


class TunableLayer(nn.Module):
    """Float weights and biases that are rounded in the forward pass. The weight width is fixed.

    Parameters are relative to the threshold, as in float training. Arithmetic is float64, which
    represents every integer of the golden model exactly. Parameter and buffer names are keys of
    the `.resume` file.
    """

    unit: Tensor  # per neuron, the integer value that corresponds to 1.0
    threshold: Tensor
    beta: Tensor

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        if isinstance(layer, Conv):
            is_supported = layer.is_stateless
        else:
            is_supported = layer.reset is Reset.SUBTRACT and layer.reset_delay
        if not is_supported:
            raise UserError(
                f"{layer.name}: fine-tuning requires the default neuron and one encoder step"
            )
        self.layer = layer
        self.max_weight = 2 ** (compute_weight_bounds(layer).bits - 1) - 1
        buffers = {
            "unit": np.maximum(layer.threshold, np.abs(layer.weights).max(axis=1)).clip(min=1),
            "threshold": layer.threshold,
            "beta": layer.leak / 2**layer.leak_shift,
        }
        for name, array in buffers.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float64))
        self.weights = nn.Parameter(torch.tensor(layer.weights) / self._weight_unit)
        self.bias = nn.Parameter(torch.tensor(layer.bias) / self.unit)

    @property
    def _weight_unit(self) -> Tensor:
        return self.unit[:, None] / self.layer.input_range[1]

    def quantize_parameters(self) -> tuple[Tensor, Tensor]:
        """Return the integer weights and biases, with straight-through gradients."""
        weights = (self.weights * self._weight_unit).clamp(-self.max_weight - 1, self.max_weight)
        bias = self.bias * self.unit
        return _attach_gradient(weights.round(), weights), _attach_gradient(bias.round(), bias)

    def export_layer(self) -> Layer:
        weights, bias = (
            tensor.detach().cpu().long().numpy() for tensor in self.quantize_parameters()
        )
        return replace(self.layer, weights=weights, bias=bias)


class TunableNetwork(nn.Module):
    """A differentiable form of an integer SCAE-SNN. Its spikes equal the golden model's."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        layer_types = [type(layer) for layer in network.layers]
        if layer_types != [Conv, Conv] + [Dense] * (len(layer_types) - 2):
            raise UserError("fine-tuning requires an SCAE-SNN: two convolutions, then dense layers")
        self.network = network
        self.tunable_layers = [TunableLayer(layer) for layer in network.layers]
        self.registered = nn.ModuleList(self.tunable_layers)  # a key prefix in the `.resume` file

    def export_network(self) -> Network:
        layers = tuple(tunable.export_layer() for tunable in self.tunable_layers)
        return replace(self.network, layers=layers)

    def forward(self, x: Tensor) -> ModelOutput:
        batch_size = len(x)
        max_code = self.network.layers[0].input_range[1]
        codes = (x[:, :, :, self.network.layout.rows] * max_code).round().double().transpose(0, 1)
        encoding = self._encode_rows(codes.flatten(1, 3))
        spikes = encoding.permute(1, 2, 0)
        spikes_by_layer = []
        for tunable in self.tunable_layers[2:]:
            layer = tunable.layer
            assert isinstance(layer, Dense)
            pooled = spikes.reshape(-1, layer.pool, layer.interleave * layer.channel_count).sum(1)
            vectors = pooled.view(-1, layer.column_count, layer.interleave).mT.reshape(
                batch_size, layer.step_count, layer.state_set_count, -1
            )
            currents = nn.functional.linear(vectors, *tunable.quantize_parameters())
            spikes = FusedLeakyLayer.apply(
                currents.transpose(0, 1), tunable.beta, tunable.threshold, tunable.unit, True
            ).transpose(0, 1)
            spikes_by_layer.append(spikes)
        counts = spikes[:, self.network.warmup_step_count :].sum(dim=(1, 2))
        return ModelOutput(counts.float(), spikes_by_layer, encoding)

    def _encode_rows(self, rows: Tensor) -> Tensor:
        input_conv, output_conv = self.tunable_layers[:2]
        assert isinstance(input_conv.layer, Conv) and isinstance(output_conv.layer, Conv)
        weights, bias = input_conv.quantize_parameters()
        # Scaled sums are inexact. The 0.5 offset prevents a spike when a sum equals the threshold.
        offset_bias = bias - input_conv.threshold - 0.5
        input_weights = torch.column_stack([weights, offset_bias]) / input_conv.unit[:, None]
        weights, bias = output_conv.quantize_parameters()
        output_weights = weights.view(-1, output_conv.layer.channel_count)
        patches = fast_forward.extract_patches(rows, input_conv.layer.kernel)
        products = FusedHiddenLayer.apply(patches, input_weights, output_weights, True)
        sums = fast_forward.overlap_add(products.view(len(weights), -1, *rows.shape[1:]))
        offset_sums = sums + (bias - output_conv.threshold)[:, None, None]
        threshold_distance = offset_sums / output_conv.unit[:, None, None]
        surrogate = threshold_distance * compute_surrogate_gradient(threshold_distance.detach())
        return _attach_gradient((threshold_distance > 0).double(), surrogate)


def _attach_gradient(value: Tensor, surrogate: Tensor) -> Tensor:
    """Return `value` with the gradient of `surrogate`: a straight-through estimator."""
    return value.detach() + (surrogate - surrogate.detach())


def finetune_network(
    network: Network,
    data: ExperimentData,
    output_path: Path,
    *,
    progress: ProgressWrapper = hide_progress,
) -> TrainingResult:
    """Write the fine-tuned network to `output_path`. An existing file becomes a numbered backup.

    The result has no quantization error (`distance`), since no float graph corresponds to it.
    """
    module = TunableNetwork(network)
    config = replace(data.config, learning_rate=data.config.learning_rate * _LEARNING_RATE_SCALE)
    resume_path = get_resume_path(output_path)
    best_epoch = fit_module(
        module,
        module,
        data.training_split,
        data.validation_split,
        config,
        resume_path=resume_path,
        run_key=data.compute_key(network.fingerprint, TRAINING_CONFIG_SCHEMA.encode(config)),
        progress=progress,
    )
    metadata = replace(
        network.about,
        source=f"{network.about.source}, fine-tuned",
        tuning_groups=(*network.about.tuning_groups, *data.groups.train),
    )
    tuned_network = replace(module.export_network(), about=metadata, distance=None)
    backup_path = create_backup(output_path)
    serialization.save_network(tuned_network, output_path)
    resume_path.unlink()
    return TrainingResult(best_epoch, backup_path)
