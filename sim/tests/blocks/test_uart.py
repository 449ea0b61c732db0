import numpy as np
import pytest

from rtl.lib.uart import UartReceiver, UartTransmitter
from sim.tests.blocks.bench import run_testbench

BYTES = [0x00, 0xFF, 0x55, 0xA3, 0x01, 0x80]


def encode_waveform(byte, cycles_per_bit, stop_bit=1):
    """Return the line level in each cycle of one frame. `cycles_per_bit` may be fractional."""
    bits = [0, *(byte >> index & 1 for index in range(8)), stop_bit]
    return [bits[int(cycle / cycles_per_bit)] for cycle in range(int(len(bits) * cycles_per_bit))]


def receive_bytes(waveform, cycles_per_bit):
    receiver = UartReceiver(cycles_per_bit)
    received = []

    async def drive_pin(context):
        for level in [*waveform, *[1] * 12 * cycles_per_bit]:
            context.set(receiver.pin, level)
            await context.tick()
            if context.get(receiver.o.valid):
                received.append(context.get(receiver.o.payload))

    run_testbench(receiver, drive_pin)
    return received


@pytest.mark.parametrize(("cycles_per_bit", "actual_period"), [(4, 4), (16, 15.6), (16, 16.4)])
def test_receiver_decodes_consecutive_frames(cycles_per_bit, actual_period):
    waveform = np.concatenate([encode_waveform(byte, actual_period) for byte in BYTES])
    assert receive_bytes(waveform.tolist(), cycles_per_bit) == BYTES


def test_receiver_ignores_a_glitch_and_a_framing_error():
    idle = [1] * 8
    waveform = [0, *idle, *encode_waveform(0x12, 8, stop_bit=0), *idle, *encode_waveform(0x34, 8)]
    assert receive_bytes(waveform, 8) == [0x34]


@pytest.mark.parametrize("cycles_per_bit", [4, 7])
def test_transmitter_generates_the_exact_waveform(cycles_per_bit):
    transmitter = UartTransmitter(cycles_per_bit)

    async def check_pin(context):
        context.set(transmitter.i.valid, 1)
        for byte in BYTES:
            assert context.get(transmitter.pin) and context.get(transmitter.i.ready)
            context.set(transmitter.i.payload, byte)
            await context.tick()
            for level in encode_waveform(byte, cycles_per_bit):
                assert context.get(transmitter.pin) == level
                assert not context.get(transmitter.i.ready)
                await context.tick()

    run_testbench(transmitter, check_pin)
