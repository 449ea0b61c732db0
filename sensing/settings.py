"""The preprocessing settings, which checkpoints and network files store."""

from dataclasses import dataclass

from sensing.selection import ALL_ANTENNAS, Antenna
from spikegate.support.errors import UserError
from spikegate.support.schema import (
    Field,
    FiniteFloat,
    Integer,
    NonNegativeFloat,
    NonNegativeInteger,
    PositiveFloat,
    PositiveInteger,
    Schema,
)

MAX_CODE = 255  # a sample's values are unsigned 8-bit codes


@dataclass(frozen=True)
class PreprocessingConfig:
    """Parameters of the conversion of a recording to samples of shape (2, windows, rows, packets).

    From `bins` on, the fields describe the recordings that a network was trained on. If several
    antennas compete, `first_bin`, `stop_bin` and `bins` count the columns of
    `sensing.packets.interleave_antennas`: each is `antenna_count` times that of one antenna.
    """

    packets: int = 64  # per window
    window_hop: int = 32  # packets between the starts of consecutive windows
    rows: int = 10  # range bins selected per window
    windows: int = 232  # per sample
    sample_hop: int = 116  # windows between the starts of consecutive samples
    first_bin: int = 0
    stop_bin: int | None = None  # exclusive
    clamp: float | None = None  # limit on each component's deviation from the bin's mean
    bins: int | None = None  # a recording's bin count, if `stop_bin` is None
    packet_rate: float | None = None  # Hz
    range_start: float | None = None  # metres
    range_step: float | None = None  # metres
    gain: float = 1.0  # front-end input counts per unit of a recording
    gate_peak: float | None = None  # this and the next are the thresholds of `sensing.activity`
    gate_contrast: float | None = None
    noise_floor: float | None = None  # low quantile over the training samples; see `sensing.scale`
    clamped_fraction: float | None = None  # maximum over the training samples
    antenna: int | None = None  # the index, if every training clip selected the same one
    antenna_count: int | None = None  # the antennas that compete for the rows, if more than one

    def __post_init__(self) -> None:
        for name in ("window_hop", "rows", "windows", "sample_hop", "clamp"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise UserError(f"{name.replace('_', ' ')} must be positive, not {value}")
        if self.packets < 2 or self.first_bin < 0:
            raise UserError(
                "packets must be at least 2 and first_bin at least 0; "
                f"got packets={self.packets}, first_bin={self.first_bin}"
            )

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """The shape of one sample."""
        return (2, self.windows, self.rows, self.packets)

    @property
    def packets_per_sample(self) -> int:
        """The number of packets that one sample spans."""
        return (self.windows - 1) * self.window_hop + self.packets

    @property
    def used_bin_count(self) -> int:
        """The number of range bins that are scored."""
        stop_bin = self.stop_bin or self.bins
        if stop_bin is None:
            raise UserError("the preprocessing has no range bin count: stop_bin and bins are unset")
        return stop_bin - self.first_bin

    @property
    def default_antenna(self) -> Antenna | None:
        """The selection for a recording of several antennas, where a clip specifies none."""
        return ALL_ANTENNAS if self.antenna_count else self.antenna

    def count_windows(self, packet_count: int) -> int:
        """Return the number of complete windows in `packet_count` packets."""
        return max(0, (packet_count - self.packets) // self.window_hop + 1)


PREPROCESSING_SCHEMA = Schema(
    PreprocessingConfig,
    Field("packets", PositiveInteger),
    Field("window_hop", PositiveInteger),
    Field("rows", PositiveInteger),
    Field("windows", PositiveInteger),
    Field("sample_hop", PositiveInteger),
    Field("first_bin", NonNegativeInteger),
    Field("stop_bin", Integer, nullable=True),
    Field("clamp", PositiveFloat, nullable=True),
    Field("bins", PositiveInteger, nullable=True),
    Field("packet_rate", FiniteFloat, nullable=True),
    Field("range_start", FiniteFloat, nullable=True),
    Field("range_step", FiniteFloat, nullable=True),
    Field("gain", PositiveFloat),
    Field("gate_peak", NonNegativeFloat, nullable=True),
    Field("gate_contrast", PositiveFloat, nullable=True),
    Field("noise_floor", NonNegativeFloat, optional=True),
    Field("clamped_fraction", NonNegativeFloat, optional=True),
    Field("antenna", NonNegativeInteger, optional=True),
    Field("antennas", PositiveInteger, "antenna_count", optional=True),
)

DISC_PACKET_RATE = 1 / 0.27e-3  # Hz
DISC_RANGE_STEP = 299_792_458 / (2 * 1.76e9)  # metres
DISC = PreprocessingConfig(
    first_bin=10,
    stop_bin=120,
    clamp=150.0,
    packet_rate=DISC_PACKET_RATE,
    range_start=0.0,
    range_step=DISC_RANGE_STEP,
)
DISC_LABELS = ("walking", "running", "sitting", "hands")
