"""The clock frequencies that a board supports, and the PLL and UART dividers for each."""

from dataclasses import dataclass
from fractions import Fraction

from boards.catalog import Board
from boards.protocol import BAUD
from rtl.families import get_family
from rtl.families.family import Pll
from spikegate.support.errors import UserError

# A fraction, because the error at 50 MHz is exactly this limit and floats round it upwards.
_MAX_BIT_PERIOD_ERROR = Fraction(2, 100)


@dataclass(frozen=True)
class ClockSettings:
    """The dividers that derive the system clock from the oscillator, and the baud rate from it."""

    pll: Pll
    cycles_per_bit: int


def check_clock(board: Board, mhz: float) -> None:
    """Raise a UserError that lists usable frequencies unless `board` can be clocked at `mhz`."""
    compute_clock_settings(board, mhz)


def compute_clock_settings(board: Board, mhz: float) -> ClockSettings:
    """Return the PLL and UART dividers for a system clock of exactly `mhz` on `board`."""
    family = get_family(board)
    input_mhz = board.create_platform().default_clk_frequency / 1e6
    try:
        return ClockSettings(family.compute_pll(input_mhz, mhz), _compute_uart_divider(mhz))
    except UserError as error:
        usable = ", ".join(f"{frequency:g}" for frequency in family.frequencies_mhz)
        raise UserError(
            f"{error}; usable clocks on the {board.name} include {usable} MHz"
        ) from None


def _compute_uart_divider(mhz: float) -> int:
    """Return the clock cycles per UART bit at `mhz`."""
    exact_divider = Fraction(str(mhz)) * 10**6 / BAUD
    divider = round(exact_divider)
    error = abs(divider / exact_divider - 1)
    if error > _MAX_BIT_PERIOD_ERROR:
        raise UserError(
            f"the UART cannot divide a clock of {mhz:g} MHz to {BAUD} baud: the bit period error "
            f"is {float(error):.1%}, and the limit is {float(_MAX_BIT_PERIOD_ERROR):.0%}"
        )
    return divider
