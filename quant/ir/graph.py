"""The float graph: a trained network in float64, as importers produce it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from quant.ir.input import InputLayout
from quant.ir.interpreter import Trace, run_layers
from quant.ir.layers import Conv, Dense, Layer, Readout, Reset
from quant.ir.limits import check_layer_size, check_network_size
from quant.ir.network import NetworkMetadata
from spikegate.support.arrays import NumpyArray


@dataclass(frozen=True, eq=False)
class BatchNorm:
    """Batch normalization in eval mode. Each array has one value per neuron.

    It applies to a layer's weighted input sum plus its bias, and not to the recurrent input.
    """

    mean: NumpyArray
    variance: NumpyArray
    weight: NumpyArray
    bias: NumpyArray
    epsilon: float


@dataclass(frozen=True)
class AveragePooling:
    """Average pooling, without padding, of each input vector of a dense layer.

    Each field is a pair: along the rows, and along the packets.
    """

    input_shape: tuple[int, int]
    kernel: tuple[int, int]
    stride: tuple[int, int]

    def __post_init__(self) -> None:
        # Folding builds the pooling as a matrix.
        input_size = math.prod(self.input_shape)
        check_layer_size("pooling", input_size, max(self.output_size, *self.input_shape))

    @property
    def output_size(self) -> int:
        axes = zip(self.input_shape, self.kernel, self.stride, strict=True)
        return math.prod(len(range(0, size - kernel + 1, stride)) for size, kernel, stride in axes)


@dataclass(frozen=True, eq=False)
class FloatGraph:
    """A chain of float layers. Its input is in code units: 1.0 in training is 255 here.

    `batch_norms` and `poolings` map the index of a layer to an operation that is not yet folded
    into its weights. An importer attaches them, and `quant.passes` folds them. Only a graph without
    them can be run or quantized.
    """

    layout: InputLayout
    layers: tuple[Layer, ...]
    about: NetworkMetadata
    readout: Readout = Readout.SPIKE_COUNT
    # The end of the error message for an output that never fires.
    silence_cause: str = (
        "The network may be untrained, or its input in other units than in training; "
        "real samples, with --calibrate or as the example, show whether it fires"
    )
    batch_norms: Mapping[int, BatchNorm] = field(default_factory=dict)
    poolings: Mapping[int, AveragePooling] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_network_size(self.layout.shape, self.layers)

    @property
    def sample_range(self) -> tuple[int, int]:
        return self.layout.get_sample_range(self.layers[0])

    def run(
        self, levels: NumpyArray, spikes: Sequence[int] = (), membranes: Sequence[int] = ()
    ) -> Trace:
        """Run `levels`, and record the layers at the indices in `spikes` and `membranes`."""
        if self.batch_norms or self.poolings:
            raise ValueError("batch_norms and poolings are not folded; call apply_passes first")
        return run_layers(
            self.layout,
            self.layers,
            levels,
            spikes=spikes,
            membranes=membranes,
            readout=self.readout,
        )

    @property
    def encoder(self) -> tuple[Conv, ...]:
        return tuple(layer for layer in self.layers if isinstance(layer, Conv))


def make_linear_layer(name: str, weights: NumpyArray, bias: NumpyArray, step_count: int) -> Dense:
    """Return a layer whose membrane potentials are `weights @ input + bias` in every step."""
    zeros = np.zeros(len(weights))
    return Dense(
        name=name,
        weights=weights,
        bias=bias,
        threshold=zeros,
        leak=zeros,
        reset=Reset.NONE,
        step_count=step_count,
    )


def select_reset(layer: Dense, mechanism: str) -> Reset:
    """Return the reset that snnTorch applies to `layer` for its `reset_mechanism`."""
    is_first_order = layer.synaptic_leak is None and layer.recurrent is None
    if mechanism == "zero" and layer.reset_delay and not is_first_order:
        return Reset.SKIP
    return {"subtract": Reset.SUBTRACT, "zero": Reset.ZERO, "none": Reset.NONE}[mechanism]


def build_pooling_matrix(size: int, kernel: int, stride: int) -> NumpyArray:
    """Return the matrix that average-pools a vector of `size` values."""
    offsets = np.arange(size) - np.arange(0, size - kernel + 1, stride)[:, None]
    return ((offsets >= 0) & (offsets < kernel)) / kernel
