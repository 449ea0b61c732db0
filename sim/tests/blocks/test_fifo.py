import numpy as np
import pytest

from rtl.lib.fifo import Fifo
from sim.tests.blocks.bench import check_stream, pulse_signal, run_testbench


def test_fifo_preserves_order_at_one_word_per_cycle():
    words = np.random.default_rng(0).integers(0, 2**11, 300).tolist()
    assert check_stream(Fifo(11, 7), words, words) == len(words) - 1 + Fifo.latency


@pytest.mark.parametrize(("capacity", "depth"), [(1, 2), (7, 8), (8, 16)])
def test_stalled_fifo_accepts_its_capacity(capacity, depth):
    fifo = Fifo(4, capacity)
    assert fifo.depth == Fifo.compute_depth(capacity) == depth

    async def fill_fifo(context):
        context.set(fifo.i.valid, 1)
        word_count = 0
        for _ in range(4 * depth):
            word_count += context.get(fifo.i.ready)
            await context.tick()
        assert capacity <= word_count <= depth + 2  # two words are in the read pipeline

    run_testbench(fifo, fill_fifo)


def test_only_committed_words_are_output():
    fifo = Fifo(8, 15, transactions=True)
    transactions = [([1, 2], fifo.commit), ([3, 4, 5], fifo.discard), ([6], fifo.commit)]

    async def check_transactions(context):
        await context.tick()
        for words, strobe in [*transactions, ([7], None)]:
            for word in words:
                context.set(fifo.i.valid, 1)
                context.set(fifo.i.payload, word)
                await context.tick().until(fifo.i.ready)
            context.set(fifo.i.valid, 0)
            if strobe is not None:
                await pulse_signal(context, strobe)
        context.set(fifo.o.ready, 1)
        outputs = []
        for _ in range(20):
            if context.get(fifo.o.valid):
                outputs.append(context.get(fifo.o.payload))
            await context.tick()
        assert outputs == [1, 2, 6]

    run_testbench(fifo, check_transactions)
