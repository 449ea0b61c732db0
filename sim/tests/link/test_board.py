"""A board's complete top.v, with the host driver on its UART pins. See board_bench.py."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from boards.catalog import get_board
from quant.ir import serialization
from quant.ir.layers import Dense
from rtl.backends.fpga import top
from rtl.core import generate_core
from rtl.families.pll import compute_clock_settings
from rtl.interfaces.link.uart_bridge import LinkSettings
from rtl.plan import DenseParallelism, UnrolledPlan, list_row_counts
from rtl.planning.selection import select_plan
from sim.cosim import CoSimulation
from sim.verilator.simulator import compile_verilog
from tests.networks import chain_dense_layers, make_layer, make_random_case

pytestmark = pytest.mark.slow


def make_slow_core_case():
    """With one accumulator for 48 neurons, the core is several times slower than the UART."""
    rng = np.random.default_rng(0)
    settings = {"leak": 3, "leak_shift": 2, "step_count": 60}
    network = chain_dense_layers(
        make_layer(Dense, "hidden", rng.integers(-9, 10, (48, 32)), threshold=20, **settings),
        make_layer(Dense, "out", rng.integers(-9, 10, (5, 48)), threshold=20, **settings),
    )
    codes = rng.integers(0, 2, (3, 60, 32), np.uint8)
    return (
        network,
        codes,
        UnrolledPlan((DenseParallelism(1), DenseParallelism(5))),
        LinkSettings(cycles_per_bit=5, capacity=63),
    )


def make_default_case():
    """Use the default link settings: 3 Mbaud at 125 MHz."""
    network, codes = make_random_case(0, sample_count=3)
    return network, codes, select_plan(network), None


def make_50mhz_case():
    """Use 50 MHz, where the bit period error is largest: 17 cycles for 16.67."""
    network, codes, plan, _ = make_default_case()
    cycles_per_bit = compute_clock_settings(get_board("ulx3s"), 50).cycles_per_bit
    return network, codes, plan, LinkSettings(cycles_per_bit, capacity=63)


def make_preset_case(preset):
    """Use the first random network that can take several rows per beat."""
    cases = (make_random_case(seed, sample_count=3) for seed in range(99))
    network, codes = next(case for case in cases if list_row_counts(case[0]) != [1])
    return (
        network,
        codes,
        select_plan(network, preset=preset),
        LinkSettings(cycles_per_bit=5, capacity=63),
    )


@pytest.mark.parametrize(
    ("make_case", "test_filter", "bit_ns"),
    [
        (make_slow_core_case, "^(?!.*(folded|sample_buffer))", 40),
        (make_default_case, "classifies", 1e9 / 3e6),
        # The bench's clock period is 8 ns, so the bit period is scaled by 50 / 125.
        (make_50mhz_case, "classifies", 1e9 / 3e6 * 50 / 125),
        (partial(make_preset_case, "small"), "classifies|partial_frame|folded", 40),
        (partial(make_preset_case, "fast"), "classifies|partial_frame|sample_buffer", 40),
    ],
    ids=["slow", "default", "50mhz", "small", "fast"],
)
def test_board_bench(make_case, test_filter, bit_ns, tmp_path):
    network, codes, plan, link_settings = make_case()
    core = generate_core(network, plan)
    design = top.generate_design(network, core, get_board("ulx3s"), 125, link_settings)
    if plan.row_count > 1:
        simulation = CoSimulation(network, core)
        np.save(
            tmp_path / "cycle_counts.npy",
            [simulation.run(sample[None]).sample_results[0].cycle_count for sample in codes],
        )
    serialization.save_network(network, tmp_path / "network.npz")
    np.save(tmp_path / "codes.npy", codes)
    primitive_models = Path(__file__).with_name("board.v").read_text()
    environment = {"BIT_NS": str(bit_ns), "COCOTB_TEST_FILTER": test_filter}
    compile_verilog(primitive_models + design.verilog, "board").run(
        "sim.tests.link.board_bench", tmp_path, environment
    )
