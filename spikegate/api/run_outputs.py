"""The files that `sim.run` writes: spikes and waveforms."""

import math
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from quant.ir.network import Network
from sensing.packets import read_npy_header
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError
from spikegate.support.files import FileKind, check_output, list_zip_members, write_atomically

_OUTPUT_KEY = "output"
_WAVES_SIGNATURES = {
    ".vcd": (b"$date", b"$version", b"$timescale", b"$comment"),
    ".fst": (b"\x00" + (329).to_bytes(8), b"\xfe\x00\x00"),  # a header block, or a gzip wrapper
}


def _is_spikes_file(path: Path) -> bool:
    """Return whether `path` has an `output` array, and only uint8 arrays with a layer's rank."""
    names = list_zip_members(path)
    if f"{_OUTPUT_KEY}.npy" not in names or "x.npy" in map(str.lower, names):
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            headers = [read_npy_header(archive.open(name)) for name in names]
    except ValueError, zipfile.BadZipFile:
        return False
    return all(dtype == np.uint8 and len(shape) >= 3 for shape, _, dtype in headers)


SPIKES_FILE = FileKind("a spikes file", _is_spikes_file)


def check_waves_path(path: Path, input_paths: Iterable[Path] = ()) -> None:
    """Refuse `path` unless it is free, or holds a waveform in the format of its suffix."""
    if path.suffix not in _WAVES_SIGNATURES:
        raise UserError(f"--waves names an .fst or a .vcd file, not {path}")

    def has_signature(existing_path: Path) -> bool:
        with existing_path.open("rb") as file:
            return file.read(64).lstrip().startswith(_WAVES_SIGNATURES[path.suffix])

    check_output(path, FileKind("a waveform file", has_signature), input_paths)


@contextmanager
def write_spikes(path: Path, network: Network) -> Iterator[Callable[[list[NumpyArray]], None]]:
    """Yield a function that appends one sample's spikes. `path` is written if the block succeeds.

    Each layer is buffered in a temporary file, so memory does not grow with the sample count.
    """
    *hidden_layers, output_layer = network.layers
    shapes = {layer.name: layer.output_shape for layer in hidden_layers}
    shapes[_OUTPUT_KEY] = (output_layer.step_count, output_layer.neuron_count)
    if len(shapes) < len(network.layers):
        raise UserError(f"hidden layers need distinct names other than {_OUTPUT_KEY!r}")
    sample_count = 0
    with write_atomically(path) as temporary_path, ExitStack() as stack:
        buffers = [
            stack.enter_context(tempfile.TemporaryFile(dir=temporary_path.parent)) for _ in shapes
        ]

        def append_sample(layer_spikes: list[NumpyArray]) -> None:
            nonlocal sample_count
            sample_count += 1
            for buffer, spikes in zip(buffers, layer_spikes, strict=True):
                buffer.write(np.packbits(spikes, axis=None).tobytes())

        yield append_sample
        with zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED) as archive:
            for buffer, (name, shape) in zip(buffers, shapes.items(), strict=True):
                header = {"descr": "|u1", "fortran_order": False, "shape": (sample_count, *shape)}
                bit_count = math.prod(shape)
                buffer.seek(0)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(member, header)
                    while packed := buffer.read(-(-bit_count // 8)):
                        bits = np.unpackbits(np.frombuffer(packed, np.uint8), count=bit_count)
                        member.write(bits.tobytes())
