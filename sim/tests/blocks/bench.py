"""Test benches and stimulus for single blocks, on Amaranth's simulator, which needs no compiler."""

from itertools import count

import numpy as np
from amaranth import ClockDomain, Const, Module, Value
from amaranth.sim import Simulator

from sim.harness.streams import StimulusConfig

NO_STALLS = StimulusConfig()
INPUT_STALLS = StimulusConfig(0.7)  # for a block whose output is always ready
STALLS = (StimulusConfig(0.6, 0.1), StimulusConfig(0.1, 0.8))
DRAIN_CYCLES = 20  # simulated after the last expected beat, to detect surplus output


def run_testbench(component, testbench):
    """Simulate `component` with a clock until the coroutine `testbench(context)` returns."""
    m = Module()
    m.domains.sync = ClockDomain()
    m.submodules.dut = component
    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(testbench)
    simulator.run()


async def pulse_signal(context, signal):
    """Drive `signal` high for one cycle."""
    context.set(signal, 1)
    await context.tick()
    context.set(signal, 0)


def run_stream(component, inputs, output_count, stimulus=NO_STALLS, timeout_cycles=5000):
    """Send the payloads `inputs` to `component.i` until `output_count` beats have left `.o`.

    Return the output payloads as unsigned integers, and the cycles from the first input transfer
    to the last output transfer. Fail after `timeout_cycles` cycles without a transfer.
    """
    sink, source = component.i, component.o
    output_payload = Value.cast(source.payload).as_unsigned()
    rng = np.random.default_rng(0)
    outputs, input_cycles, output_cycles = [], [], []

    async def drive_streams(context):
        input_valid = False
        last_transfer_cycle = 0
        for cycle in count():
            input_index = len(input_cycles)
            if not input_valid and input_index < len(inputs):
                input_valid = rng.random() >= stimulus.input_stall
                if input_valid:
                    context.set(Value.cast(sink.payload), int(inputs[input_index]))
            context.set(sink.valid, input_valid)
            if not isinstance(source.ready, Const):
                context.set(source.ready, rng.random() >= stimulus.output_stall)
            *_, input_ready, output_transfer, payload = await context.tick().sample(
                sink.ready, source.valid & source.ready, output_payload
            )
            if input_valid and input_ready:
                input_valid = False
                input_cycles.append(cycle)
                last_transfer_cycle = cycle
            if output_transfer:
                outputs.append(payload)
                output_cycles.append(cycle)
                last_transfer_cycle = cycle
            idle_cycles = cycle - last_transfer_cycle
            complete = len(outputs) >= output_count and len(input_cycles) == len(inputs)
            if len(outputs) > output_count or (complete and idle_cycles >= DRAIN_CYCLES):
                return
            assert idle_cycles < timeout_cycles, (
                f"timeout after {len(outputs)} of {output_count} output beats"
            )

    run_testbench(component, drive_streams)
    return outputs, output_cycles[-1] - input_cycles[0]


def check_stream(
    component, inputs, expected, stimuli=(NO_STALLS, *STALLS), mask=lambda payload: payload
):
    """Assert that `component` maps the payloads `inputs` to `expected` under each of `stimuli`.

    `mask` clears the undefined bits of an output payload. Return the cycles from the first input
    transfer to the last output transfer under `stimuli[0]`.
    """
    inputs = list(inputs)
    cycle_counts = []
    for stimulus in stimuli:
        outputs, cycle_count = run_stream(component, inputs, len(expected), stimulus)
        assert [mask(payload) for payload in outputs] == expected
        cycle_counts.append(cycle_count)
    return cycle_counts[0]


def pack_fields(values, width=1):
    """Concatenate `values` as two's complement fields of `width` bits, least significant first."""
    return sum(int(value) % (1 << width) << width * index for index, value in enumerate(values))


def make_spike_vectors(vector_count, length):
    """Return random spike vectors, shape (vector_count, length), with empty and full ones."""
    rng = np.random.default_rng(length)
    rates = rng.choice([0, 0.1, 0.5, 1], (vector_count, 1))
    return rng.random((vector_count, length)) < rates


def encode_events(vector, width):
    """Return the packed events (index, spike, last) of `vector`, scanned `width` bits per beat.

    A vector whose last beat is empty ends with an event without a spike.
    """
    index_width = (len(vector) - 1).bit_length()
    events = [int(index) | 1 << index_width for index in np.flatnonzero(vector)]
    if not vector[-width:].any():
        events.append(len(vector) - width)
    events[-1] |= 2 << index_width
    return events
