"""`WeightStore` against `MemoryImage` and zlib's CRC-32."""

import zlib

import numpy as np
import pytest

from quant.packing.weight_image import MemoryImage, build_memory_images
from rtl.folded.core import compute_store_shapes
from rtl.folded.memory import MemoryShape
from rtl.folded.weight_store import WeightStore, count_readback_cycles
from rtl.lib.ram import Ram
from sim.tests.blocks.bench import run_testbench
from tests.networks import make_random_case, make_random_plan

SHAPES = {
    "tables0": MemoryShape(6, 19),
    "weights": MemoryShape(9, 5, single_port=True),
    "parameters": MemoryShape(2, 16),
}


def test_loaded_words_are_readable_and_checksummed():
    dut = WeightStore(SHAPES)
    rng = np.random.default_rng(0)
    images = {
        name: MemoryImage(rng.integers(2**shape.width, size=(shape.depth, 1)), (shape.width,))
        for name, shape in SHAPES.items()
    }
    image_bytes = b"".join(image.tobytes() for image in images.values())

    async def testbench(context):
        for byte in image_bytes:
            await context.tick().repeat(int(rng.integers(1, 7)))
            assert context.get(dut.loading) and context.get(dut.busy)
            context.set(dut.i.payload, byte)
            context.set(dut.i.valid, 1)
            await context.tick().until(dut.i.ready)
            context.set(dut.i.valid, 0)
        await context.tick().repeat(3)
        assert not any(context.get(flag) for flag in (dut.loading, dut.busy, dut.i.ready))

        for _ in range(2):  # a readback modifies neither the RAMs nor the next checksum
            for name, image in images.items():
                port = getattr(dut, name)
                for address, (word,) in enumerate(image.values):
                    context.set(port.address, address)
                    await context.tick().repeat(Ram.latency)
                    assert context.get(port.data) == word
            context.set(dut.start_readback, 1)
            for _ in range(count_readback_cycles(SHAPES)):
                await context.tick()
                context.set(dut.start_readback, 0)
                assert context.get(dut.busy)
            await context.tick()
            assert not context.get(dut.busy)
            assert context.get(dut.checksum) == zlib.crc32(image_bytes)

    run_testbench(dut, testbench)


@pytest.mark.parametrize("seed", range(8))
def test_store_shapes_equal_those_of_the_memory_images(seed):
    network, _ = make_random_case(seed)
    folding = make_random_plan(network, seed, folded=True).folding
    shapes = compute_store_shapes(network, folding)
    images = build_memory_images(network, folding)
    assert [(name, shape.depth, shape.width) for name, shape in shapes.items()] == [
        (name, len(image.values), sum(image.widths)) for name, image in images.items()
    ]
