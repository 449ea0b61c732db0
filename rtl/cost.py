"""Resource estimates: the `Area` of a block, and the cost of a memory on an FPGA family."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from amaranth import Shape
from amaranth.hdl import ShapeLike

from boards.catalog import Board
from rtl.families import get_family

# The area that also counts the readout, because a synthesis report does not separate the two.
LINK_AREA_NAME = "link"
SPIKE_COUNTER_AREA_NAME = "spike counter"
WINDOW_BUFFER_AREA_NAME = "window buffer"
_SPRAM_SHAPE = (16_384, 16)  # depth and width


@dataclass(frozen=True)
class Area:
    """The estimated resources of the block `name`."""

    name: str
    lut4: float  # on the iCE40, logic cells
    bram: int = 0
    spram: int = 0

    def add_areas(self, areas: Iterable[Area]) -> Area:
        """Return the sum of this area and `areas`, under this area's name."""
        sizes = [(area.lut4, area.bram, area.spram) for area in (self, *areas)]
        return Area(self.name, *map(sum, zip(*sizes, strict=True)))


@dataclass(frozen=True)
class MemoryShape:
    """The dimensions of one `Ram`: `depth` words of `width` bits."""

    depth: int
    width: int
    is_rom: bool = False

    @classmethod
    def from_word_shape(cls, depth: int, shape: ShapeLike, *, is_rom: bool = False) -> MemoryShape:
        return cls(depth, Shape.cast(shape).width, is_rom)

    def estimate_area(self, board: Board) -> Area:
        return estimate_memory_area(board, self.depth, self.width, rom=self.is_rom)


def estimate_memory_area(
    board: Board, depth: int, width: int, *, rom: bool = False, single_port: bool = False
) -> Area:
    """Return the area of a memory: block RAM, or LUTs at the sizes where Yosys prefers them."""

    def count_blocks(block_shape: tuple[int, int]) -> int:
        block_depth, block_width = block_shape
        return math.ceil(depth / block_depth) * math.ceil(width / block_width)

    if single_port and board.sprams:
        return Area("", 0, 0, count_blocks(_SPRAM_SHAPE))
    family = get_family(board)
    shapes = family.block_ram_shapes
    if single_port:
        block_count = min(map(count_blocks, shapes))
    else:
        full_depth_shape = next((shape for shape in shapes if depth <= shape[0]), shapes[-1])
        block_count = count_blocks(full_depth_shape)
    bit_count = depth * width
    if not family.has_lut_ram:
        if bit_count < (1024 if rom else 64) * block_count:
            return Area("", bit_count * (0.1 if rom else 2))
    elif rom:
        if bit_count < 2048 * block_count:
            return Area("", width * max(1, depth / 10))
    elif (slice_count := math.ceil(depth / 16) * math.ceil(width / 4)) < 32 * block_count:
        return Area("", 6 * slice_count + bit_count / 32)
    return Area("", 0, block_count)
