"""The integer network: the only input of the golden model and of the gateware generators."""

import hashlib
import json
import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from quant.ir.event_rule import EventRule
from quant.ir.input import InputLayout
from quant.ir.layer_schema import LAYOUT_SCHEMA, encode_layer
from quant.ir.layers import Conv, Dense, Layer, Readout, Reset, get_warmup_step_count
from quant.ir.limits import check_network_size
from quant.ir.ranges import MAX_MEMBRANE_BITS, compute_membrane_bounds
from sensing.settings import PreprocessingConfig
from spikegate.support.errors import UserError

FINGERPRINT_BYTES = 8
MAX_LEAK_SHIFT = 20
MAX_STEPS = 65_535  # the link sends a count in two bytes


@dataclass(frozen=True)
class QuantizationError:
    """The measured difference between an integer network and its float graph."""

    inputs: str  # the name of the samples that it was measured on
    samples: int
    clear_samples: int  # those on which float's two highest counts differ by `margin` or more
    class_agreement: float | None  # on the clear samples; None if there are none
    count_error: float  # mean absolute
    encoder_agreement: float | None  # None without an encoder
    margin: float = 3.0
    relative_error: float | None = None  # the summed count error over the summed float counts
    limits_waived: bool = False


@dataclass(frozen=True)
class NetworkMetadata:
    """The provenance, labels, input units and event rule. None of it affects a sample's counts."""

    source: str
    labels: tuple[str, ...]
    assumed: dict[str, str] = field(default_factory=dict)
    preprocessing: PreprocessingConfig | None = None
    input_full_scale: float = 1.0  # the float input that the largest code represents
    tuning_groups: tuple[str, ...] = ()  # of the clips that it was fine-tuned on
    event_rule: EventRule | None = None  # present if the network is an event detector

    def require_preprocessing(self) -> PreprocessingConfig:
        if self.preprocessing is None:
            raise UserError(
                f"{self.source} does not say how its recordings were preprocessed, "
                "so it takes prepared samples only"
            )
        return self.preprocessing


@dataclass(frozen=True, eq=False)
class Network:
    """An integer network. It is validated on construction, so its users need no further checks."""

    layout: InputLayout
    layers: tuple[Layer, ...]
    about: NetworkMetadata
    readout: Readout = Readout.SPIKE_COUNT
    distance: QuantizationError | None = None

    def __post_init__(self) -> None:
        _check_structure(self.layout, self.layers)
        check_network_size(self.layout.shape, self.layers)
        stream_size = self.layout.flatten_samples(np.zeros((1, *self.layout.shape), np.bool_)).size
        for layer in self.layers:
            _check_layer(layer, stream_size)
            stream_size = math.prod(layer.output_shape)
        last_layer = self.layers[-1]
        if not isinstance(last_layer, Dense) or last_layer.state_set_count != 1:
            raise UserError(
                f"{last_layer.name}: the last layer must be dense, with one set of membranes"
            )
        if len(self.about.labels) != last_layer.neuron_count:
            raise UserError(
                f"{len(self.about.labels)} labels for {last_layer.neuron_count} classes"
            )
        if rule := self.about.event_rule:
            self.about.require_preprocessing()
            if (rule.background_class or 0) >= last_layer.neuron_count:
                raise UserError(
                    f"background_class is {rule.background_class}, "
                    f"and there are {last_layer.neuron_count} classes"
                )
        if (preprocessing := self.about.preprocessing) and preprocessing.shape != self.layout.shape:
            raise UserError(
                f"the preprocessing makes samples of shape {preprocessing.shape}, "
                f"and the network takes {self.layout.shape}"
            )

    @property
    def step_count(self) -> int:
        return self.layers[-1].step_count

    @property
    def warmup_step_count(self) -> int:
        """The first steps of a sample, which the readout ignores."""
        return get_warmup_step_count(self.layers[-1])

    @property
    def classes(self) -> int:
        return self.layers[-1].neuron_count

    @property
    def sample_range(self) -> tuple[int, int]:
        return self.layout.get_sample_range(self.layers[0])

    @cached_property
    def count_range(self) -> range:
        """The range of the readout value of one class."""
        step_range = (
            compute_membrane_bounds(self.layers[-1]).range
            if self.readout is Readout.MEMBRANE
            else range(2)
        )
        return range(self.step_count * step_range[0], self.step_count * step_range[-1] + 1)

    @property
    def count_bytes(self) -> int:
        """Bytes per readout value in a result. The values of a membrane readout are signed."""
        if self.readout is Readout.SPIKE_COUNT:
            return 2
        return max(2, max(-self.count_range.start, self.count_range.stop).bit_length() // 8 + 1)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that affects the result, which excludes `about` and `distance`."""
        return self._compute_hash(include_values=True)

    @cached_property
    def shape_fingerprint(self) -> str:
        """Like `fingerprint`, but without the values of weights, biases, thresholds and leaks."""
        return self._compute_hash(include_values=False)

    def _compute_hash(self, *, include_values: bool) -> str:
        layout_values = list(LAYOUT_SCHEMA.encode(self.layout).values())
        digest = hashlib.sha256(json.dumps([layout_values, self.readout]).encode())
        for layer in self.layers:
            settings, arrays = encode_layer(layer)
            del settings["name"]
            shapes = {name: array.shape for name, array in arrays.items()}
            digest.update(json.dumps([settings, shapes], sort_keys=True).encode())
            if include_values:
                for name in sorted(arrays):
                    digest.update(arrays[name].astype("<i8").tobytes())
        return digest.digest()[:FINGERPRINT_BYTES].hex()


def _check_structure(layout: InputLayout, layers: tuple[Layer, ...]) -> None:
    """Refuse a layout or a weight array from which no size can be computed."""
    if len(layout.shape) not in (2, 4):
        raise UserError(f"the sample shape {layout.shape} must have 2 or 4 dimensions")
    if layout.is_windowed and not (layout.rows and max(layout.rows) < layout.shape[2]):
        raise UserError(f"rows {layout.rows} must be indices into {layout.shape[2]} rows")
    if not layers:
        raise UserError("a network needs at least one layer")
    for layer in layers:
        if np.ndim(layer.weights) != 2 or not layer.weights.size:
            raise UserError(f"{layer.name}: weights must be a matrix with at least one element")
        if layer.recurrent is not None and np.shape(layer.recurrent) != (layer.neuron_count,) * 2:
            raise UserError(f"{layer.name}: recurrent must be int64 {(layer.neuron_count,) * 2}")


def _check_layer(layer: Layer, input_size: int) -> None:
    def require(condition: bool | np.bool_, message: str) -> None:
        if not condition:
            raise UserError(f"{layer.name}: {message}")

    is_first_order = layer.synaptic_leak is None and layer.recurrent is None
    require(
        is_first_order or isinstance(layer, Dense), "only dense layers can be synaptic or recurrent"
    )
    required_delay = {Reset.SKIP: True, Reset.SUBTRACT_ONCE: False}.get(
        layer.reset, layer.reset_delay
    )
    require(
        required_delay == layer.reset_delay,
        f"reset {layer.reset} needs reset_delay={required_delay}",
    )
    shapes = {
        "weights": (layer.neuron_count, layer.column_count),
        "recurrent": (layer.neuron_count,) * 2,
    }
    for name, array in encode_layer(layer)[1].items():
        shape = shapes.get(name, (layer.neuron_count,))
        require(array.dtype == np.int64 and array.shape == shape, f"{name} must be int64 {shape}")
        require(np.abs(array.astype(float)).max() < 2**MAX_MEMBRANE_BITS, f"{name} is too large")
        array.flags.writeable = False
    require(layer.input_size == input_size, f"takes {layer.input_size} values, not {input_size}")
    require(layer.input_range[0] <= 0 < layer.input_range[1], "input_range must include 0 and 1")
    require(layer.step_count <= MAX_STEPS, f"{layer.step_count} steps are more than {MAX_STEPS}")
    require(layer.threshold.min() >= 0, "a threshold is negative")
    require(0 <= layer.leak_shift <= MAX_LEAK_SHIFT, f"leak bits must be 0 to {MAX_LEAK_SHIFT}")
    for leak in (layer.leak, layer.synaptic_leak):
        is_in_range = leak is None or 0 <= leak.min() <= leak.max() <= 1 << layer.leak_shift
        require(is_in_range, "a leak lies outside 0 to 1")
    if isinstance(layer, Conv):
        require(layer.kernel % 2 == 1, f"an even kernel ({layer.kernel}) is not supported")
        require(
            layer.column_count % layer.kernel == 0,
            "kernel must divide the number of weight columns",
        )
    else:
        require(layer.warmup_step_count < layer.step_count, "warmup_step_count leaves no step")
        require(layer.pool.bit_count() == 1, "pool must be a power of two")
        require(
            layer.state_set_count % layer.interleave == 0, "interleave must divide state_set_count"
        )
        require(
            layer.channel_count == 1 or layer.interleave == 1,
            "channel_count and interleave cannot both exceed 1",
        )
        require(
            layer.column_count % layer.channel_count == 0,
            "channel_count must divide the number of weight columns",
        )
    require(
        compute_membrane_bounds(layer).bits <= MAX_MEMBRANE_BITS,
        f"in the worst case a membrane would need over {MAX_MEMBRANE_BITS} bits, the limit; "
        "use fewer steps, more leak or narrower weights",
    )
