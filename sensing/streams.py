"""Checks and preprocesses a stream of packets, on the host or as the gateware does."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sensing import activity, fixed_point
from sensing.fixed_point import FrontEnd, FrontEndConfig
from sensing.framing import FrameBuffer, pack_records
from sensing.packets import Packets
from sensing.preprocessing import SampleStream
from sensing.scale import ScaleMonitor
from sensing.settings import PreprocessingConfig
from spikegate.support.arrays import NumpyArray

# Limits on a block, which bound the temporary arrays.
_MAX_BLOCK_PACKETS = 1 << 14
_MAX_BLOCK_VALUES = 1 << 19


@dataclass(frozen=True)
class StreamOutput:
    """The windows and the samples, possibly none, that one block of packets completes."""

    window_codes: NumpyArray  # (windows, 2, rows, packets)
    codes: NumpyArray  # (samples, 2, windows, rows, packets): a view in which samples share windows
    idle_flags: list[bool]
    gap_flags: list[bool]  # true for a sample in which a window has too few bins without NaN


class PacketStream:
    """Converts one recording to samples, block by block. Its state has a fixed size.

    `front_end` selects the gateware's integer preprocessing. Errors number the packets from
    `first_packet`. Without `check_scale`, packets at a wrong amplitude scale are not refused.
    """

    def __init__(
        self,
        settings: PreprocessingConfig,
        front_end: FrontEndConfig | None = None,
        first_packet: int = 0,
        check_scale: bool = True,
    ) -> None:
        self._settings = settings
        self._check_scale = check_scale
        self._monitor = ScaleMonitor(
            settings, is_rounded=front_end is not None, first_packet=first_packet
        )
        self._preprocessor = _FrontEndSamples(front_end) if front_end else _HostSamples(settings)

    def convert_block(self, cir: NumpyArray) -> NumpyArray:
        """Check the next complex packets, and return them as `push` takes them.

        For the front end, that is int16 of (packets, bins, I/Q). After an error, the stream
        continues as if it had not received the block.
        """
        packets = cir
        if isinstance(self._preprocessor, _FrontEndSamples):
            packets = fixed_point.digitize_recording(cir, self._settings)
        if self._check_scale:
            self._monitor.check_block(cir)
        return packets

    def push(self, packets: NumpyArray) -> Iterator[StreamOutput]:
        """Preprocess a result of `convert_block`, as the returned iterator is consumed."""
        return filter(None, map(self._preprocessor.push, iter_blocks(packets)))


class _HostSamples:
    def __init__(self, settings: PreprocessingConfig) -> None:
        self._settings = settings
        self._stream = SampleStream(settings)

    def push(self, cir: NumpyArray) -> StreamOutput | None:
        if (block := self._stream.push(cir)) is None:
            return None
        if not len(block.records):
            return StreamOutput(block.window_codes, block.codes, [], [])
        is_idle = activity.detect_idle(block.compute_activity(), self._settings)
        has_gap = ~block.is_usable
        return StreamOutput(block.window_codes, block.codes, is_idle.tolist(), has_gap.tolist())


class _FrontEndSamples:
    def __init__(self, config: FrontEndConfig) -> None:
        self._front_end = FrontEnd(config)
        self._buffer = FrameBuffer(config.window_count, config.sample_hop)

    def push(self, words: NumpyArray) -> StreamOutput | None:
        codes, has_peak, scores = self._front_end.push(words)
        if not len(scores):
            return None
        windows = pack_records(codes=codes.swapaxes(0, 1), has_peak=has_peak, scores=scores)
        samples = self._buffer.push_frames(windows)
        idle_flags = [
            fixed_point.detect_idle(sample_peaks, sample_scores, self._front_end.config)
            for sample_peaks, sample_scores in zip(
                samples["has_peak"], samples["scores"], strict=True
            )
        ]
        sample_codes = np.swapaxes(samples["codes"], 1, 2)
        return StreamOutput(windows["codes"], sample_codes, idle_flags, [False] * len(samples))


def iter_blocks(packets: Packets) -> Iterator[NumpyArray]:
    """Yield `packets` in consecutive blocks of a bounded size."""
    length = max(1, min(_MAX_BLOCK_PACKETS, _MAX_BLOCK_VALUES // packets.shape[1]))
    return (packets[start : start + length] for start in range(0, len(packets), length))
