import re

import pytest

from boards.catalog import BOARDS, get_board
from rtl.backends.fpga.top import generate_design
from rtl.families import get_family

ULX3S_LED_PINS = ("B2", "C2", "C1", "D2", "D1", "E2", "E1", "H3")


@pytest.mark.parametrize("name", [name for name in BOARDS if "ulx3s" in name])
def test_ulx3s_pins_match_the_vendor_constraints(name, network_and_core):
    network, core = network_and_core
    design = generate_design(network, core, get_board(name), 125)
    assert dict(re.findall(r'LOCATE COMP "(\S+)" SITE "(\w+)"', design.constraints)) == {
        "clk25_0__io": "G2",
        "high_0__io[0]": "L2",
        "high_0__io[1]": "F1",
        "uart_0__rx__io": "M1",
        "uart_0__tx__io": "L4",
        **{f"led_{index}__io": pin for index, pin in enumerate(ULX3S_LED_PINS)},
    }
    assert design.verilog.endswith(core.text)


@pytest.mark.parametrize(
    ("name", "mhz", "pins"),
    [("icebreaker", 36, {"35", "6", "9", "11", "37"}), ("ecpix5-85f", 125, {"K23", "R26", "R24"})],
)
def test_other_boards_constrain_clock_uart_and_led_pins(name, mhz, pins, network_and_core):
    constraints = generate_design(*network_and_core, get_board(name), mhz).constraints
    assert set(re.findall(r'(?:set_io \S+ |SITE ")(\w+)', constraints)) == pins


@pytest.mark.parametrize("name", ["ulx3s", "ecpix5-85f-r03", "icebreaker"])
def test_lowest_frequency_elaborates(name, network_and_core):
    board = get_board(name)
    mhz = min(get_family(board).frequencies_mhz)
    assert generate_design(*network_and_core, board, mhz).pll.mhz == mhz
