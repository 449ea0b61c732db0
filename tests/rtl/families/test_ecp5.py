import pytest

from rtl.families.ecp5 import ECP5, disconnect_unused_carries, duplicate_high_fanout_registers


@pytest.mark.parametrize("mhz", [50, 62.5, 100, 112.5, 125, 400])
def test_pll_is_exact_and_within_data_sheet_limits(mhz):
    pll = ECP5.compute_pll(25, mhz)
    assert pll.mhz == mhz
    assert 400 <= mhz * pll.output_divider <= 800
    assert 25 / pll.input_divider >= 10


def test_only_unused_carries_are_disconnected():
    cells = {
        "first": {"type": "CCU2C", "connections": {"COUT": [2]}},
        "last": {"type": "CCU2C", "connections": {"CIN": [2], "COUT": [3]}},
        "port_driver": {"type": "CCU2C", "connections": {"COUT": [4]}},
    }
    disconnect_unused_carries({"ports": {"o": {"bits": [4]}}, "cells": cells})
    assert [cell["connections"]["COUT"] for cell in cells.values()] == [[2], ["x"], [4]]


def make_register(input_net, output_net):
    connections = {"CLK": [2], "DI": [input_net], "Q": [output_net]}
    return {"type": "TRELLIS_FF", "connections": connections}


def test_high_fanout_register_is_duplicated_with_its_inputs():
    loads = {f"load{index:03}": make_register(4, 10 + index) for index in range(250)}
    cells = {"driver": make_register(3, 4)} | loads
    duplicate_high_fanout_registers(
        {"ports": {}, "netnames": {"unconnected": {"bits": [500]}}, "cells": cells}
    )
    input_nets = [cells[name]["connections"]["DI"][0] for name in loads]
    assert input_nets == [4] * 96 + [501] * 96 + [502] * 58
    assert cells["driver_clone96"] == make_register(3, 501)
    assert cells["driver_clone192"] == make_register(3, 502)
