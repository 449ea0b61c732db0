"""The worst-case bounds hold, and are tight."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from quant import golden
from quant.ir.layers import Dense, Reset
from quant.ir.ranges import compute_membrane_bounds, compute_sum_bounds
from tests.networks import chain_dense_layers, make_layer


@given(
    st.tuples(st.integers(-9, 9), st.integers(-9, 9)),
    st.integers(-6, 6),
    st.integers(0, 9),
    st.integers(0, 4),
    st.sampled_from(Reset),
    st.booleans(),
    st.fixed_dictionaries(
        {}, optional={"synaptic_leak": st.integers(0, 4), "recurrent": st.integers(-9, 9)}
    ),
)
def test_bounds_hold_for_every_possible_input(weights, bias, threshold, leak, reset, delay, extras):
    delay = {Reset.SKIP: True, Reset.SUBTRACT_ONCE: False}.get(reset, delay)
    extras = {
        key: np.array([value] if key == "synaptic_leak" else [[value]])
        for key, value in extras.items()
    }
    layer = make_layer(
        Dense,
        "d",
        [weights],
        bias,
        threshold,
        leak,
        leak_shift=2,
        step_count=6,
        reset=reset,
        reset_delay=delay,
        **extras,
    )
    all_inputs = (np.arange(4**6)[:, None] >> np.arange(12) & 1).reshape(-1, 6, 2)
    membranes = golden.run(chain_dense_layers(layer), all_inputs, membranes=True).membranes[0]
    bounds = compute_membrane_bounds(layer)
    assert bounds.low <= membranes.min() and membranes.max() <= bounds.high


def test_bounds_are_tight():
    layer = make_layer(
        Dense, "d", [[7, -5, 2]], bias=1, threshold=3, leak=4, leak_shift=2, step_count=10
    )
    extremes = np.array([[[1, 0, 1]] * 10, [[0, 1, 0]] * 10])
    membranes = golden.run(chain_dense_layers(layer), extremes, membranes=True).membranes[0]
    assert (compute_sum_bounds(layer).low, compute_sum_bounds(layer).high) == (-5, 9)
    assert (membranes.min(), membranes.max()) == (-40, 73)
    bounds = compute_membrane_bounds(layer)
    assert (bounds.low, bounds.high, bounds.bits) == (-40, 73, 8)
