from collections import deque

import numpy as np
import pytest
from amaranth.lib import data

from rtl.lib.ram import Ram
from sim.tests.blocks.bench import run_testbench


@pytest.mark.parametrize(
    ("depth", "single_port"), [(8, False), (8, True), (4096, False)], ids=["dual", "single", "deep"]
)
def test_ram_matches_model(depth, single_port):
    ram = Ram(11, depth, single_port=single_port)
    rng = np.random.default_rng(0)
    addresses = np.linspace(0, depth - 1, 8, dtype=int)

    async def check_accesses(context):
        contents = {}
        pipeline = deque([None] * Ram.latency, Ram.latency)  # None is an undefined word
        comparison_count = 0
        for _ in range(300):
            read_address, write_address = rng.choice(addresses, 2).tolist()
            if single_port:
                write_address = read_address
            enable, write = (rng.random(2) < [0.7, 0.3]).tolist()
            word = int(rng.integers(2**11))
            context.set(ram.address, read_address)
            context.set(ram.enable, enable)
            context.set(ram.write, write)
            context.set(ram.write_address, write_address)
            context.set(ram.write_data, word)
            await context.tick()
            if enable:
                collision = write and write_address == read_address
                pipeline.append(None if collision else contents.get(read_address))
            if write:
                contents[write_address] = word
            if pipeline[0] is not None:
                assert context.get(ram.data) == pipeline[0]
                comparison_count += 1
        assert comparison_count > 100

    run_testbench(ram, check_accesses)


def test_rom_returns_its_contents():
    contents = [[1, 2], [7, 0], [3, 5]]
    rom = Ram(data.ArrayLayout(3, 2), len(contents), contents)
    assert "write" not in rom.signature.members

    async def check_reads(context):
        for address, expected in enumerate(contents):
            context.set(rom.address, address)
            await context.tick().repeat(Ram.latency)
            assert list(context.get(rom.data)) == expected

    run_testbench(rom, check_reads)
