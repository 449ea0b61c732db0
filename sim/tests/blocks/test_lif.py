import numpy as np
import pytest
from amaranth import Signal

from quant.ir.interpreter import integrate_currents
from quant.ir.layers import Dense, Reset
from rtl.layers.lif import apply_leak, build_neuron_update
from rtl.lib.pipeline import Datapath, make_constant, make_term
from sim.tests.blocks.bench import run_testbench
from tests.networks import RESET_MODES, make_layer

THRESHOLD = 9
LEAK_SHIFT = 3
MEMBRANE_RANGE = range(-512, 512)
CURRENT_RANGE = range(-12, 25)


@pytest.mark.parametrize(("leak", "is_constant"), [(7, True), (8, True), (5, False)])
@pytest.mark.parametrize(("reset", "reset_delay"), RESET_MODES)
def test_neuron_update_matches_golden_model(reset, reset_delay, leak, is_constant):
    layer = make_layer(
        Dense,
        "dense",
        [[1]],
        threshold=THRESHOLD,
        leak=leak,
        leak_shift=LEAK_SHIFT,
        reset=reset,
        reset_delay=reset_delay,
    )
    currents = np.random.default_rng(0).choice(CURRENT_RANGE, 40)
    currents[:3] = [THRESHOLD, -12, 24]  # the first is a tie, which must not fire
    expected_membranes = currents.reshape(1, -1, 1).copy()
    expected_spikes = integrate_currents(layer, expected_membranes)
    assert 0 < expected_spikes.sum() < len(currents)

    datapath = Datapath()
    current = Signal(CURRENT_RANGE)
    previous_membrane = Signal(MEMBRANE_RANGE)
    was_above = Signal()
    leak_range = range(2**LEAK_SHIFT + 1)
    leak_term = (
        make_constant(leak) if is_constant else make_term(Signal(leak_range, init=leak), leak_range)
    )
    leaked = apply_leak(
        datapath, make_term(previous_membrane, MEMBRANE_RANGE), leak_term, LEAK_SHIFT
    )
    update = build_neuron_update(
        datapath,
        layer,
        MEMBRANE_RANGE,
        [make_term(current, CURRENT_RANGE), leaked],
        make_constant(THRESHOLD),
        make_term(was_above, range(2)),
    )

    async def check_steps(context):
        membrane = above = 0
        for step, value in enumerate(currents.tolist()):
            context.set(current, value)
            # For `Reset.ZERO`, the caller of `apply_leak` clears the membrane.
            context.set(previous_membrane, 0 if above and reset is Reset.ZERO else membrane)
            context.set(was_above, above)
            await context.tick()
            # The inputs are valid for one cycle only, which exposes a misaligned pipeline stage.
            for signal in (current, previous_membrane, was_above):
                context.set(signal, 0)
            await context.tick().repeat(update.cycle - 1)
            membrane = context.get(update.membrane)
            above = context.get(update.above_threshold)
            assert membrane == expected_membranes[0, step, 0]
            assert above == (membrane > THRESHOLD)
            assert context.get(update.spike) == expected_spikes[0, step, 0]

    run_testbench(datapath, check_steps)
