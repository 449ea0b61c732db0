"""`select_plan` on a network of the paper's shape."""

from dataclasses import replace

import numpy as np
import pytest

from boards.catalog import BOARDS, get_board
from boards.protocol import InputSource
from quant.ir.layers import Dense
from quant.packing.weight_image import TableLayout
from rtl.plan import DenseParallelism, FoldedPlan
from rtl.planning.latency import estimate_latency
from rtl.planning.legality import fits_board
from rtl.planning.rates import SpikeRates, get_worst_rates
from rtl.planning.resources import compute_total_area
from rtl.planning.selection import select_plan
from spikegate.api.planning import parse_duration
from spikegate.support.errors import UserError
from tests.networks import chain_dense_layers, make_layer, make_random_case, make_sensing_network


@pytest.fixture(scope="module")
def network():
    """Return a network of the paper's shape, with its pooling and one leak per layer."""
    random_network, _ = make_random_case(0, sample_count=1, full_size=True)
    layers = [
        replace(layer, leak=0 * layer.leak + 921, leak_shift=10) for layer in random_network.layers
    ]
    layers[2] = replace(layers[2], weights=layers[2].weights[:, :160], pool=2)
    return replace(random_network, layers=tuple(layers))


def test_presets_for_the_papers_shape(network):
    assert select_plan(network).parallelism == (
        DenseParallelism(64),
        DenseParallelism(16),
        DenseParallelism(4),
    )
    assert select_plan(network, preset="fast").row_count == 5
    assert select_plan(network, preset="small").folding.tables[0] == TableLayout(
        lane_count=4, inputs_per_lookup=3
    )


@pytest.mark.parametrize("name", BOARDS)
def test_each_board_gets_a_plan_that_fits(name, network):
    plan = select_plan(network, board=get_board(name))
    assert fits_board(network, plan, get_board(name))
    assert isinstance(plan, FoldedPlan) == (name in ("icebreaker", "ulx3s-12f"))
    assert (plan == select_plan(network)) == (name not in ("icebreaker", "ulx3s-12f"))


def test_fit_error_names_the_resource_and_the_largest_block(network):
    with pytest.raises(UserError, match=r"LUT4s and the ulx3s-25f.*conv0.*--preset balanced"):
        select_plan(network, board=get_board("ulx3s-25f"), preset="fast")
    wide = chain_dense_layers(make_layer(Dense, "wide", np.ones((64, 2048))))
    with pytest.raises(UserError, match=r"SPRAMs.*dense layers"):
        select_plan(wide, board=get_board("icebreaker"), preset="small")


def test_shorter_latency_takes_more_logic(network):
    board = get_board("ulx3s")
    lut_counts = []
    for latency in map(parse_duration, ("1s", "10ms", "2 ms", "600us")):
        plan = select_plan(network, board=board, latency=latency, clock_mhz=125)
        assert estimate_latency(network, plan, get_worst_rates(network)) <= latency * 125e6
        lut_counts.append(compute_total_area(network, plan, board).lut4)
    assert lut_counts == sorted(set(lut_counts))
    sparse = select_plan(network, board=board, latency=0.0006, rates=SpikeRates([0.1, 0.02, 0.01]))
    assert (
        sparse.row_count > 1
        or sparse.parallelism[1].accumulator_count < plan.parallelism[1].accumulator_count
    )


def test_invalid_requests_are_rejected(network):
    first = network.layers[0]
    two_step_network = replace(
        network,
        layers=(
            replace(first, step_count=2, state_set_count=first.state_set_count // 2),
            *network.layers[1:],
        ),
    )
    board = get_board("ulx3s-25f")
    for request, message in [
        (lambda: select_plan(two_step_network), "conv1: a convolution whose step count differs"),
        (
            lambda: select_plan(
                chain_dense_layers(make_layer(Dense, "d", [[1]], input_range=(0, 15)))
            ),
            "from 0 to 15",
        ),
        (lambda: select_plan(network, preset="tiny"), "no preset 'tiny'"),
        (lambda: parse_duration("2"), "a number and a unit"),
        (lambda: select_plan(network, board=board, preset="fast", latency=1), "not both"),
        (lambda: select_plan(network, board=board, latency=1e-4), "the fastest that fits takes"),
        (lambda: select_plan(network, latency=float("nan")), "latency must be a positive number"),
        (
            lambda: select_plan(make_sensing_network(), preset="small", source=InputSource.UART),
            "front end cannot be combined with preset 'small'. Try --preset balanced",
        ),
    ]:
        with pytest.raises(UserError, match=message):
            request()
