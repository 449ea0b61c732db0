"""`SynapseArray` against a matrix product."""

import numpy as np
import pytest
from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from quant.ir.layers import BINARY_RANGE, CODE_RANGE, SIGNED_RANGE, Dense
from quant.packing.beats import get_input_bits
from rtl.plan import DenseParallelism
from rtl.unrolled.synapses import SynapseArray, WeightBank
from sim.tests.blocks.bench import (
    INPUT_STALLS,
    NO_STALLS,
    check_stream,
    encode_events,
    pack_fields,
)
from tests.networks import make_layer


class SingleBankAdapter(wiring.Component):
    """Exposes the only event port of `synapses` as `i`, and ties `has_space` high."""

    def __init__(self, synapses):
        self.synapses = synapses
        super().__init__(
            {"i": In(synapses.i0.signature.flip()), "o": Out(synapses.o.signature)},
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.synapses = self.synapses
        m.d.comb += self.synapses.has_space.eq(1)
        wiring.connect(m, wiring.flipped(self.i), self.synapses.i0)
        wiring.connect(m, self.synapses.o, wiring.flipped(self.o))
        return m


@pytest.mark.parametrize(
    ("input_range", "pool", "parallelism"),
    [
        (BINARY_RANGE, 2, DenseParallelism(18, 3)),  # two slices
        (SIGNED_RANGE, 1, DenseParallelism(6, 2)),  # three groups, padded to four
        (CODE_RANGE, 1, DenseParallelism(9)),
    ],
)
def test_sums_match_the_matrix_product(input_range, pool, parallelism):
    rng = np.random.default_rng(0)
    weights = rng.integers(-16, 16, (18, 3))
    layer = make_layer(Dense, "d", weights, input_range=input_range, pool=pool)
    vectors = rng.integers(input_range[0], input_range[1] + 1, (8, layer.input_count))
    vectors[0] = 0
    codes = vectors % 3 if input_range == SIGNED_RANGE else vectors
    bits = codes[..., None] >> np.arange(get_input_bits(layer)) & 1
    group_count = layer.neuron_count // parallelism.accumulator_count
    events = [event for vector in bits for event in encode_events(vector.ravel(), 1) * group_count]
    sums = vectors @ weights.repeat(pool, axis=1).T

    dut = SynapseArray(layer, parallelism, [WeightBank(weights, pool, input_range)], 1)
    sum_bits = len(dut.o.payload[0])
    expected = [pack_fields(beat, sum_bits) for beat in sums.reshape(-1, parallelism.update_count)]
    check_stream(SingleBankAdapter(dut), events, expected, [NO_STALLS, INPUT_STALLS])
