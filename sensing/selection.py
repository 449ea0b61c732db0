"""Which data to read from a recording that holds several arrays, antennas or sensors."""

from dataclasses import asdict, dataclass, replace
from typing import Final, Literal

from spikegate.support.errors import UserError, convert_integer

type Antenna = int | Literal["all"]

ALL_ANTENNAS: Final = "all"


@dataclass(frozen=True)
class Selection:
    """The data to read from a recording. A field is None if it is unspecified."""

    sensor: int | None = None  # an A121 sensor ID
    subsweep: int | None = None  # an index into that sensor's subsweeps
    antenna: Antenna | None = None  # an index into the antenna axis, or all of it
    variable: str | None = None  # an array of a .mat or .npz file, with dots for struct fields

    def __post_init__(self) -> None:
        for name in ("sensor", "subsweep", "antenna"):
            value = getattr(self, name)
            if name != "antenna" or not isinstance(value, str):
                object.__setattr__(self, name, convert_integer(name, value, minimum=0))
            elif value != ALL_ANTENNAS:
                raise UserError(f"antenna must be an index or {ALL_ANTENNAS!r}, not {value!r}")
        if self.variable is not None and not (isinstance(self.variable, str) and self.variable):
            raise UserError(f"variable must be the name of an array, not {self.variable!r}")

    def get_specified(self) -> dict[str, int | str]:
        """Return the fields that are not None, by name."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def apply_defaults(self, defaults: Selection) -> Selection:
        """Return this selection, with each unspecified field taken from `defaults`."""
        return replace(defaults, **self.get_specified())  # type: ignore[arg-type]

    def check_fields(self, supported_names: tuple[str, ...], source: str) -> None:
        """Refuse a specified field outside `supported_names`. `source` describes the file."""
        for name in self.get_specified():
            if name not in supported_names:
                raise UserError(f"{_FIELD_SCOPES[name]}, not to {source}")


DEFAULT_SELECTION = Selection()

_A121_SCOPE = "sensor and subsweep apply only to Acconeer A121 .h5 files"
_FIELD_SCOPES = {
    "sensor": _A121_SCOPE,
    "subsweep": _A121_SCOPE,
    "antenna": "antenna applies only to recordings",
    "variable": "variable applies only to .mat and .npz recordings",
}


def parse_antenna(text: str | None) -> Antenna | None:
    """Convert the text of an option or a cell."""
    if text is None:
        return None
    if text.lower() == ALL_ANTENNAS:
        return ALL_ANTENNAS
    if not text.isdecimal():
        raise UserError(f"antenna is {text!r}; it must be a zero-based index or {ALL_ANTENNAS!r}")
    return int(text)
