import pytest

from rtl.families.ice40 import ICE40


@pytest.mark.parametrize(
    ("mhz", "dividers"),
    [(36, (1, 48, 16)), (30, (1, 80, 32)), (24, (1, 64, 32)), (18, (1, 48, 32))],
)
def test_pll_is_exact_and_within_data_sheet_limits(mhz, dividers):
    pll = ICE40.compute_pll(12, mhz)
    assert (pll.input_divider, pll.feedback_divider, pll.output_divider) == dividers
    assert pll.mhz == mhz
    assert 533 <= mhz * pll.output_divider <= 1066
