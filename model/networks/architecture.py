"""The hyperparameters that define a model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from quant.importers.checkpoint_metadata import ARCHITECTURE_FIELDS
from sensing.defaults import select_step_count
from spikegate.support.errors import UserError
from spikegate.support.schema import Schema

# By model kind, as the paper reports them: dense layer sizes, or convolution channel counts.
DEFAULT_HIDDEN_SIZES = {
    "scae": (64, 128),
    "cae": (64, 128),
    "delta": (64, 128),
    "direct-lin": (64, 128, 256),
    "direct-conv": (64, 128, 256),
    "cnn": (8, 16, 32, 64, 128, 128),
    "doppler-cnn": (16, 32, 32),  # not in the paper
}
MODEL_KINDS = tuple(DEFAULT_HIDDEN_SIZES)
_AUTOENCODER_KINDS = ("scae", "cae")


@dataclass(frozen=True)
class Architecture:
    """The defaults are the SCAE-SNN as its authors' code builds it, with DISC's sample shape."""

    kind: str = "scae"
    shape: tuple[int, int, int, int] = (2, 232, 10, 64)  # channels, windows, rows, packets
    class_count: int = 4
    step_count: int = 0  # 0 selects the result of `select_step_count`
    hidden_sizes: tuple[int, ...] = ()  # () selects `DEFAULT_HIDDEN_SIZES[kind]`
    encoder_step_count: int = 1
    encoder_channel_count: int = 64
    kernel_size: int = 3
    encoder_output_count: int = 2
    output_kernel_size: int = 0  # of the encoder's second convolution; 0 selects `kernel_size`
    has_joint_channels: bool = False  # the first dense layer reads all channels in one vector
    has_neuron_betas: bool = False  # each hidden dense neuron learns a separate beta
    warmup_step_count: int = 0  # the first steps, whose output spikes are not counted
    tau: float = 0.4  # the CAE's spike threshold
    pool_kernel: tuple[int, int] = (1, 4)  # along rows and packets
    pool_stride: tuple[int, int] = (2, 2)

    def __post_init__(self) -> None:
        check_model_kind(self.kind)
        _, window_count, _, packet_count = self.shape
        object.__setattr__(self, "step_count", self.step_count or select_step_count(window_count))
        object.__setattr__(
            self, "hidden_sizes", self.hidden_sizes or DEFAULT_HIDDEN_SIZES[self.kind]
        )
        object.__setattr__(self, "output_kernel_size", self.output_kernel_size or self.kernel_size)
        for step_count in (self.step_count, self.encoder_step_count):
            if step_count < 1 or window_count % step_count:
                raise UserError(
                    f"{window_count} windows do not divide into {step_count} steps; "
                    "--windows must be a multiple of --steps and of --encoder-steps"
                )
        for name, size in (
            ("kernel", self.kernel_size),
            ("output kernel", self.output_kernel_size),
        ):
            if size % 2 == 0 or not 0 < size < 2 * packet_count:
                raise UserError(
                    f"{name} must be odd and below twice the {packet_count} packets per window; "
                    f"got {size}"
                )
        if self.warmup_step_count >= self.step_count:
            raise UserError(
                f"--warmup-steps must be below the {self.step_count} steps; "
                f"got {self.warmup_step_count}"
            )
        if self.kind not in _AUTOENCODER_KINDS and (
            self.has_joint_channels or self.encoder_output_count != self.shape[0]
        ):
            raise UserError(
                f"--joint-channels and --encoder-outputs require an autoencoder, "
                f"and {self.kind} has none"
            )
        if (
            self.kind == "direct-conv"
            and len(self.hidden_sizes) * (self.kernel_size - 1) >= packet_count
        ):
            raise UserError(
                f"{len(self.hidden_sizes)} unpadded convolutions with kernel {self.kernel_size} "
                f"require more than {packet_count} packets per window"
            )
        window_shape = self.shape[2:]
        if any(size < kernel for size, kernel in zip(window_shape, self.pool_kernel, strict=True)):
            raise UserError(
                f"window shape {window_shape} is too small for pool_kernel {self.pool_kernel}"
            )

    @property
    def windows_per_step(self) -> int:
        return self.shape[1] // self.step_count

    @property
    def is_spiking(self) -> bool:
        return self.kind not in ("cnn", "doppler-cnn")

    @property
    def channels_per_vector(self) -> int:
        """The encoding's channels in one input vector of the first dense layer."""
        return self.encoder_output_count if self.has_joint_channels else 1

    @property
    def pooled_size(self) -> int:
        """The number of values per channel and window after pooling."""
        axes = zip(self.shape[2:], self.pool_kernel, self.pool_stride, strict=True)
        row_count, column_count = ((size - kernel) // stride + 1 for size, kernel, stride in axes)
        return row_count * column_count


_ATTRIBUTES_BY_KEY = {
    "classes": "class_count",
    "steps": "step_count",
    "hidden": "hidden_sizes",
    "encoder_steps": "encoder_step_count",
    "encoder_channels": "encoder_channel_count",
    "kernel": "kernel_size",
    "encoder_outputs": "encoder_output_count",
    "output_kernel": "output_kernel_size",
    "joint_channels": "has_joint_channels",
    "neuron_betas": "has_neuron_betas",
    "warmup_steps": "warmup_step_count",
}
ARCHITECTURE_SCHEMA = Schema(
    Architecture,
    *(
        replace(field, attribute=_ATTRIBUTES_BY_KEY.get(field.key, field.key), optional=True)
        for field in ARCHITECTURE_FIELDS
    ),
)


def check_model_kind(kind: str) -> None:
    if kind not in MODEL_KINDS:
        raise UserError(f"unknown model {kind!r}; choose from {', '.join(MODEL_KINDS)}")


def build_architecture(values: Mapping[str, Any]) -> Architecture:
    """Validate `values`, which are indexed by stored key. Absent keys take their defaults."""
    check_model_kind(values.get("kind", Architecture.kind))
    return ARCHITECTURE_SCHEMA.decode(values, "architecture")
