"""Preprocesses clips, one block of packets at a time, into a cache on disk."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from sensing import activity, cache, preprocessing, scale
from sensing.augmentation import Augmentation, ClipCopy
from sensing.clips import Clip
from sensing.packets import Packets, select_packets
from sensing.recordings import hash_recording
from sensing.segments import Segment, iter_segments
from sensing.settings import PREPROCESSING_SCHEMA, PreprocessingConfig
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError
from spikegate.support.files import get_cache_directory, trim_cache

ProgressWrapper = Callable[[Sequence[Any], str], Iterable[Any]]
type CopyPlan = Sequence[Sequence[ClipCopy]]

_ALGORITHM_VERSION = 4  # in the cache key: increment it when equal settings give different samples
_MAX_CACHE_BYTES = 20 << 30
# Keys of `PREPROCESSING_SCHEMA` that do not affect the samples.
_UNCACHED_KEYS = ("gain", "gate_peak", "gate_contrast", "noise_floor", "clamped_fraction")


@dataclass(frozen=True)
class PreparedSamples:
    """The samples of a sequence of clips, with the source of each."""

    codes: NumpyArray  # (samples, 2, windows, rows, packets) of codes, memory-mapped
    clip_indices: NumpyArray  # the index of each sample's clip
    copy_indices: NumpyArray  # the index of each sample's augmented copy of that clip
    short_clip_count: int  # clips, or their per-session segments, that are shorter than a sample
    nan_sample_count: int  # samples that were skipped because of NaN
    key: str  # a hash of the contents and the settings; empty if `limit` was given
    activity: NumpyArray | None = None  # (samples, 2), for `sensing.activity`
    start_indices: NumpyArray | None = None  # the index of each sample's first packet in its file
    statistics: NumpyArray | None = None  # (samples,) of `preprocessing.STATISTICS`
    is_resampled: bool = False


def hide_progress(items: Sequence[Any], _description: str) -> Iterable[Any]:
    """Return `items` unchanged: the `ProgressWrapper` that displays nothing."""
    return items


def prepare_samples(
    clips: Sequence[Clip],
    settings: PreprocessingConfig,
    *,
    speed: float = 1.0,
    copies: CopyPlan | None = None,
    progress: ProgressWrapper = hide_progress,
    limit: int | None = None,
) -> PreparedSamples:
    """Return the samples of `clips`, resampled to the playback rate `speed`.

    `copies` lists the transformed copies of each clip that are used instead.
    With `limit`, it stops after that many samples, and neither hashes the files nor caches.
    """
    if copies is None and speed != 1:
        copies = [[ClipCopy(Augmentation(speed))]] * len(clips)
    write_codes = partial(_write_codes, clips, settings, copies, progress, limit)
    is_resampled = copies is not None
    cache_directory = get_cache_directory("samples")
    if limit is not None:
        cache_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=cache_directory) as file:
            index = write_codes(file)
            file.flush()
            return _map_samples(file, index, settings, "", is_resampled)
    key = _compute_key(clips, settings, copies, progress)
    codes_path, index = cache.load_or_create(cache_directory / key, write_codes)
    trim_cache(cache_directory / key, _MAX_CACHE_BYTES)
    return _map_samples(codes_path, index, settings, key, is_resampled)


def calibrate_activity_detector(
    settings: PreprocessingConfig,
    clips: Sequence[Clip],
    progress: ProgressWrapper = hide_progress,
) -> PreprocessingConfig:
    """Return `settings` with the activity thresholds and scale of `clips`, which are all active."""
    statistics = prepare_samples(clips, settings, progress=progress).statistics
    if statistics is None or not len(statistics):
        raise UserError(
            "the activity thresholds cannot be set from recordings that are shorter than a sample"
        )
    settings = activity.fit_thresholds(settings, preprocessing.get_activity(statistics))
    return scale.add_training_scale(settings, statistics)


def check_scale(
    prepared: PreparedSamples, clips: Sequence[Clip], settings: PreprocessingConfig
) -> None:
    """Refuse `prepared`, the samples of `clips`, if a result would depend on a wrong scale."""
    # Interpolation lowers the noise floor, so resampled clips do not show their scale.
    if prepared.is_resampled or prepared.statistics is None or prepared.start_indices is None:
        return
    if error := scale.find_scale_error(prepared.statistics, settings):
        index, cause = error
        path = clips[prepared.clip_indices[index]].path
        raise UserError(f"{path}: from packet {prepared.start_indices[index]}, {cause}")


def _iter_copies(
    clips: Sequence[Clip],
    settings: PreprocessingConfig,
    copies: CopyPlan | None,
    progress: ProgressWrapper,
) -> Iterator[tuple[Segment, int, Packets]]:
    """Yield each segment of `clips`, a copy index, and the packets of that copy."""
    rng = np.random.default_rng(0)
    for segment in iter_segments(progress(clips, "Preprocessing"), settings):
        if copies is None or segment.stop - segment.start < settings.packets_per_sample:
            yield segment, 0, segment.packets
            continue
        clip_copies = copies[segment.clip_index]
        session: Packets = segment.session
        offset = segment.session_start
        is_whole_session = segment.stop - segment.start == len(session)
        if is_whole_session and not any(copy.excerpt for copy in clip_copies):
            session = session[:]  # each copy reads all of it
        for copy in clip_copies:
            start, stop = copy.excerpt or (segment.start, segment.stop)
            if not segment.start <= (start + stop) // 2 < segment.stop:
                continue  # the excerpt is in another session
            bounds = np.subtract(copy.bounds or (0, offset + len(session)), offset)
            first, last = bounds.clip(0, len(session)).tolist()
            readable = select_packets(session, first, last)
            packets = copy.augmentation.resample_clip(
                readable, start - offset - first, stop - offset - first, rng
            )
            yield segment, copy.index, packets


def _write_codes(
    clips: Sequence[Clip],
    settings: PreprocessingConfig,
    copies: CopyPlan | None,
    progress: ProgressWrapper,
    limit: int | None,
    file: IO[bytes],
) -> cache.Index:
    """Write the usable samples' codes to `file`, and return the arrays that describe them."""
    sources: list[tuple[int, int, int]] = []
    statistics: list[NumpyArray] = []
    short_clip_count = nan_sample_count = 0
    for segment, copy_index, packets in _iter_copies(clips, settings, copies, progress):
        if len(packets) < settings.packets_per_sample:
            short_clip_count += 1
        for sample in preprocessing.iter_samples(packets, settings):
            if not sample.is_usable:
                nan_sample_count += 1
                continue
            file.write(sample.codes.tobytes())
            sources.append((segment.clip_index, copy_index, segment.start + sample.start))
            statistics.append(sample.statistics)
            if len(sources) == limit:
                break
        if len(sources) == limit:
            break
    return {
        "sources": np.array(sources, np.int64).reshape(-1, 3),
        "statistics": np.array(statistics, preprocessing.STATISTICS),
        "skipped_counts": np.array([short_clip_count, nan_sample_count]),
    }


def _map_samples(
    file: Path | IO[bytes],
    index: cache.Index,
    settings: PreprocessingConfig,
    key: str,
    is_resampled: bool,
) -> PreparedSamples:
    """Memory-map the codes that `_write_codes` wrote to `file`."""
    statistics = index["statistics"]
    shape = (len(statistics), *settings.shape)
    codes = np.memmap(file, np.uint8, "r", shape=shape) if shape[0] else np.empty(shape, np.uint8)
    clip_indices, copy_indices, starts = index["sources"].T.copy()
    short_clip_count, nan_sample_count = index["skipped_counts"].tolist()
    return PreparedSamples(
        codes,
        clip_indices,
        copy_indices,
        short_clip_count,
        nan_sample_count,
        key,
        preprocessing.get_activity(statistics),
        starts,
        statistics,
        is_resampled,
    )


def _compute_key(
    clips: Sequence[Clip],
    settings: PreprocessingConfig,
    copies: CopyPlan | None,
    progress: ProgressWrapper,
) -> str:
    """Return the cache key: a hash of the recordings' contents and the parameters."""
    paths = list(dict.fromkeys(clip.path for clip in clips))
    digests = {path: hash_recording(path) for path in progress(paths, "Reading")}
    stored = PREPROCESSING_SCHEMA.encode(settings)
    description = {
        "method": _ALGORITHM_VERSION,
        "settings": {key: value for key, value in stored.items() if key not in _UNCACHED_KEYS},
        "copies": [[astuple(copy) for copy in entry] for entry in copies or ()],
        "clips": [
            [digests[clip.path], clip.start, clip.stop, *astuple(clip.selection)] for clip in clips
        ],
    }
    text = json.dumps(description, sort_keys=True, default=np.generic.item)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
