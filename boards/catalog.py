"""The supported boards. Their pin assignments come from amaranth-boards."""

import importlib
from dataclasses import dataclass, replace
from typing import Any

from spikegate.support.errors import UserError


@dataclass(frozen=True)
class Board:
    """The FPGA, resource limits and programming options of one board."""

    name: str
    platform: str  # module:class in amaranth-boards
    family: str  # the name of an `FpgaFamily`
    device: str  # nextpnr's device option
    lut4: int
    block_rams: int
    loader: str  # openFPGALoader's board name
    idcode: int | None = None  # None without JTAG, in which case only the flash is writable
    sprams: int = 0  # single-port RAMs of 16,384 words of 16 bits
    held_high: tuple[str, ...] = ()  # pins that the design drives high
    spi_pins: tuple[str, ...] = ()  # SCK, COPI and CS
    # openFPGALoader's cables in the order in which they are tried. None is the default of `loader`.
    cables: tuple[str | None, ...] = (None,)
    may_have_bootloader: bool = False  # at address 0 of its flash

    def create_platform(self) -> Any:
        """Return a new instance of the board's amaranth-boards platform."""
        module_name, class_name = self.platform.split(":")
        return getattr(importlib.import_module(f"amaranth_boards.{module_name}"), class_name)()


def _create_ulx3s(size: int, lut4_count: int, block_ram_count: int, idcode: int) -> Board:
    # The ESP32 can take control of the FPGA unless its GPIO0 is high. That is L2 up to revision
    # 3.0.x and F1 from 3.1.6; on each, the other pin is an ESP32 pin that may be high.
    name = f"ulx3s-{size}f"
    platform = f"ulx3s:ULX3S_{size}F_Platform"
    return replace(
        Board(name, platform, "ecp5", f"{size}k", lut4_count, block_ram_count, "ulx3s", idcode),
        held_high=("L2", "F1"),
        spi_pins=("B11", "A10", "A9"),  # GP0 to GP2
        may_have_bootloader=True,
    )


def _create_ecpix5(name: str, *cables: str | None) -> Board:
    platform = "ecpix5:ECPIX585Platform"
    return Board(
        name, platform, "ecp5", "um5g-85k", 83_640, 208, "ecpix5", 0x81113043, cables=cables
    )


BOARDS = {
    board.name: board
    for board in (
        # The 12F's limits are those of its data sheet; nextpnr reports the 25F's.
        _create_ulx3s(12, 12_000, 32, 0x21111043),
        _create_ulx3s(25, 24_288, 56, 0x41111043),
        _create_ulx3s(45, 43_848, 108, 0x41112043),
        _create_ulx3s(85, 83_640, 208, 0x41113043),
        Board(
            "icebreaker",
            "icebreaker:ICEBreakerPlatform",
            "ice40",
            "up5k",
            5280,
            30,
            "ice40_generic",
            sprams=4,
        ),
        # Revision R03 has an FT4232, not an FT2232. openFPGALoader 0.10 has no board name for it.
        _create_ecpix5("ecpix5-85f", None, "ft4232"),
        _create_ecpix5("ecpix5-85f-r03", "ft4232"),
    )
}
_ALIASES = {"ulx3s": "ulx3s-85f"}


def get_board(name: str) -> Board:
    """Return the board whose name or alias is `name`, ignoring case."""
    key = name.lower()
    if board := BOARDS.get(_ALIASES.get(key, key)):
        return board
    raise UserError(f"no board {name!r}; choose from {', '.join([*_ALIASES, *BOARDS])}")


# Presets are sized for these boards, so that a preset's core is the same on every board it fits.
LARGE_BOARD = get_board("ulx3s")
SMALL_BOARD = get_board("icebreaker")
