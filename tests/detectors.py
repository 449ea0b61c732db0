"""Small event detectors for tests: two convolutions, pooling, and dense layers."""

import math
from dataclasses import dataclass, replace

import numpy as np

from quant.ir.event_rule import EventRule
from quant.ir.input import InputLayout
from quant.ir.layers import CODE_RANGE, Conv, Dense
from sensing.settings import PreprocessingConfig
from tests.networks import calibrate_biases, make_layer, make_network


@dataclass(frozen=True)
class DetectorShape:
    channel_counts: tuple[int, int] = (4, 3)  # the outputs of each convolution
    kernels: tuple[int, int] = (5, 1)
    window_count: int = 6
    row_count: int = 3
    length: int = 8
    pool: int = 8
    hidden_counts: tuple[int, ...] = (6,)
    class_count: int = 5
    windows_per_step: int = 1
    interleaved: bool = False  # each encoder output and window has a separate state set
    encoder_step_count: int = 1
    sample_hop: int = 2
    warmup_step_count: int = 0


def make_detector(shape, seed=0, sample_count=6):
    """Return a random network of `shape`, and `sample_count` inputs that activate every layer."""
    rng = np.random.default_rng(seed)
    preprocessing = PreprocessingConfig(
        packets=shape.length,
        window_hop=shape.length // 2,
        rows=shape.row_count,
        windows=shape.window_count,
        sample_hop=shape.sample_hop,
        bins=6,
    )
    layout = InputLayout(preprocessing.shape, (*range(shape.row_count),))
    codes = _make_codes(rng, (sample_count, *layout.shape))
    layers = [*_make_convolutions(shape, rng), *_make_dense_layers(shape, rng)]
    network = make_network(layout, *calibrate_biases(layout, layers, codes))
    about = replace(network.about, preprocessing=preprocessing, event_rule=EventRule())
    return replace(network, about=about), codes


def _make_codes(rng, shape):
    """Return noise in which some rows are constant, so that counts reach 0 and the pool size."""
    noise = rng.integers(0, 256, shape, np.uint8)
    is_constant = rng.random((shape[0], 1, *shape[2:4], 1)) < 0.4
    return np.where(is_constant, noise[..., :1], noise)


def _make_convolutions(shape, rng):
    input_counts = (2, shape.channel_counts[0])
    layers = [
        make_layer(
            Conv,
            f"conv{index}",
            rng.integers(-31, 32, (neuron_count, kernel * input_counts[index])),
            threshold=16,
            kernel=kernel,
            length=shape.length,
            state_set_count=shape.window_count * shape.row_count // shape.encoder_step_count,
            step_count=shape.encoder_step_count,
        )
        for index, (neuron_count, kernel) in enumerate(
            zip(shape.channel_counts, shape.kernels, strict=True)
        )
    ]
    return [replace(layers[0], input_range=CODE_RANGE), layers[1]]


def _make_dense_layers(shape, rng):
    output_count = shape.channel_counts[-1]
    if shape.interleaved:
        state_set_count = shape.windows_per_step * output_count
        vector_shape = (shape.row_count, shape.length)
        settings = {"interleave": output_count, "pool": shape.pool}
    else:
        state_set_count = 1
        vector_shape = (shape.windows_per_step, shape.row_count, shape.length, output_count)
        settings = {"channel_count": output_count, "pool": shape.pool}
    column_count = math.prod(vector_shape) // shape.pool
    layers = []
    for neuron_count in (*shape.hidden_counts, shape.class_count):
        if len(layers) == len(shape.hidden_counts):
            column_count *= state_set_count
            state_set_count = 1
        layers.append(
            make_layer(
                Dense,
                f"dense{len(layers)}",
                rng.integers(-31, 32, (neuron_count, column_count)),
                threshold=32 * settings.get("pool", 1),
                leak=rng.integers(8, 16, neuron_count),
                leak_shift=4,
                state_set_count=state_set_count,
                step_count=shape.window_count // shape.windows_per_step,
                **settings,
            )
        )
        column_count = neuron_count
        settings = {}
    return [*layers[:-1], replace(layers[-1], warmup_step_count=shape.warmup_step_count)]
