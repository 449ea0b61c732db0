import math

import pytest

from boards.catalog import BOARDS, get_board
from rtl.families import get_family
from rtl.families.pll import check_clock, compute_clock_settings
from spikegate.support.errors import UserError

# At 3 Mbaud. A change here changes the generated Verilog.
CYCLES_PER_BIT = {125: 42, 112.5: 38, 100: 33, 87.5: 29, 75: 25, 62.5: 21, 50: 17}
CYCLES_PER_BIT |= {36: 12, 30: 10, 24: 8, 18: 6}


@pytest.mark.parametrize("name", BOARDS)
def test_every_listed_clock_has_dividers(name):
    for mhz in get_family(get_board(name)).frequencies_mhz:
        settings = compute_clock_settings(get_board(name), mhz)
        assert (settings.pll.mhz, settings.cycles_per_bit) == (mhz, CYCLES_PER_BIT[mhz])


@pytest.mark.parametrize(
    ("name", "mhz", "cause"),
    [
        *(("ulx3s", mhz, "PLL makes 10 to 400") for mhz in (5000, 0, -50, math.nan, math.inf)),
        ("ulx3s", 120, "PLL cannot make 120 MHz"),
        ("ulx3s", 37.5, "UART cannot divide.* 4.0%"),
        ("icebreaker", 25, "PLL cannot make 25 MHz"),
        ("icebreaker", 22.5, "UART cannot divide"),
    ],
)
def test_unusable_clock_error_lists_usable_clocks(name, mhz, cause):
    highest_mhz = get_family(get_board(name)).frequencies_mhz[0]
    with pytest.raises(UserError, match=f"{cause}.*usable clocks.* {highest_mhz}, "):
        check_clock(get_board(name), mhz)
