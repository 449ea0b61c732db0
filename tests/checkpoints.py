"""Small SCAE-SNNs in snnTorch, as references for the importers and the quantizer."""

from dataclasses import replace

import numpy as np
import torch

from model.networks.architecture import ARCHITECTURE_SCHEMA, Architecture
from model.networks.model import Model
from model.training.checkpoint import save_checkpoint
from quant.analysis.synthetic_inputs import generate_synthetic_inputs
from quant.importers.checkpoint_metadata import CheckpointMetadata
from quant.importers.settings import Settings
from quant.ir.input import InputLayout
from sensing.settings import PreprocessingConfig

SMALL = Architecture(
    shape=(2, 24, 4, 16),
    class_count=3,
    step_count=12,
    encoder_channel_count=12,
    hidden_sizes=(10, 14),
)
SMALL_DETECTOR = replace(
    SMALL,
    kernel_size=5,
    encoder_output_count=3,
    output_kernel_size=1,
    pool_kernel=(1, 16),
    pool_stride=(1, 16),
    has_joint_channels=True,
    has_neuron_betas=True,
    warmup_step_count=4,
)


def get_import_settings(architecture, **changes):
    _, window_count, row_count, packet_count = architecture.shape
    settings = Settings(
        encoder_steps=architecture.encoder_step_count,
        windows=window_count,
        rows=row_count,
        packets=packet_count,
        pool_kernel=architecture.pool_kernel,
        pool_stride=architecture.pool_stride,
    )
    return replace(settings, **changes)


def generate_inputs(architecture, sample_count=12, seed=7):
    layout = InputLayout(architecture.shape, tuple(range(architecture.shape[2])))
    return generate_synthetic_inputs(layout, (0, 255), sample_count, seed).levels


def make_active_model(architecture=SMALL, seed=0):
    """Return an untrained model with calibrated batch norm, in which every layer fires."""
    torch.manual_seed(seed)
    model = Model(architecture)
    with torch.no_grad():
        encoder = model.autoencoder
        for norm in (encoder.enc_bn1, encoder.enc_bn2) if encoder else ():
            norm.momentum = None
            norm.weight.uniform_(0.8, 1.4)
            norm.bias.uniform_(0, 0.6)
        for linear, _ in model.snn.layers:
            linear.weight *= 2
            linear.bias += 0.1
        model.snn.fc_out.bias += 0.3
        model(torch.from_numpy(generate_inputs(architecture) / np.float32(255)))
    return model.eval()


def compute_counts(model, codes):
    with torch.no_grad():
        return model(torch.from_numpy(codes / np.float32(255))).scores.numpy()


def save_with_metadata(model, path):
    _, window_count, row_count, packet_count = model.architecture.shape
    preprocessing = PreprocessingConfig(packet_count, rows=row_count, windows=window_count)
    labels = tuple(map(str, range(model.architecture.class_count)))
    stored_architecture = ARCHITECTURE_SCHEMA.encode(model.architecture)
    save_checkpoint(model, CheckpointMetadata(stored_architecture, labels, preprocessing, {}), path)
    return path


def save_state_dict(model, path, **changes):
    state = model.state_dict() | changes
    torch.save({key: value for key, value in state.items() if value is not None}, path)
    return path
