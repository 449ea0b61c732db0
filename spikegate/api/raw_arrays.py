"""Converts the arrays that a user gives into raw packets."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from quant.ir import samples
from quant.ir.network import Network
from sensing import streams
from sensing.packets import Recording
from sensing.segments import check_recording_settings
from sensing.settings import PreprocessingConfig
from spikegate.api.raw_inputs import RawSegment, can_hold_event, count_packets
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError, prefix_errors


def convert_recordings(
    network: Network, recordings: object, min_sample_count: int = 1
) -> Iterator[RawSegment]:
    """Return the arrays in the argument `recordings` of `run_raw` or `detect` as segments.

    Arrays and lists are validated now. Of an iterator, only the first item is.
    """
    items = _split_recordings(recordings)
    segments: Iterator[RawSegment] = (
        _convert_recording(network, item, f"recordings[{index}]", min_sample_count)
        for index, item in enumerate(items)
    )
    return validate_first_segment(iter(list(segments)) if isinstance(items, list) else segments)


def validate_first_segment(segments: Iterator[RawSegment]) -> Iterator[RawSegment]:
    """Return `segments` after opening the first, so that its errors are raised at the call."""
    if (first_segment := next(segments, None)) is None:
        raise UserError("recordings is empty")
    return chain([first_segment], segments)


def convert_block(block: object, settings: PreprocessingConfig) -> NumpyArray:
    """Return the argument `packets` of `Detector.push` as complex (packets, used bins)."""
    array = samples.convert_array(block, "packets")
    if array.ndim and not len(array):
        return np.empty((0, settings.used_bin_count), np.complex64)
    if array.dtype.kind == "c":
        is_single = array.ndim == 1
    else:
        is_single = array.shape == (settings.used_bin_count, 2)
    array = array[None] if is_single else array
    _check_packets(array, settings, "packets")
    return convert_packets(array, settings)


def convert_packets(array: NumpyArray, settings: PreprocessingConfig) -> NumpyArray:
    """Return valid complex packets, or the front end's words, as complex (packets, used bins).

    `fixed_point.digitize_recording` converts the result for words back to those words.
    """
    if array.dtype.kind == "c":
        return array[:, settings.first_bin : settings.stop_bin]
    return np.divide(array, settings.gain, dtype=np.float64, order="C").view(complex)[..., 0]


def _split_recordings(recordings: object) -> Iterable[object]:
    """Return `recordings` if it is a collection of recordings, or else a list of it alone."""
    if isinstance(recordings, list | tuple):
        if not recordings:
            return []
        first_item = samples.convert_array(recordings[0], "recordings[0]")
        is_single = first_item.ndim < _get_recording_rank(first_item)
        return [recordings] if is_single else list(recordings)
    if isinstance(recordings, Iterable) and not hasattr(recordings, "shape"):
        return recordings
    array = samples.convert_array(recordings, "recordings")
    return list(array) if array.ndim == _get_recording_rank(array) + 1 else [array]


def _get_recording_rank(array: NumpyArray) -> int:
    return 2 if array.dtype.kind == "c" else 3


def _convert_recording(
    network: Network, recording: object, name: str, min_sample_count: int
) -> RawSegment:
    array = samples.convert_array(recording, name)
    settings = network.about.require_preprocessing()
    _check_packets(array, settings, name)
    if len(array) < (min_packet_count := count_packets(settings, min_sample_count)):
        unit = "a sample" if min_sample_count == 1 else "an event"
        raise UserError(f"{name} has {len(array)} packets, and {unit} takes {min_packet_count}")
    blocks = (convert_packets(block, settings) for block in streams.iter_blocks(array))
    return RawSegment(name, blocks, is_continuous=can_hold_event(network, len(array)))


def _check_packets(array: NumpyArray, settings: PreprocessingConfig, name: str) -> None:
    if array.dtype.kind == "c" and array.ndim == 2:
        # The columns of an array hold the antennas that training used, if there are several.
        recording = Recording(array, antenna_count=settings.antenna_count or 1)
        with prefix_errors(name):
            check_recording_settings(recording, settings)
    elif array.dtype.kind in "iuf" and array.shape[1:] == (settings.used_bin_count, 2):
        _check_words(array, name)
    else:
        raise UserError(
            f"{name} is {array.dtype} of shape {array.shape}; a recording is int16 of shape "
            f"(packets, {settings.used_bin_count}, 2), or complex of shape (packets, range bins)"
        )


def _check_words(array: NumpyArray, name: str) -> None:
    if np.can_cast(array.dtype, np.int16) or not array.size:
        return
    limits = np.iinfo(np.int16)
    is_integral = array.dtype.kind != "f" or (array == np.rint(array)).all()
    if not (is_integral and limits.min <= array.min() <= array.max() <= limits.max):
        raise UserError(
            f"{name} must hold whole numbers from {limits.min} to {limits.max}, at the scale of "
            f"the sensor's words; it is {array.dtype} from {array.min():g} to {array.max():g}"
        )
