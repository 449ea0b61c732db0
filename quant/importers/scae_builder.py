"""Builds the float graph of one of the paper's models from a state dict with its authors' keys."""

from dataclasses import fields, replace
from itertools import pairwise
from typing import Any

import numpy as np

from quant.importers.settings import Settings
from quant.importers.state_dict import StateDictReader
from quant.ir.graph import AveragePooling, BatchNorm, FloatGraph
from quant.ir.input import InputLayout
from quant.ir.layers import BINARY_RANGE, CODE_RANGE, SIGNED_RANGE, Conv, Dense, Reset
from quant.ir.limits import check_layer_size, check_sample_size
from quant.ir.network import NetworkMetadata
from sensing.settings import DISC, DISC_LABELS
from spikegate.support.errors import UserError

# It limits the gain for an input that is nearly constant, and so the range of the weights.
INPUT_NORM_EPSILON = 1e-3

_IGNORED_KEY_PATTERNS = (r"autoencoder\.dec_\w+\.\w+", r".*\.num_batches_tracked")
_RESETS = (Reset.SUBTRACT, Reset.ZERO, Reset.NONE)  # indexed by snnTorch's reset_mechanism_val
_UNTRAINED_BETA = 0.9
_BATCH_NORM_EPSILON = 1e-5
_CHANNEL_COUNT = 2  # real and imaginary
_INPUT_CODINGS = ("delta", "raw")
_REFERENCE_STEP_COUNT = 29
# The settings of the code that the paper's authors published.
_REFERENCE_SETTINGS = Settings(
    encoder_steps=1,
    windows=DISC.windows,
    rows=DISC.rows,
    packets=DISC.packets,
    pool_kernel=(1, 4),
    pool_stride=(2, 2),
    reset_delay=True,
)


class ScaeGraphBuilder:
    """Reads the layers in order, because each one sets `input_scale` for the next."""

    def __init__(
        self, tensors: StateDictReader, settings: Settings, has_joint_channels: bool = False
    ) -> None:
        self.tensors = tensors
        self.has_joint_channels = has_joint_channels
        given = {field.name: getattr(settings, field.name) for field in fields(settings)}
        self.assumed = [name for name, value in given.items() if value is None and name != "input"]
        self.settings: Any = replace(
            settings, **{name: getattr(_REFERENCE_SETTINGS, name) for name in self.assumed}
        )
        self.input_scale = 1 / CODE_RANGE[1]  # the float value of one unit of the next input

    def build_graph(self, source: str, labels: tuple[str, ...] | None) -> FloatGraph:
        """Return the graph with its batch norms and its pooling unfolded."""
        self._check_architecture()
        settings = self.settings
        plane_shape = (settings.windows, settings.rows, settings.packets)
        check_sample_size((_CHANNEL_COUNT, *plane_shape))
        is_delta = settings.input == "delta"
        encoder: list[Conv] = []
        batch_norms: dict[int, BatchNorm] = {}
        if settings.input:
            if is_delta:
                self.input_scale = 1
            channel_count = _CHANNEL_COUNT
            classifier = self._read_classifier(channel_count)
            input_range = SIGNED_RANGE if is_delta else CODE_RANGE
            classifier[0] = replace(classifier[0], input_range=input_range, interleave=1)
            self.assumed = [name for name in self.assumed if name != "encoder_steps"]
        else:
            first_conv, batch_norms[0] = self._read_conv(1, CODE_RANGE)
            second_conv, batch_norms[1] = self._read_conv(2, BINARY_RANGE, first_conv.neuron_count)
            encoder = [first_conv, second_conv]
            channel_count = first_conv.channel_count
            classifier = self._read_classifier(second_conv.neuron_count)
        poolings = {len(encoder): self._build_pooling(classifier[0])}
        self.tensors.check_all_read(_IGNORED_KEY_PATTERNS)

        shape = (channel_count, *plane_shape)
        rows = tuple(range(settings.rows))
        return FloatGraph(
            InputLayout(shape, rows, planar=bool(settings.input), delta=is_delta),
            (*encoder, *classifier),
            self._build_metadata(source, labels, shape, classifier[-1].neuron_count),
            batch_norms=batch_norms,
            poolings=poolings,
        )

    def _build_metadata(
        self, source: str, labels: tuple[str, ...] | None, shape: tuple[int, ...], class_count: int
    ) -> NetworkMetadata:
        settings = self.settings
        assumed = {name.replace("_", " "): str(getattr(settings, name)) for name in self.assumed}
        if not settings.input:
            assumed["batch norm epsilon"] = str(_BATCH_NORM_EPSILON)
        preprocessing = None
        if shape == DISC.shape and class_count == len(DISC_LABELS):
            if labels is None:
                labels = DISC_LABELS
                assumed["labels"] = ", ".join(labels)
            preprocessing = DISC
            assumed["preprocessing"] = "DISC's"
        labels = labels or tuple(map(str, range(class_count)))
        return NetworkMetadata(source, labels, assumed, preprocessing)

    def _check_architecture(self) -> None:
        tensors = self.tensors
        settings = self.settings
        if "autoencoder.encoder.0.weight" in tensors:
            raise UserError("a CAE-SNN's ReLU encoder needs multipliers, so it is not supported")
        if "snn.convs.0.weight" in tensors:
            raise UserError("Direct-SNN-Conv has millions of weights, more than these FPGAs hold")
        if "snn.fc_in.weight" not in tensors:
            raise UserError(
                "not one of the paper's spiking models: snn.fc_in.weight is missing. "
                "`spikegate.export_module` takes other snnTorch networks"
            )
        if "autoencoder.enc_conv1.weight" in tensors:
            if settings.input:
                raise UserError("has an encoder, and --input is for a classifier without one")
        elif settings.input not in _INPUT_CODINGS:
            raise UserError("has no encoder; specify its input with --input delta or --input raw")
        if "encoder_steps" in self.assumed:
            # With one step the encoder's betas get no gradient and keep their initial value.
            for key in ("autoencoder.enc_lif1.beta", "autoencoder.enc_lif2.beta"):
                if key in tensors and not tensors.is_constant(key, _UNTRAINED_BETA):
                    raise UserError(
                        f"{key} is not {_UNTRAINED_BETA}, so the encoder may have had more than "
                        "one step; give --encoder-steps"
                    )
        if settings.windows % settings.encoder_steps:
            raise UserError(
                f"{settings.windows} windows do not divide into {settings.encoder_steps} "
                "encoder steps"
            )

    def _read_conv(
        self, number: int, input_range: tuple[int, int], channel_count: int | None = None
    ) -> tuple[Conv, BatchNorm]:
        """Read encoder layer `number`. It must take `channel_count` channels, if that is given."""
        tensors = self.tensors
        settings = self.settings
        conv_key, norm_key, lif_key = (
            f"autoencoder.enc_{kind}{number}" for kind in ("conv", "bn", "lif")
        )
        weights = tensors.read_array(f"{conv_key}.weight")
        if weights.ndim != 5 or weights.shape[2:4] != (1, 1) or weights.shape[4] % 2 == 0:
            raise UserError(
                f"{conv_key}.weight has shape {weights.shape}; its kernel must be (1, 1, odd)"
            )
        if channel_count and weights.shape[1] != channel_count:
            raise UserError(
                f"{conv_key}.weight takes {weights.shape[1]} channels, not {channel_count}"
            )
        neuron_count = len(weights)
        variance = tensors.read_vector(f"{norm_key}.running_var", neuron_count)
        if variance.min() < 0:
            raise UserError(f"{norm_key}.running_var is negative")
        batch_norm = BatchNorm(
            mean=tensors.read_vector(f"{norm_key}.running_mean", neuron_count),
            variance=variance,
            weight=tensors.read_vector(f"{norm_key}.weight", neuron_count, 1.0),
            bias=tensors.read_vector(f"{norm_key}.bias", neuron_count, 0.0),
            epsilon=_BATCH_NORM_EPSILON,
        )
        layer = Conv(
            name=f"enc_conv{number}",
            weights=weights.swapaxes(1, 4).reshape(neuron_count, -1) * self.input_scale,
            bias=tensors.read_vector(f"{conv_key}.bias", neuron_count, 0.0),
            input_range=input_range,
            step_count=settings.encoder_steps,
            state_set_count=settings.windows // settings.encoder_steps * settings.rows,
            kernel=weights.shape[4],
            length=settings.packets,
            # On a 5-D input, a vector of betas would run along the packets, not the channels.
            **self._read_neuron_parameters(lif_key, neuron_count, per_neuron=False),
        )
        return layer, batch_norm

    def _read_classifier(self, channel_count: int) -> list[Dense]:
        suffixes = ("hidden", *(f"hidden{number}" for number in range(1, 10)))
        hidden_names = [name for name in suffixes if f"snn.fc_{name}.weight" in self.tensors]
        layers = [self._read_dense(f"fc_{name}", f"lif_{name}") for name in ("in", *hidden_names)]
        output_layer = self._read_dense(
            "fc_out", "lif_out" if "snn.lif_out.beta" in self.tensors else "li_out"
        )
        if self.input_scale != 1:
            raise UserError("the last layer's graded_spikes_factor must be 1: spikes are counted")
        for previous, layer in pairwise(layers):
            if layer.column_count != previous.neuron_count:
                raise UserError(
                    f"snn.{layer.name}.weight takes {layer.column_count} inputs, "
                    f"not {previous.neuron_count}"
                )
        if self.has_joint_channels:
            layers[0] = replace(self._fold_input_norm(layers[0]), channel_count=channel_count)
            channel_count = 1  # as separate vectors
        state_set_count, windows_per_step = self._infer_step_shape(
            output_layer, layers[-1].neuron_count, channel_count
        )
        step_count = self.settings.windows // windows_per_step
        # PyTorch orders a step's vectors by channel, then window. The stream is window-major.
        window_major = output_layer.weights.reshape(
            output_layer.neuron_count, channel_count, windows_per_step, -1
        ).swapaxes(1, 2)
        layers[0] = replace(layers[0], interleave=channel_count)
        return [
            *(
                replace(layer, state_set_count=state_set_count, step_count=step_count)
                for layer in layers
            ),
            replace(
                output_layer,
                weights=window_major.reshape(output_layer.neuron_count, -1),
                step_count=step_count,
            ),
        ]

    def _fold_input_norm(self, layer: Dense) -> Dense:
        """Return `layer` with the standardization of its inputs folded in."""
        mean, variance = (
            self.tensors.read_vector(f"snn.input_norm.running_{name}", layer.column_count)
            for name in ("mean", "var")
        )
        if variance.min() < 0:
            raise UserError("snn.input_norm.running_var is negative")
        weights = layer.weights / np.sqrt(variance + INPUT_NORM_EPSILON)
        return replace(layer, weights=weights, bias=layer.bias - weights @ mean)

    def _infer_step_shape(
        self, output_layer: Dense, neuron_count: int, channel_count: int
    ) -> tuple[int, int]:
        """Return the vectors and the windows per step, from the width of `output_layer`."""
        windows_per_step, remainder = divmod(
            output_layer.column_count, neuron_count * channel_count
        )
        if remainder:
            raise UserError(
                f"snn.fc_out.weight takes {output_layer.column_count} inputs, "
                f"which is not a multiple of {channel_count} channels of {neuron_count} neurons"
            )
        window_count = self.settings.windows
        is_assumed = "windows" in self.assumed
        step_count, remainder = divmod(window_count, windows_per_step)
        if remainder or (is_assumed and step_count != _REFERENCE_STEP_COUNT):
            constraint = f" in {_REFERENCE_STEP_COUNT} steps" if is_assumed else ""
            raise UserError(
                f"a step has {windows_per_step} windows, which does not fit a sample of "
                f"{window_count}{constraint}; specify the windows per sample with --windows"
            )
        return windows_per_step * channel_count, windows_per_step

    def _read_dense(self, name: str, lif_name: str) -> Dense:
        weights = self.tensors.read_array(f"snn.{name}.weight")
        if weights.ndim != 2 or not weights.size:
            raise UserError(f"snn.{name}.weight has shape {weights.shape}; it must be a matrix")
        check_layer_size(f"snn.{name}", *weights.shape[::-1])
        return Dense(
            name=name,
            weights=weights * self.input_scale,
            bias=self.tensors.read_vector(f"snn.{name}.bias", len(weights), 0.0),
            **self._read_neuron_parameters(f"snn.{lif_name}", len(weights), per_neuron=True),
        )

    def _read_neuron_parameters(
        self, lif_key: str, neuron_count: int, *, per_neuron: bool
    ) -> dict[str, Any]:
        tensors = self.tensors
        threshold, beta = (
            np.resize(
                tensors.read_vector(f"{lif_key}.{name}", neuron_count if per_neuron else 1),
                neuron_count,
            )
            for name in ("threshold", "beta")
        )
        if threshold.min() < 0:
            raise UserError(f"{lif_key}.threshold is negative, which is not supported")
        mechanism = tensors.read_vector(f"{lif_key}.reset_mechanism_val", 1, 0).item()
        if mechanism not in range(len(_RESETS)):
            raise UserError(f"{lif_key}.reset_mechanism_val is {mechanism:g}, not 0, 1 or 2")
        self.input_scale = tensors.read_vector(f"{lif_key}.graded_spikes_factor", 1, 1.0).item()
        return {
            "threshold": threshold,
            "leak": beta.clip(0, 1),
            "reset": _RESETS[int(mechanism)],
            "reset_delay": self.settings.reset_delay,
        }

    def _build_pooling(self, layer: Dense) -> AveragePooling:
        """Return the pooling that feeds `layer`. A state dict does not record it."""
        settings = self.settings
        input_shape = (settings.rows, settings.packets)
        pooling = AveragePooling(input_shape, settings.pool_kernel, settings.pool_stride)
        value_count = pooling.output_size * layer.channel_count
        if value_count != layer.column_count:
            raise UserError(
                f"pooling {input_shape} with kernel {pooling.kernel} and stride {pooling.stride} "
                f"leaves {value_count} values, but snn.fc_in takes {layer.column_count}; "
                "specify --rows, --packets, --pool-kernel and --pool-stride"
            )
        return pooling
