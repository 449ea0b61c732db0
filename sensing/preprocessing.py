"""Floating-point preprocessing: converts a channel impulse response (CIR) to samples."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sensing.clutter import ClutterTracker, estimate_clutter
from sensing.framing import FrameBuffer, pack_records
from sensing.packets import Packets
from sensing.settings import MAX_CODE, PreprocessingConfig
from spikegate.support.arrays import NumpyArray

# Per-sample inputs of `sensing.activity` and `sensing.scale`. Noise is in the units of a score.
STATISTICS = np.dtype(
    [
        ("peak", np.float64),  # the highest score
        ("contrast", np.float64),  # the best bin's mean square score over that of all bins
        ("noise_floor", np.float64),  # the lowest of the bins' median scores
        ("best_bin_noise", np.float64),  # the noise in the first row
        ("clamped_fraction", np.float64),  # of the values in the rows
    ]
)

_BLOCK_VALUES = 1 << 17  # windows are scored in blocks that stay in the processor's cache
_READ_VALUES = 1 << 20  # complex values that are read at a time
_STATISTICS_STRIDE = 4  # the noise uses every 4th window, and the clamped fraction every 4th packet
# The score of complex white noise over the lower quartile of its DFT's magnitudes (norm="ortho").
_SCORE_PER_MAGNITUDE = 2 * 1.349 / math.sqrt(-2 * math.log(0.75))


@dataclass(frozen=True)
class Windows:
    """The preprocessed windows of a block of packets."""

    rows: NumpyArray  # (2, windows, rows, packets) in [0, 1]
    bins: NumpyArray  # (windows, rows) of indices from `first_bin`, highest score first
    is_usable: NumpyArray  # (windows,): false where too few bins are free of NaN
    scores: NumpyArray  # (windows, all bins), negative where there is NaN
    best_rows: NumpyArray  # (windows, 2, packets): the first row, before the clamp and the scaling
    clamped_fractions: NumpyArray  # (windows,)


@dataclass(frozen=True)
class Sample:
    """One network input, with its statistics."""

    start: int  # the index of its first packet
    codes: NumpyArray  # (2, windows, rows, packets)
    is_usable: bool  # false if any of its windows is not
    statistics: NumpyArray  # a scalar of `STATISTICS`


@dataclass(frozen=True)
class SampleBlock:
    """The windows and the samples, possibly none, that one block of packets completes."""

    first_index: int  # of its first sample, from the start of the stream
    window_codes: NumpyArray  # (windows, 2, rows, packets) of the new windows
    records: NumpyArray  # (samples, windows per sample): a view in which samples share windows

    @property
    def codes(self) -> NumpyArray:
        """A read-only view of the samples: (samples, 2, windows, rows, packets)."""
        return self.records["codes"].swapaxes(1, 2)

    @property
    def is_usable(self) -> NumpyArray:
        """For each sample, whether all of its windows have enough bins that are free of NaN."""
        return self.records["is_usable"].all(axis=1)

    def compute_activity(self) -> NumpyArray:
        """Return the peak and the contrast of each sample, for `sensing.activity`."""
        return _compute_activity(self.records["scores"])

    def compute_statistics(self, index: int) -> NumpyArray:
        """Return the `STATISTICS` of the block's sample `index`."""
        records = self.records[index]
        return _compute_statistics(
            records["scores"], records["best_rows"], records["clamped_fraction"]
        )


def compute_windows(
    cir: NumpyArray, settings: PreprocessingConfig, clutter: NumpyArray | None = None
) -> Windows:
    """Return each window's highest-scoring range bins, each component min-max scaled to [0, 1].

    A constant row becomes 0.5 throughout. A bin is skipped in windows where it holds NaN. The clamp
    is centred on `clutter`, (2, bins) or (2, bins, windows), by default each bin's mean over `cir`.
    """
    used_cir = cir[:, settings.first_bin : settings.stop_bin]
    components = np.empty((2, *used_cir.shape[::-1]), np.float32)
    components[0] = used_cir.real.T
    components[1] = used_cir.imag.T
    is_finite = np.isfinite(components)
    is_all_finite = is_finite.all()
    if not is_all_finite:
        components[~is_finite] = 0

    window_scores = compute_scores(components, settings)
    if not is_all_finite:
        window_scores[~_view_windows(is_finite[0] & is_finite[1], settings).all(axis=-1).T] = -1
    bin_indices = np.argsort(-window_scores, axis=1, kind="stable")[:, : settings.rows]
    is_usable = np.take_along_axis(window_scores, bin_indices[:, -1:], axis=1)[:, 0] >= 0

    window_count = len(bin_indices)
    row_indices = (slice(None), bin_indices, np.arange(window_count)[:, None])
    rows = _view_windows(components, settings)[row_indices]
    best_rows = rows[:, :, 0].swapaxes(0, 1).copy()
    clamped_fractions = np.zeros(window_count)
    if settings.clamp is not None:  # min-max scaling cancels the clutter in unclamped rows
        clutter = estimate_clutter(cir, settings) if clutter is None else clutter
        rows -= clutter[row_indices[: clutter.ndim]][..., None]
        is_clamped = np.abs(rows[..., ::_STATISTICS_STRIDE]) > settings.clamp
        clamped_fractions = is_clamped.mean(axis=(0, 2, 3))
        rows.clip(-settings.clamp, settings.clamp, out=rows)
    rows -= rows.min(axis=-1, keepdims=True)
    value_range = rows.max(axis=-1, keepdims=True)
    scaled_rows = np.divide(rows, value_range, out=np.full_like(rows, 0.5), where=value_range > 0)
    return Windows(scaled_rows, bin_indices, is_usable, window_scores, best_rows, clamped_fractions)


class SampleStream:
    """Converts one recording to samples, block by block. Its state has a fixed size.

    Each window is preprocessed once, and the samples do not depend on the lengths of the blocks.
    The clamp is centred on `clutter`, (2, bins), or by default on a causal estimate.
    """

    def __init__(self, settings: PreprocessingConfig, clutter: NumpyArray | None = None) -> None:
        self._settings = settings
        self._clutter = clutter
        is_tracked = settings.clamp is not None and clutter is None
        self._tracker = ClutterTracker(settings) if is_tracked else None
        self._packet_buffer = FrameBuffer(settings.packets, settings.window_hop)
        self._window_buffer = FrameBuffer(settings.windows, settings.sample_hop)

    def push(self, cir: NumpyArray) -> SampleBlock | None:
        """Return what the complex packets `cir` complete, or None if that is no window."""
        packets = self._packet_buffer.push(cir)
        if not len(packets):
            return None
        clutter = self._tracker.update(packets) if self._tracker else self._clutter
        windows = compute_windows(packets, self._settings, clutter)
        records = pack_records(
            codes=np.rint(windows.rows * MAX_CODE).astype(np.uint8).swapaxes(0, 1),
            is_usable=windows.is_usable,
            scores=windows.scores,
            best_rows=windows.best_rows,
            clamped_fraction=windows.clamped_fractions,
        )
        first_index = self._window_buffer.frame_count
        return SampleBlock(first_index, records["codes"], self._window_buffer.push_frames(records))


def iter_samples(cir: Packets, settings: PreprocessingConfig) -> Iterator[Sample]:
    """Yield every complete sample of `cir`. Memory use does not depend on the length of `cir`."""
    if len(cir) < settings.packets_per_sample:
        return
    clutter = None if settings.clamp is None else estimate_clutter(cir, settings)
    stream = SampleStream(settings, clutter)
    hop = settings.window_hop
    block_size = hop * max(1, _READ_VALUES // (cir.shape[1] * max(hop, settings.packets // 2)))
    for block_start in range(0, len(cir), block_size):
        if (block := stream.push(cir[block_start : block_start + block_size])) is None:
            continue
        for index, is_usable in enumerate(block.is_usable.tolist()):
            start = (block.first_index + index) * settings.sample_hop * hop
            yield Sample(start, block.codes[index], is_usable, block.compute_statistics(index))


def compute_samples(
    cir: NumpyArray, settings: PreprocessingConfig
) -> tuple[list[NumpyArray], int, list[list[float]]]:
    """Return the usable samples' codes, the count of samples skipped for NaN, and the activities.

    An activity is the peak and the contrast of one usable sample.
    """
    all_samples = list(iter_samples(cir, settings))
    usable_samples = [sample for sample in all_samples if sample.is_usable]
    codes = [sample.codes for sample in usable_samples]
    activities = [get_activity(sample.statistics).tolist() for sample in usable_samples]
    return codes, len(all_samples) - len(usable_samples), activities


def get_activity(statistics: NumpyArray) -> NumpyArray:
    """Return the peak and the contrast of `statistics` along a new last axis."""
    return np.stack([statistics["peak"], statistics["contrast"]], axis=-1)


def _compute_activity(scores: NumpyArray) -> NumpyArray:
    """Return the peak and the contrast, (..., 2), of `scores`, (..., windows, bins)."""
    energy = np.square(scores.clip(min=0), dtype=np.float64).mean(axis=-2)
    mean_energy = energy.mean(axis=-1)
    contrast = energy.max(axis=-1) / np.where(mean_energy > 0, mean_energy, 1)
    return np.stack([scores.max(axis=(-2, -1)), contrast], axis=-1)


def _compute_statistics(
    window_scores: NumpyArray, best_rows: NumpyArray, clamped_fractions: NumpyArray
) -> NumpyArray:
    """Return the `STATISTICS` of one sample, from those fields of its `Windows`."""
    peak, contrast = _compute_activity(window_scores)
    sorted_scores = np.sort(window_scores[::_STATISTICS_STRIDE], axis=0)
    medians = sorted_scores[len(sorted_scores) // 2]
    noise_floor = min(medians[medians > 0].tolist(), default=0)  # constant bins have no noise
    # The spectrum gives the noise during continuous movement, and the pauses during brief movement.
    best_scores = np.sort(window_scores.max(axis=1))
    pause_score = float(best_scores[len(best_scores) // 4])
    noise = min(_estimate_white_noise(best_rows[::_STATISTICS_STRIDE]), pause_score)
    values = (peak, contrast, noise_floor, noise, clamped_fractions.mean())
    return np.array(values, STATISTICS)


def _estimate_white_noise(rows: NumpyArray) -> float:
    """Return the score of the white component of `rows`, (windows, 2, packets).

    Movement occupies few Doppler frequencies, so the spectrum's lower quartile is that of noise.
    """
    signal = rows[:, 0] + 1j * rows[:, 1]
    spectrum = np.fft.fft(signal - signal[:, :1], norm="ortho")
    spectrum[:, 0] = 0  # the clutter
    # A Hann window of unit power, applied as a convolution of the spectrum.
    tapered = (spectrum[:, 1:-1] - (spectrum[:, :-2] + spectrum[:, 2:]) / 2) / math.sqrt(1.5)
    magnitudes = np.sort(np.abs(tapered), axis=None)
    return _SCORE_PER_MAGNITUDE * float(magnitudes[len(magnitudes) // 4]) if tapered.size else 0


def compute_scores(components: NumpyArray, settings: PreprocessingConfig) -> NumpyArray:
    """Return the scores, (windows, bins), of `components`, (real and imaginary, bins, packets).

    A score is the Euclidean norm of the interquartile ranges of the components' first differences.
    """
    windows = _view_windows(components, settings)
    _, bin_count, window_count, packet_count = windows.shape
    scores = np.empty((window_count, bin_count), np.float32)
    block_size = max(1, _BLOCK_VALUES // (bin_count * packet_count))
    for start in range(0, window_count, block_size):
        block = windows[:, :, start : start + block_size]
        differences = np.zeros(block.shape, np.float32)  # element 0 of each window remains zero
        np.subtract(block[..., 1:], block[..., :-1], out=differences[..., 1:])
        differences.sort(axis=-1)
        ranges = _interpolate_quantile(differences, 0.75) - _interpolate_quantile(differences, 0.25)
        scores[start : start + block_size] = np.hypot(*ranges).T
    return scores


def _view_windows(values: NumpyArray, settings: PreprocessingConfig) -> NumpyArray:
    """Return a view of `values`, (..., all packets), as (..., windows, packets per window)."""
    return sliding_window_view(values, settings.packets, axis=-1)[..., :: settings.window_hop, :]


def _interpolate_quantile(sorted_values: NumpyArray, quantile: float) -> NumpyArray:
    """Return `quantile` of the last axis of `sorted_values`, by linear interpolation."""
    index, fraction = divmod(quantile * (sorted_values.shape[-1] - 1), 1)
    lower = sorted_values[..., int(index)]
    upper = sorted_values[..., int(index) + 1]
    return lower + fraction * (upper - lower)
