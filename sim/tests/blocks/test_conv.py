"""`Convolution` and `Encoder` against the golden model's interpreter."""

import numpy as np
import pytest

from quant.ir.input import InputLayout
from quant.ir.interpreter import run_layers
from quant.ir.layers import BINARY_RANGE, CODE_RANGE, Conv
from quant.packing.beats import get_input_bits
from rtl.unrolled.conv import Convolution
from rtl.unrolled.encoder import Encoder
from sim.tests.blocks.bench import INPUT_STALLS, NO_STALLS, check_stream, pack_fields
from tests.networks import make_layer

ROW_COUNT = 2
ROW_LENGTH = 6
SAMPLE_COUNT = 4


def make_conv(channel_count, kernel, input_range, step_count=1):
    """Return a layer of three neurons whose mean weighted sum is at the threshold."""
    weights = np.random.default_rng(kernel).integers(-9, 10, (3, kernel * channel_count))
    return make_layer(
        Conv,
        "conv",
        weights,
        bias=2 - weights.sum(axis=1) * input_range[1] // 2,
        threshold=2,
        leak=3,
        leak_shift=2,
        kernel=kernel,
        length=ROW_LENGTH,
        input_range=input_range,
        step_count=step_count,
        state_set_count=ROW_COUNT,
    )


def make_beats(layers, parallel_row_count=1):
    """Return random input payloads for `layers`, and the interpreter's output payloads."""
    first = layers[0]
    shape = (first.step_count, ROW_COUNT, ROW_LENGTH, first.channel_count)
    codes = np.random.default_rng(0).integers(0, first.input_range[1] + 1, (SAMPLE_COUNT, *shape))
    layout = InputLayout((first.step_count, first.input_size // first.step_count))
    samples = codes.reshape(SAMPLE_COUNT, *layout.shape).astype(np.uint8)
    spikes = run_layers(layout, layers, samples, spikes=[len(layers) - 1]).spikes[-1]
    assert 0.1 < spikes.mean() < 0.9

    def pack_positions(values, width):
        """A beat holds one position, in the order parallel row, step, channel."""
        values = values.reshape(
            SAMPLE_COUNT, first.step_count, -1, parallel_row_count, ROW_LENGTH, values.shape[-1]
        ).transpose(0, 2, 4, 3, 1, 5)
        beats = values.reshape(np.prod(values.shape[:3]), -1)
        return [pack_fields(beat, width) for beat in beats]

    return pack_positions(codes, get_input_bits(first)), pack_positions(spikes, 1)


@pytest.mark.parametrize(
    ("input_range", "step_count", "adders_per_stage"),
    [(CODE_RANGE, 1, 1), (CODE_RANGE, 2, 2), (BINARY_RANGE, 1, 1), (BINARY_RANGE, 3, 1)],
)
def test_convolution_matches_the_interpreter(input_range, step_count, adders_per_stage):
    layer = make_conv(2, 3, input_range, step_count)
    inputs, expected = make_beats([layer])
    dut = Convolution(layer, adders_per_stage)
    cycle_count = check_stream(dut, inputs, expected, [NO_STALLS, INPUT_STALLS])
    assert cycle_count == len(inputs) - 1 + dut.latency


@pytest.mark.parametrize(("kernel", "row_count"), [(3, 1), (5, 2)])
def test_encoder_matches_the_interpreter_under_stalls(kernel, row_count):
    layers = [make_conv(1, kernel, CODE_RANGE), make_conv(3, 3, BINARY_RANGE)]
    inputs, expected = make_beats(layers, row_count)
    dut = Encoder(layers, row_count)
    cycle_count = check_stream(dut, inputs * 3, expected * 3)
    flush_cycles = (3 * SAMPLE_COUNT - 1) * (kernel // 2) if kernel > 3 else 0
    assert cycle_count == 3 * len(inputs) - 1 + flush_cycles + dut.latency
