"""cocotb tests of `AxiCore`. test_ip.py runs them in the output directory of `write_ip`."""

from itertools import cycle
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource

from quant import golden
from quant.ir import serialization
from quant.packing.beats import pack_beats
from rtl.interfaces.axi import pack_result_word
from sim.verification import generate_test_samples

NETWORK = serialization.load_network(Path("network.npz"))
CODES = generate_test_samples(NETWORK)
SAMPLES = [beats.tobytes() for beats in pack_beats(NETWORK, CODES)]
RESULTS = golden.classify_samples(NETWORK, CODES)
EXPECTED_WORDS = [pack_result_word(NETWORK, result) for result in RESULTS]
MISFRAMED = 1 << 17


async def exchange_frames(dut, frames, result_count):
    Clock(dut.aclk, 8, "ns", impl="gpi").start()
    clock_and_reset = (dut.aclk, dut.aresetn, False)
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), *clock_and_reset)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), *clock_and_reset)
    source.set_pause_generator(cycle([0, 0, 1, 0, 1]))
    sink.set_pause_generator(cycle([1] * 900 + [0] * 50))
    for level in (0, 1):
        dut.aresetn.value = level
        await ClockCycles(dut.aclk, 2)
    for frame in frames:
        await source.send(frame)
    return [int.from_bytes((await sink.recv()).tdata, "little") for _ in range(result_count)]


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def test_classifies_with_stalls(dut):
    assert await exchange_frames(dut, SAMPLES * 2, 2 * len(EXPECTED_WORDS)) == EXPECTED_WORDS * 2


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def test_early_tlast_flags_the_result(dut):
    *truncated_words, valid_word = await exchange_frames(
        dut, [SAMPLES[0][:2]] * 10 + [SAMPLES[0][:-2], SAMPLES[1]], 12
    )
    assert all(word & MISFRAMED for word in truncated_words) and valid_word == EXPECTED_WORDS[1]


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def test_missing_tlast_flags_the_result(dut):
    assert await exchange_frames(dut, [SAMPLES[0] + SAMPLES[1]], 2) == [
        EXPECTED_WORDS[0] | MISFRAMED,
        EXPECTED_WORDS[1],
    ]


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def test_late_tlast_yields_two_flagged_results(dut):
    first_word, surplus_word, valid_word = await exchange_frames(
        dut, [SAMPLES[0] + bytes(6), SAMPLES[1]], 3
    )
    assert first_word & surplus_word & MISFRAMED and valid_word == EXPECTED_WORDS[1]
