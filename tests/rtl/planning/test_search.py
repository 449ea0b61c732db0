"""Properties of `select_plan` over random networks and boards."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boards.catalog import BOARDS
from boards.protocol import InputSource
from quant.ir.layers import Dense
from quant.packing.weight_image import Folding, TableLayout, compute_required_weight_bits
from rtl.plan import (
    DenseParallelism,
    FoldedPlan,
    UnrolledPlan,
    find_folding_error,
    list_row_counts,
    split_layers,
)
from rtl.planning.latency import estimate_latency
from rtl.planning.legality import fits_board
from rtl.planning.rates import SpikeRates
from rtl.planning.resources import compute_total_area
from rtl.planning.selection import PRESETS, select_plan
from spikegate.api.planning import parse_duration
from spikegate.support.bits import list_divisors
from spikegate.support.errors import UserError
from tests.networks import chain_dense_layers, make_layer, make_random_case, make_sensing_network

board_strategy = st.sampled_from(list(BOARDS.values()))


def make_dense_network(sizes, *, is_recurrent):
    rng = np.random.default_rng(0)
    layers = [
        make_layer(
            Dense,
            f"dense{index}",
            rng.integers(-99, 99, (size, fan_in)),
            0,
            50,
            3,
            leak_shift=2,
            step_count=20,
        )
        for index, (fan_in, size) in enumerate(itertools.pairwise(sizes))
    ]
    if is_recurrent:
        layers[0] = replace(layers[0], recurrent=rng.integers(-99, 99, (sizes[1], sizes[1])))
    return chain_dense_layers(*layers)


def enumerate_every_plan(network, source):
    convs, dense = split_layers(network)
    options = [
        [
            DenseParallelism(accumulator_count, update_count)
            for accumulator_count in list_divisors(layer.neuron_count)
            for update_count in ([1] if layer is dense[-1] else list_divisors(accumulator_count))
        ]
        for layer in dense
    ]
    for row_count in list_row_counts(network) if source is InputSource.SAMPLES else [1]:
        yield from (
            UnrolledPlan(choice, row_count, source=source) for choice in itertools.product(*options)
        )
    if source is InputSource.SAMPLES and not find_folding_error(network):
        bits = [
            max(map(compute_required_weight_bits, layers), default=0) for layers in (convs, dense)
        ]
        tables = [
            itertools.starmap(
                TableLayout, itertools.product(list_divisors(conv.neuron_count), range(1, 7))
            )
            for conv in convs
        ]
        yield from (FoldedPlan(Folding(*bits, choice)) for choice in itertools.product(*tables))


@pytest.mark.slow
@given(st.integers(0, 60), board_strategy, st.data())
def test_default_plan_fits_whenever_any_plan_does(seed, board, data):
    source = InputSource.UART if seed > 50 else InputSource.SAMPLES
    network = (
        make_sensing_network()
        if seed > 50
        else make_random_case(seed, all_features=seed % 3 == 0)[0]
    )
    areas = [
        compute_total_area(network, plan, board) for plan in enumerate_every_plan(network, source)
    ]
    # The tightest boards: each block RAM count, with the fewest LUTs that any plan then needs.
    bram_count = data.draw(st.sampled_from(sorted({area.bram for area in areas})))
    lut_count = min(area.lut4 for area in areas if area.bram <= bram_count)
    board = replace(board, block_rams=bram_count, lut4=int(lut_count) + 1)
    plan = select_plan(network, board=board, source=source)
    assert fits_board(network, plan, board) and plan.source is source
    with pytest.raises(UserError, match="the design needs about"):
        select_plan(network, board=replace(board, lut4=int(lut_count) - 1), source=source)


def test_large_recurrent_network_gets_the_fastest_plan_within_the_utilization_limit():
    network = make_dense_network((700, 256, 20), is_recurrent=True)
    hidden = replace(network.layers[0], leak=np.arange(700, 956), leak_shift=10)
    network = chain_dense_layers(hidden, network.layers[1])
    board = BOARDS["ulx3s-85f"]
    assert not fits_board(network, select_plan(network), board)
    plan = select_plan(network, board=board)
    rates = SpikeRates([0.3, 0.15])
    derated = replace(board, lut4=0.9 * board.lut4)
    assert fits_board(network, plan, derated)
    cycle_counts = [
        estimate_latency(network, other, rates)
        for other in enumerate_every_plan(network, InputSource.SAMPLES)
        if fits_board(network, other, derated)
    ]
    assert estimate_latency(network, plan, rates) == pytest.approx(min(cycle_counts), 0.05)


def apply_advice(options, advice):
    """Return the arguments of `select_plan` after the user has followed `advice`."""
    options = dict(options)
    for step in advice.split(" with "):
        match step.split():
            case ["--preset", name]:
                options["preset"] = name
            case ["--board", name]:
                options["board"] = BOARDS[name]
            case ["--latency", text]:
                options["latency"] = parse_duration(text)
            case ["no", "--preset" | "--latency" as option]:
                options[option.removeprefix("--")] = None
            case ["no", "--spi" | "--front-end"]:
                options["source"] = InputSource.SAMPLES
            case ["--front-end", "in", "place", "of", "--spi"]:
                options["source"] = InputSource.UART
            case ["--ip", "in", "place", "of", "--board"]:
                options["board"] = None
            case _:
                pytest.fail(f"unknown advice {advice!r}")
    return options


@pytest.mark.slow
@settings(max_examples=50)
@given(
    st.sampled_from([None, (16, 4), (12, 128, 7), (64, 300), (700, 256, 20), (2048, 512, 4)]),
    st.booleans(),
    board_strategy,
    st.sampled_from([{}, *({"preset": name} for name in PRESETS), {"latency": 1e-7}]),
    st.sampled_from(InputSource),
)
def test_every_alternative_in_an_error_succeeds(sizes, is_recurrent, board, options, source):
    network = (
        make_dense_network(sizes, is_recurrent=is_recurrent) if sizes else make_sensing_network()
    )
    options = options | {"board": board, "source": InputSource.SAMPLES if sizes else source}
    try:
        alternatives = [select_plan(network, **options) and options]
    except UserError as error:
        problem, _, advice = str(error).partition(". Try ")
        assert not re.search(r"--(preset|board)", problem)
        alternatives = [apply_advice(options, text) for text in advice.split(", or ") if text]
    for alternative in alternatives:
        plan = select_plan(network, **alternative)
        target = alternative["board"]
        assert fits_board(network, plan, target) if target else not isinstance(plan, FoldedPlan)
