"""Import settings that the user supplies, because the imported file does not record them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """Settings for a state dict. None selects the value in the code of the paper's authors."""

    encoder_steps: int | None = None
    windows: int | None = None
    rows: int | None = None
    packets: int | None = None
    pool_kernel: tuple[int, int] | None = None  # along rows and packets
    pool_stride: tuple[int, int] | None = None
    reset_delay: bool | None = None
    input: str | None = None  # of a classifier with no encoder: "delta" or "raw"


@dataclass(frozen=True)
class Stepping:
    """The time discretization of a NIR graph. All fields are required."""

    dt: float | None = None  # seconds
    reset: str | None = None  # "zero" or "subtract"
    steps: int | None = None
