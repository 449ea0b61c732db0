"""Changes the playback rate of a whole recording."""

import numpy as np

from sensing.packets import PacketReader, Packets
from spikegate.support.arrays import NumpyArray


def count_resampled_packets(packet_count: int, speed: float) -> int:
    return int((packet_count - 1) / speed) + 1 if packet_count else 0


def resample_packets(cir: Packets, speed: float) -> Packets:
    """Return packets whose index `n` is index `n * speed` of `cir`, by linear interpolation.

    `cir` is read only when the result is sliced.
    """
    if speed == 1:
        return cir

    def read_packets(start: int, stop: int) -> NumpyArray:
        fractions, times = np.modf(np.arange(start, stop) * speed)
        source = cir[int(times[0]) : int(times[-1]) + 2]
        indices = (times - times[0]).astype(int)
        earlier = source[indices]
        later = source.take(indices + 1, axis=0, mode="clip")
        return (earlier + fractions[:, None] * (later - earlier)).astype(cir.dtype)

    shape = (count_resampled_packets(len(cir), speed), *cir.shape[1:])
    return PacketReader(shape, cir.dtype, read_packets)
