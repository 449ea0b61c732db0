"""Fixed-point preprocessing: the bit-exact model of the gateware's front end."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sensing.framing import FrameBuffer, pack_records
from sensing.settings import MAX_CODE, PreprocessingConfig
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError

COMPONENT_BITS = 16  # width of I and of Q
QUARTILE_DENOMINATOR = 4  # a quartile's interpolation weights are multiples of 1/4
CONTRAST_SHIFT = 6  # fraction bits of `FrontEndConfig.contrast`
MAX_CLUTTER_SHIFT = 7  # in the steady state, the clutter estimate averages about 2**7 windows
CONSTANT_ROW_CODE = (MAX_CODE + 1) // 2
_MAX_CHUNK_WORDS = 2**17  # of the windows that are processed at once; it bounds the temporaries


@dataclass(frozen=True)
class FrontEndConfig:
    """The integer parameters of the front end.

    A score is the sum of the squared interquartile ranges of the I and Q differences of one bin in
    one window, each range in units of 1/4 count. A sample is active if a score exceeds
    `peak_threshold`, and if one bin's sum of scores, times `contrast_factor`, exceeds the sum over
    all bins. A value of None disables `clamp`, `peak_threshold` or `contrast_factor`. The contrast
    test requires `sample_hop` to equal `window_count`.
    """

    bin_count: int  # per packet
    packet_count: int  # per window
    window_hop: int  # packets between the starts of consecutive windows
    window_count: int  # per sample
    row_count: int  # per window
    sample_hop: int  # windows between the starts of consecutive samples
    clamp: int | None = None  # limit on the deviation from the clutter estimate, in counts
    peak_threshold: int | None = None
    contrast_factor: int | None = None  # with `CONTRAST_SHIFT` fraction bits

    def __post_init__(self) -> None:
        if self.contrast_factor is not None and self.sample_hop != self.window_count:
            raise ValueError(
                f"contrast_factor requires sample_hop ({self.sample_hop}) to equal "
                f"window_count ({self.window_count})"
            )

    @classmethod
    def from_preprocessing(
        cls, settings: PreprocessingConfig, *, is_detector: bool = False
    ) -> Self:
        """Convert the floating-point thresholds of `settings` to integers at `settings.gain`.

        An event detector uses `settings.sample_hop`, and ignores `settings.gate_contrast`. The
        samples of any other network share no window.
        """
        bin_count = settings.used_bin_count
        clamp = peak = contrast = None
        if settings.clamp is not None:
            clamp = max(1, round(settings.clamp * settings.gain))
        if settings.gate_peak is not None:
            peak = int((QUARTILE_DENOMINATOR * settings.gate_peak * settings.gain) ** 2)
        if settings.gate_contrast is not None and not is_detector:
            contrast = round((bin_count << CONTRAST_SHIFT) / settings.gate_contrast)
        return cls(
            bin_count,
            settings.packets,
            settings.window_hop,
            settings.windows,
            settings.rows,
            settings.sample_hop if is_detector else settings.windows,
            clamp,
            peak,
            contrast,
        )

    @property
    def quartile_position(self) -> tuple[int, int]:
        """The lower quartile's index in a sorted window, and its fraction in units of 1/4."""
        return divmod(self.packet_count - 1, QUARTILE_DENOMINATOR)

    @property
    def mean_shift(self) -> int:
        """The mean of a window is taken over its first 2**mean_shift packets."""
        return self.packet_count.bit_length() - 1

    def count_sample_windows(self, sample_count: int) -> int:
        """Return the windows that `sample_count` consecutive samples span."""
        if not sample_count:
            return 0
        return (sample_count - 1) * self.sample_hop + self.window_count

    def count_packets(self, sample_count: int) -> int:
        """Return the packets that `sample_count` consecutive samples span."""
        if not sample_count:
            return 0
        return (self.count_sample_windows(sample_count) - 1) * self.window_hop + self.packet_count

    def count_windows(self, packet_count: int) -> int:
        """Return the number of complete windows in `packet_count` packets."""
        return max(0, (packet_count - self.packet_count) // self.window_hop + 1)

    def count_samples(self, packet_count: int) -> int:
        """Return the number of complete samples in `packet_count` packets."""
        return max(0, (self.count_windows(packet_count) - self.window_count) // self.sample_hop + 1)


class Windows(NamedTuple):
    """The front end's output for consecutive windows."""

    codes: NumpyArray  # uint8, (2, windows, rows, packets)
    has_peak: NumpyArray  # bool, (windows,): a score exceeds `peak_threshold`, or that is None
    scores: NumpyArray  # int64, (windows, bins)


class FrontEnd:
    """Converts one recording to windows, block by block. Its state has a fixed size."""

    def __init__(self, config: FrontEndConfig) -> None:
        self.config = config
        self._buffer = FrameBuffer(config.packet_count, config.window_hop)
        self._window_index = 0  # of the next window
        self._clutter_state = np.zeros((2, config.bin_count), np.int64)

    def push(self, packets: NumpyArray) -> Windows:
        """Return the windows, possibly none, that `packets`, (packets, bins, I/Q), complete."""
        config = self.config
        packets = self._buffer.push(packets)
        window_count = config.count_windows(len(packets))
        codes = np.empty((2, window_count, config.row_count, config.packet_count), np.uint8)
        scores = np.empty((window_count, config.bin_count), np.int64)
        chunk_length = _get_chunk_length(config)
        for start in range(0, window_count, chunk_length):
            stop = min(start + chunk_length, window_count)
            end = (stop - 1) * config.window_hop + config.packet_count
            chunk = packets[start * config.window_hop : end]
            codes[:, start:stop], scores[start:stop] = self._process_chunk(chunk)

        peak_threshold = -1 if config.peak_threshold is None else config.peak_threshold
        return Windows(codes, scores.max(axis=1) > peak_threshold, scores)

    def _process_chunk(self, packets: NumpyArray) -> tuple[NumpyArray, NumpyArray]:
        """Return the codes and the scores of the windows in `packets`."""
        config = self.config
        components = packets.T.astype(np.int32, order="C")
        windows = sliding_window_view(components, config.packet_count, axis=-1)[
            :, :, :: config.window_hop
        ]
        scores = _compute_scores(windows, config)
        best_bins = np.argsort(-scores, axis=1, kind="stable")[:, : config.row_count]
        row_indices = (slice(None), best_bins, np.arange(len(scores))[:, None])
        rows = windows[row_indices]
        if config.clamp is not None:
            clutter = _update_clutter(windows, self._clutter_state, self._window_index, config)
            rows = (rows - clutter[row_indices][..., None]).clip(-config.clamp, config.clamp)
        self._window_index += len(scores)
        return _scale_rows(rows), scores


def digitize_recording(cir: NumpyArray, settings: PreprocessingConfig) -> NumpyArray:
    """Return the used bins of `cir`, times `settings.gain`, as int16 of (packets, bins, I/Q)."""
    used_cir = cir[:, settings.first_bin : settings.stop_bin]
    native_copy = used_cir.astype(used_cir.dtype.type, order="C")
    components = native_copy.view(used_cir.real.dtype.type).reshape(*used_cir.shape, 2)
    components *= settings.gain
    np.rint(components, out=components)
    limits = np.iinfo(np.int16)
    if np.isnan(components).any():
        raise UserError("holds NaN, and the front end requires integers")
    if components.size and not limits.min <= components.min() <= components.max() <= limits.max:
        raise UserError(
            f"reaches {np.abs(components).max():g} at a gain of {settings.gain:g}, and the front "
            f"end's input has {COMPONENT_BITS} bits; its amplitude scale is above training's"
        )
    return components.astype("<i2")


def run_front_end(raw: NumpyArray, config: FrontEndConfig) -> tuple[NumpyArray, NumpyArray]:
    """Return the codes and the idle flags of the complete samples in `raw`, (packets, bins, I/Q).

    The codes are (samples, 2, windows, rows, packets).
    """
    sample_count = config.count_samples(len(raw))
    shape = (sample_count, 2, config.window_count, config.row_count, config.packet_count)
    codes = np.empty(shape, np.uint8)
    is_idle = np.zeros(sample_count, np.bool_)
    for index, sample in enumerate(iter_samples([raw], config)):
        codes[index], is_idle[index] = sample
    return codes, is_idle


def iter_samples(
    blocks: Iterable[NumpyArray], config: FrontEndConfig
) -> Iterator[tuple[NumpyArray, bool]]:
    """Yield the codes and the idle flag of each sample. `blocks` are those of one recording."""
    front_end = FrontEnd(config)
    buffer = FrameBuffer(config.window_count, config.sample_hop)
    max_packet_count = max(config.window_count, _get_chunk_length(config)) * config.window_hop
    for block in blocks:
        for offset in range(0, len(block), max_packet_count):
            codes, has_peak, scores = front_end.push(block[offset : offset + max_packet_count])
            windows = pack_records(codes=codes.swapaxes(0, 1), has_peak=has_peak, scores=scores)
            for sample in buffer.push_frames(windows):
                is_idle = detect_idle(sample["has_peak"], sample["scores"], config)
                yield sample["codes"].swapaxes(0, 1).copy(), is_idle


def detect_idle(has_peak: NumpyArray, scores: NumpyArray, config: FrontEndConfig) -> bool:
    """Return whether a sample is idle, from those fields of its `Windows`."""
    return not (has_peak.any() and _has_contrast(scores, config))


def _get_chunk_length(config: FrontEndConfig) -> int:
    """Return the number of windows to process at once."""
    packet_count = max(config.packet_count, config.window_hop)
    return max(1, _MAX_CHUNK_WORDS // (packet_count * config.bin_count))


def _compute_scores(windows: NumpyArray, config: FrontEndConfig) -> NumpyArray:
    """Return the scores, (windows, bins), of `windows`, (2, bins, windows, packets)."""
    differences = np.sort(np.diff(windows, axis=-1, prepend=windows[..., :1]), axis=-1)
    index, fraction = config.quartile_position
    outer_range = differences[..., -1 - index] - differences[..., index]
    inner_range = differences[..., -2 - index] - differences[..., index + 1]
    ranges = (QUARTILE_DENOMINATOR - fraction) * outer_range + fraction * inner_range
    return (ranges.astype(np.int64) ** 2).sum(axis=0).T


def _update_clutter(
    windows: NumpyArray, state: NumpyArray, first_window: int, config: FrontEndConfig
) -> NumpyArray:
    """Update `state` in place, and return the clutter estimates, (2, bins, windows).

    `state` is an exponential moving average of each bin's window sums. Its time constant grows
    with the window index, which starts at `first_window`, up to 2**MAX_CLUTTER_SHIFT windows.
    """
    sums = windows[..., : 1 << config.mean_shift].sum(axis=-1)
    clutter = np.empty_like(sums)
    for index in range(sums.shape[-1]):
        shift = min((first_window + index + 1).bit_length() - 1, MAX_CLUTTER_SHIFT)
        state += (sums[..., index] - state) >> shift
        clutter[..., index] = state >> config.mean_shift
    return clutter


def _scale_rows(rows: NumpyArray) -> NumpyArray:
    """Min-max scale the last axis of `rows` to 0..MAX_CODE, rounding half up."""
    offsets = rows - rows.min(axis=-1, keepdims=True)
    value_range = offsets.max(axis=-1, keepdims=True)
    scaled = (2 * MAX_CODE * offsets + value_range) // (2 * value_range).clip(min=1)
    return np.where(value_range > 0, scaled, CONSTANT_ROW_CODE).astype(np.uint8)


def _has_contrast(scores: NumpyArray, config: FrontEndConfig) -> bool:
    """Return whether a sample's `scores`, (windows, bins), pass the contrast test."""
    if config.contrast_factor is None:
        return True
    bin_sums: list[int] = scores.sum(axis=0).tolist()
    return max(bin_sums) * config.contrast_factor > sum(bin_sums) << CONTRAST_SHIFT
