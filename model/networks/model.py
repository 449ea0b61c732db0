"""The paper's six models in plain snnTorch, and a conventional reference."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from model.networks.architecture import Architecture
from model.networks.autoencoders import ReluAutoencoder, SpikingAutoencoder
from model.networks.classifiers import ConvClassifier, DenseClassifier, build_baseline_cnn
from model.networks.doppler_cnn import build_doppler_cnn
from quant.importers.state_dict import MAX_CHECKPOINT_GB
from sensing.delta import encode_delta_spikes
from spikegate.support.errors import GIGABYTE, UserError

_MAX_PARAMETER_COUNT = MAX_CHECKPOINT_GB * GIGABYTE // torch.float32.itemsize


@dataclass(frozen=True)
class ModelOutput:
    scores: Tensor  # (batch, classes): spike counts, or the CNN's logits
    spikes: list[Tensor] = field(default_factory=list)  # per classifier layer
    encoding: Tensor | None = None
    reconstruction_error: Tensor | None = None  # mean squared error


class Model(nn.Module):
    """An optional encoder and a classifier. Submodule attribute names are checkpoint keys."""

    snn: Any  # a DenseClassifier or a ConvClassifier; absent in the CNN

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.autoencoder: SpikingAutoencoder | ReluAutoencoder | None = None
        if architecture.kind == "scae":
            self.autoencoder = SpikingAutoencoder(architecture)
        elif architecture.kind == "cae":
            self.autoencoder = ReluAutoencoder(architecture)

        if architecture.kind == "cnn":
            self.cnn = build_baseline_cnn(architecture)
        elif architecture.kind == "doppler-cnn":
            self.cnn = build_doppler_cnn(architecture)
        elif architecture.kind == "direct-conv":
            self.snn = ConvClassifier(architecture)
        else:
            self.snn = DenseClassifier(architecture)

    def encode(self, x: Tensor) -> Tensor | None:
        """Return the spike encoding of `x`, or None if the model classifies `x` directly."""
        if self.architecture.kind == "delta":
            return torch.from_numpy(encode_delta_spikes(x.cpu().numpy())).to(x.device)
        return self.autoencoder.encode(x) if self.autoencoder else None

    def classify(self, x: Tensor) -> ModelOutput:
        """Run the classifier on `x`, which is the encoding if the model has an encoder."""
        if not self.architecture.is_spiking:
            return ModelOutput(self.cnn(x))
        spikes = self.snn(x)
        return ModelOutput(spikes[-1][:, self.architecture.warmup_step_count :].sum(dim=1), spikes)

    def forward(self, x: Tensor, *, reconstruct: bool = False) -> ModelOutput:
        """`x` is (batch, channels, windows, rows, packets) in [0, 1].

        `reconstruct` also runs the decoder, to compute the reconstruction error.
        """
        encoding = self.encode(x)
        reconstruction_error = None
        if reconstruct and self.autoencoder and encoding is not None:
            reconstruction_error = nn.functional.mse_loss(self.autoencoder.decode(encoding), x)
        output = self.classify(x if encoding is None else encoding)
        return ModelOutput(output.scores, output.spikes, encoding, reconstruction_error)


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def check_model_size(architecture: Architecture) -> None:
    """Reject a model that exceeds the size limit of a checkpoint, without allocating it."""
    try:
        with torch.device("meta"):
            model = Model(architecture)
        if count_parameters(model) <= _MAX_PARAMETER_COUNT:
            return
    except RuntimeError as error:
        if "overflow" not in str(error):
            raise
    raise UserError(
        f"a model with hidden layers {architecture.hidden_sizes} on samples of "
        f"{architecture.shape} needs too much memory: the limit is {_MAX_PARAMETER_COUNT:,} "
        "parameters; reduce --hidden"
    )
