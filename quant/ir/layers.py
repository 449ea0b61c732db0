"""The layer types of both the float graph and the integer network.

A sample reaches a layer as one flat stream of values, and each layer type defines how that stream
divides into vectors. Arrays are float64 in a float graph, and int64 in an integer network.
"""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from spikegate.support.arrays import NumpyArray

BINARY_RANGE = (0, 1)
SIGNED_RANGE = (-1, 1)
CODE_RANGE = (0, 255)


class Reset(StrEnum):
    SUBTRACT = "subtract"
    ZERO = "zero"
    NONE = "none"
    SKIP = "skip"  # snnTorch's delayed zero in Synaptic and RLeaky; it also discards the input
    SUBTRACT_ONCE = "subtract-once"  # NIR's: immediate, and independent of the previous step


class Readout(StrEnum):
    """The output of the last layer that is summed over the steps to select the class."""

    SPIKE_COUNT = "spike_count"
    MEMBRANE = "membrane"


@dataclass(frozen=True, eq=False, kw_only=True)
class BaseLayer:
    """A weight matrix followed by leaky integrate-and-fire neurons.

    `state_set_count` sets of membrane potentials share the weights, and each set is updated
    `step_count` times per sample. A potential is multiplied by `leak / 2**leak_shift` in every
    step. With `synaptic_leak`, the weighted sum and the bias feed a synaptic current, which decays
    in the same way and feeds the membrane. `recurrent`, of shape (neurons, neurons), weights the
    layer's spikes of the previous step. `input_range` holds the inclusive bounds of one input.
    """

    name: str
    weights: NumpyArray  # (neurons, columns)
    bias: NumpyArray  # (neurons,), as are threshold and leak
    threshold: NumpyArray
    leak: NumpyArray
    leak_shift: int = 0
    reset: Reset = Reset.SUBTRACT
    reset_delay: bool = True
    synaptic_leak: NumpyArray | None = None
    recurrent: NumpyArray | None = None
    input_range: tuple[int, int] = BINARY_RANGE
    state_set_count: int = 1
    step_count: int = 1

    @property
    def neuron_count(self) -> int:
        return len(self.weights)

    @property
    def column_count(self) -> int:
        return self.weights.shape[1]

    @property
    def all_weights(self) -> NumpyArray:
        """`weights`, followed by the columns of `recurrent`."""
        return self.weights if self.recurrent is None else np.hstack([self.weights, self.recurrent])

    @property
    def is_stateless(self) -> bool:
        """True for a single step: a neuron is then a comparator, and stores no potential."""
        return self.step_count == 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv(BaseLayer):
    """A convolution along rows of `length` positions, zero-padded at both ends of each row.

    The stream is ordered by step, row, position and channel. Each row of a step is one state set.
    The columns of `weights` are ordered by tap, then channel.
    """

    kernel: int
    length: int

    @property
    def summary(self) -> str:
        return f"{self.channel_count} > {self.neuron_count}, kernel {self.kernel}"

    @property
    def channel_count(self) -> int:
        return self.column_count // self.kernel

    @property
    def column_range(self) -> tuple[int, int]:
        return self.input_range

    @property
    def input_size(self) -> int:
        return self.step_count * self.state_set_count * self.length * self.channel_count

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (self.step_count, self.state_set_count, self.length, self.neuron_count)


@dataclass(frozen=True, eq=False, kw_only=True)
class Dense(BaseLayer):
    """A fully connected layer that takes `state_set_count` vectors per step.

    `interleave` vectors arrive interleaved element by element, as the channels of a convolution do.
    `pool` adjacent inputs share one column of `weights`.

    With a `channel_count` above 1, which excludes `interleave`, one vector holds all of those
    interleaved channels. `pool` adjacent positions of a channel then share a column, and the
    columns are ordered by position, then channel.

    In the last layer, the readout ignores the first `warmup_step_count` steps.
    """

    pool: int = 1
    interleave: int = 1
    channel_count: int = 1
    warmup_step_count: int = 0

    @property
    def summary(self) -> str:
        sizes = f"{self.input_count} > {self.neuron_count}"
        return f"{sizes}, {self.state_set_count} sets" if self.state_set_count > 1 else sizes

    @property
    def input_count(self) -> int:
        return self.column_count * self.pool

    @property
    def column_range(self) -> tuple[int, int]:
        low, high = self.input_range
        return (low * self.pool, high * self.pool)

    @property
    def input_size(self) -> int:
        return self.step_count * self.state_set_count * self.input_count

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (self.step_count, self.state_set_count, self.neuron_count)


type Layer = Conv | Dense


def get_warmup_step_count(layer: Layer) -> int:
    """Return the number of steps that the readout ignores if `layer` is the last."""
    return layer.warmup_step_count if isinstance(layer, Dense) else 0
