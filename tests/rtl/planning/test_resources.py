"""The resource estimate against Yosys."""

import numpy as np
import pytest

from boards.catalog import get_board
from quant.ir.input import InputLayout
from quant.ir.layers import CODE_RANGE, Conv, Dense
from rtl.backends.fpga.flow import count_cells_by_stage, synthesize_design
from rtl.backends.fpga.top import generate_design
from rtl.core import generate_core
from rtl.plan import DenseParallelism, UnrolledPlan
from rtl.planning.resources import compute_total_area
from tests.networks import make_layer, make_network

# 3,720 estimated LUT4s over 3,204 from Yosys. The estimate targets the routed count, which also
# includes the LUTs that nextpnr adds to start and end each carry chain.
MEASURED_LUT_RATIO = 1.16


def make_small_network():
    """Return two convolutions and two dense layers, the first with its weights in block RAM."""
    rng = np.random.default_rng(0)

    def draw_layer(kind, name, shape, **settings):
        weights = rng.integers(-31, 32, shape)
        bias = rng.integers(-31, 32, shape[0])
        return make_layer(kind, name, weights, bias, 40, 921, leak_shift=10, **settings)

    conv = {"kernel": 3, "length": 32, "state_set_count": 32}
    return make_network(
        InputLayout((2, 8, 4, 32), (0, 1, 2, 3)),
        draw_layer(Conv, "conv0", (8, 6), input_range=CODE_RANGE, **conv),
        draw_layer(Conv, "conv1", (2, 24), **conv),
        draw_layer(Dense, "hidden", (32, 128), interleave=2, state_set_count=2, step_count=8),
        draw_layer(Dense, "out", (4, 64), step_count=8),
    )


@pytest.mark.slow
def test_estimate_matches_synthesis(tmp_path):
    network = make_small_network()
    board = get_board("ulx3s-25f")
    plan = UnrolledPlan((DenseParallelism(16), DenseParallelism(4)))
    design = generate_design(network, generate_core(network, plan), board, 100)
    synthesize_design(design, board, tmp_path)
    actual = count_cells_by_stage([layer.name for layer in network.layers], tmp_path)
    estimate = compute_total_area(network, plan, board)
    lut_ratio = estimate.lut4 / sum(stage.lut4 for stage in actual)
    assert lut_ratio == pytest.approx(MEASURED_LUT_RATIO, rel=0.05)
    assert estimate.bram == sum(stage.bram for stage in actual)
