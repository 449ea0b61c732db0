"""Regroups a stream that arrives in blocks of any length into frames, which may overlap."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spikegate.support.arrays import NumpyArray


class FrameBuffer:
    """Cuts frames of `length` entries, one every `hop` entries, along the first axis of a stream.

    It retains fewer than `length` entries, and no reference to a block.
    """

    def __init__(self, length: int, hop: int) -> None:
        self.length = length
        self.hop = hop
        self.frame_count = 0  # the frames completed so far
        self._pending: list[NumpyArray] = []
        self._pending_count = 0  # from the next frame's start; negative between distant frames

    def push(self, block: NumpyArray) -> NumpyArray:
        """Return the entries from the start of the first new frame to the end of the last."""
        skipped_count = max(0, -self._pending_count)
        self._pending_count += len(block)
        block = block[skipped_count:]
        if self._pending_count < self.length:
            if len(block):
                self._pending.append(block.copy())
            return block[:0]
        entries = np.concatenate([*self._pending, block]) if self._pending else block
        frame_count = (len(entries) - self.length) // self.hop + 1
        self.frame_count += frame_count
        self._pending_count -= frame_count * self.hop
        self._pending = (
            [entries[frame_count * self.hop :].copy()] if self._pending_count > 0 else []
        )
        return entries[: (frame_count - 1) * self.hop + self.length]

    def push_frames(self, block: NumpyArray) -> NumpyArray:
        """Return a read-only view of the new frames, as (frames, length, *block.shape[1:])."""
        entries = self.push(block)
        if not len(entries):
            return np.empty((0, self.length, *block.shape[1:]), block.dtype)
        return np.moveaxis(sliding_window_view(entries, self.length, axis=0)[:: self.hop], -1, 1)


def pack_records(**fields: NumpyArray) -> NumpyArray:
    """Return one record for each index of the first axis of `fields`, to share one buffer."""
    layout = [(name, array.dtype, array.shape[1:]) for name, array in fields.items()]
    records = np.empty(len(next(iter(fields.values()))), np.dtype(layout, align=True))
    for name, array in fields.items():
        records[name] = array
    return records
