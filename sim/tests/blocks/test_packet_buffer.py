import pytest

from rtl.frontend.packet_buffer import PacketRingBuffer, get_buffer_depth
from sensing.fixed_point import FrontEndConfig
from sim.tests.blocks.bench import pulse_signal, run_testbench


@pytest.mark.parametrize(("packet_count", "hop"), [(4, 2), (3, 5)], ids=["overlap", "skip"])
def test_buffer_holds_each_window_under_backpressure(packet_count, hop):
    config = FrontEndConfig(3, packet_count, hop, 1, 1, 1)
    buffer = PacketRingBuffer(config)
    depth = get_buffer_depth(config)

    def make_word(index):
        return {"parts": [index, -index], "gap": index % 7 == 0}

    async def check_windows(context):
        word_count = 0
        for first_packet in range(0, 2 * depth, hop):
            context.set(buffer.i.valid, 1)
            for _ in range((depth + 2) * config.bin_count):
                stored_packet_count = word_count // config.bin_count - first_packet
                assert stored_packet_count >= packet_count or not context.get(buffer.window_valid)
                context.set(buffer.i.payload, make_word(word_count))
                word_count += context.get(buffer.i.ready)
                await context.tick()
            context.set(buffer.i.valid, 0)
            assert context.get(buffer.window_valid) and not context.get(buffer.i.ready)
            for packet in range(packet_count):
                for bin_index in range(config.bin_count):
                    context.set(buffer.packet, packet)
                    context.set(buffer.bin, bin_index)
                    await context.tick().repeat(buffer.latency)
                    expected = make_word((first_packet + packet) * config.bin_count + bin_index)
                    assert context.get(buffer.word) == buffer.word.shape().const(expected)
            await pulse_signal(context, buffer.advance)
            await context.tick()

    run_testbench(buffer, check_windows)
