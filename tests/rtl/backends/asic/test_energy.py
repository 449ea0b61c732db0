"""The energy of netlists that are small enough to compute by hand."""

import numpy as np
import pytest

from rtl.backends.asic.energy import CYCLES_PER_WORD, ENERGY_KINDS, EnergyEstimator
from rtl.backends.asic.library import read_library
from rtl.backends.asic.netlist import Netlist
from tests import cells
from tests.cells import ACCESS_PJ, CLOCK_PJ, FALL_PJ, RISE_PJ

CHARGE_PJ = cells.PIN_PF * cells.VOLTS**2  # of a pin's rising and falling edge together
CLOCK_PULSE_PJ = 2 * CLOCK_PJ + CHARGE_PJ
CYCLE_COUNT = 130 * CYCLES_PER_WORD  # more than one chunk


def compute_energy_per_cycle(library, instances, enable):
    """Return the energy by kind of `instances`, each a cell type and the net of each pin.

    Net 2 is the clock, and net 3 is an input with the values `enable`. The first state bit toggles
    in each cycle in which `enable` is 1.
    """
    module = {
        "ports": {
            name: {"direction": "input", "bits": [net]} for name, net in (("clk", 2), ("e", 3))
        },
        "cells": {
            f"core.dense0.{index}": {
                "type": cell_type,
                "connections": {pin: [net] for pin, net in pins.items()},
            }
            for index, (cell_type, pins) in enumerate(instances)
        },
    }
    netlist = Netlist.from_yosys_json(module, library, layer_count=1, probe_widths={})
    bits = np.zeros((CYCLE_COUNT + 1, len(netlist.state_nets)), np.uint8)
    bits[:, 0] = enable
    bits[1:, 1:2] = np.cumsum(bits[:-1, :1], axis=0)[:, : bits.shape[1] - 1] % 2
    layer_energy, other_energy = EnergyEstimator(netlist).compute_picojoules(
        np.packbits(bits, axis=1, bitorder="little")
    )
    assert not other_energy.any()
    return dict(zip(ENERGY_KINDS, layer_energy / CYCLE_COUNT, strict=True))


@pytest.fixture(params=[False, True], ids=["ns and pF", "ps and fF"])
def library(request, tmp_path):
    return read_library(cells.write_liberty(tmp_path, small_units=request.param))


def test_toggling_flip_flop_energy(library):
    instances = [("DFF", {"C": 2, "D": 5, "Q": 4}), ("INV", {"A": 4, "Y": 5})]
    toggle_pj = (RISE_PJ + FALL_PJ + CHARGE_PJ) / 2
    assert compute_energy_per_cycle(library, instances, 1) == pytest.approx(
        {"logic": toggle_pj, "flip-flops": toggle_pj, "clock pins": CLOCK_PULSE_PJ, "SRAM": 0}
    )
    assert library.flip_flop.leakage == pytest.approx(cells.LEAKAGE_UW)


def test_gated_clock_energy_is_proportional_to_pulse_count(library):
    instances = [("GATE", {"C": 2, "E": 3, "G": 6}), ("DFF", {"C": 6, "D": 5, "Q": 4})]
    energy = compute_energy_per_cycle(library, instances, np.arange(CYCLE_COUNT + 1) % 4 == 0)
    gated_pulse_pj = CLOCK_PULSE_PJ + RISE_PJ + FALL_PJ
    assert energy["clock pins"] == pytest.approx(CLOCK_PULSE_PJ + gated_pulse_pj / 4)


@pytest.mark.parametrize("enable", [0, 1])
def test_macro_energy_includes_only_enabled_accesses(library, enable):
    energy = compute_energy_per_cycle(library, [("SRAM", {"A_CLK": 2, "A_MEN": 3})], enable)
    assert energy["SRAM"] == pytest.approx(CHARGE_PJ + enable * ACCESS_PJ)
