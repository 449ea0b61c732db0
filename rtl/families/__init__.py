"""The FPGA families, one module each."""

from boards.catalog import Board
from rtl.families.ecp5 import ECP5
from rtl.families.family import FpgaFamily
from rtl.families.ice40 import ICE40

FAMILIES: dict[str, FpgaFamily] = {family.name: family for family in (ECP5, ICE40)}


def get_family(board: Board) -> FpgaFamily:
    """Return the family of the FPGA on `board`."""
    return FAMILIES[board.family]
