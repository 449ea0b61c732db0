"""The FIFO through which a pipeline that cannot stall drives a port that can."""

from amaranth.hdl import ShapeLike

from rtl.cost import MemoryShape
from rtl.lib.fifo import Fifo

_SPARE_WORD_COUNT = 8  # so that `has_space` stays high while the output does not stall


def make_output_queue(shape: ShapeLike, in_flight_count: int) -> Fifo:
    """Return a FIFO that accepts `in_flight_count` more words after `has_space` falls."""
    return Fifo(shape, in_flight_count + _SPARE_WORD_COUNT, almost_full_margin=in_flight_count)


def get_output_queue_memory(shape: ShapeLike, in_flight_count: int) -> MemoryShape:
    """Return the memory of `make_output_queue(shape, in_flight_count)`."""
    depth = Fifo.compute_depth(in_flight_count + _SPARE_WORD_COUNT)
    return MemoryShape.from_word_shape(depth, shape)
