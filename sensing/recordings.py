"""Opens a recording in any supported format."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from sensing import a121, axes, numpy_files
from sensing.packets import PacketReader, Recording
from sensing.selection import DEFAULT_SELECTION, Antenna, Selection
from sensing.settings import DISC_PACKET_RATE, DISC_RANGE_STEP
from sensing.variables import read_metadata, select_variable
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError, wrap_read_errors

_FORMAT_DESCRIPTIONS = {
    ".mat": "a MATLAB file",
    ".h5": "an Acconeer A121 recording",
    ".npy": "a NumPy array",
    ".npz": "a NumPy archive",
}
RECORDING_SUFFIXES = tuple(_FORMAT_DESCRIPTIONS)
_DISC_VARIABLE = "FRAMES.CIR"


def read_recording(path: Path, selection: Selection = DEFAULT_SELECTION) -> Recording[NumpyArray]:
    """Return an entire recording."""
    with open_recording(path, selection) as recording:
        return replace(recording, cir=recording.cir[:])


@contextmanager
def open_recording(
    path: Path, selection: Selection = DEFAULT_SELECTION, default_antenna: Antenna | None = None
) -> Iterator[Recording[Any]]:
    """Yield a recording whose `cir` is a `PacketReader`, valid until the `with` block ends.

    `default_antenna` applies if the file has several antennas and `selection` specifies none.
    """
    suffix = path.suffix.lower()
    if suffix not in _FORMAT_DESCRIPTIONS:
        raise UserError(f"{path}: a recording must be one of {', '.join(_FORMAT_DESCRIPTIONS)}")
    with ExitStack() as resources:
        with wrap_read_errors(path, _FORMAT_DESCRIPTIONS[suffix]):
            recording = _open_format(path, selection, default_antenna, resources)
        cir = recording.cir

        def read_packets(start: int, stop: int) -> NumpyArray:
            with wrap_read_errors(path, _FORMAT_DESCRIPTIONS[suffix]):
                return cir[start:stop]

        yield replace(recording, cir=PacketReader(cir.shape, cir.dtype, read_packets))


def _open_format(
    path: Path, selection: Selection, default_antenna: Antenna | None, resources: ExitStack
) -> Recording[PacketReader]:
    suffix = path.suffix.lower()
    description = _FORMAT_DESCRIPTIONS[suffix]
    if suffix == ".h5":
        import h5py

        selection.check_fields(("sensor", "subsweep", "antenna"), description)
        file = resources.enter_context(h5py.File(path))
        return a121.open_sensors(file, selection, default_antenna)
    if suffix == ".npy":
        selection.check_fields(("antenna",), description)
        return axes.open_array(numpy_files.open_npy(path), selection.antenna, default_antenna)
    selection.check_fields(("antenna", "variable"), description)
    return _open_variable(path, selection, default_antenna, resources)


def _open_variable(
    path: Path, selection: Selection, default_antenna: Antenna | None, resources: ExitStack
) -> Recording[PacketReader]:
    """Open one array of a .mat or .npz file."""
    is_mat = path.suffix.lower() == ".mat"
    if is_mat:
        from sensing import mat_files  # h5py and scipy.io are slow to import

        variables = mat_files.open_variables(path, resources)
    else:
        variables = numpy_files.open_variables(path, resources)
    name = select_variable(variables, selection.variable, _DISC_VARIABLE if is_mat else "cir")
    is_disc = is_mat and name.upper() == _DISC_VARIABLE
    if is_disc and default_antenna is None:
        default_antenna = 0
    try:
        recording = axes.open_array(
            variables[name], selection.antenna, default_antenna, is_disc=is_disc
        )
    except UserError as error:
        raise UserError(f"{name} {error}") from None
    packet_rate, range_start, range_step = (
        (DISC_PACKET_RATE, 0.0, DISC_RANGE_STEP) if is_disc else read_metadata(variables, name)
    )
    return replace(
        recording, packet_rate=packet_rate, range_start=range_start, range_step=range_step
    )


def hash_recording(path: Path) -> str:
    """Return the SHA-256 of the file's contents."""
    with wrap_read_errors(path, "a recording"), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
