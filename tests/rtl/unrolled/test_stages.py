"""Each stage's description against the component that it builds."""

from collections import Counter
from dataclasses import replace

import pytest
from amaranth import Fragment, Value

from boards.protocol import InputSource
from rtl.cost import MemoryShape
from rtl.unrolled.neuron_lane import get_neuron_format
from rtl.unrolled.neurons import get_parameter_memory
from rtl.unrolled.stages.dense import DenseStage
from rtl.unrolled.stages.encoder import EncoderStage
from rtl.unrolled.stages.mapping import map_to_stages
from tests.detectors import DetectorShape, make_detector
from tests.networks import make_random_case, make_random_plan


class MemoryRecorder:
    """A platform that records the shape of each `Ram`, and leaves its implementation as it is."""

    def __init__(self):
        self.memories = []

    def add_memory(self, m, ram, read_enable):
        is_rom = ram.words is not None
        self.memories.append(MemoryShape.from_word_shape(ram.depth, ram.shape, is_rom=is_rom))


@pytest.mark.parametrize("seed", [1, 2, 5, 28, 29, 30, 31, 39])
def test_stages_describe_their_components(seed):
    network, _ = make_random_case(seed, all_features=seed >= 28)
    check_stages(network, make_random_plan(network, seed))


@pytest.mark.parametrize(
    ("source", "pool", "expected_names"),
    [
        (InputSource.SAMPLES, 1, []),
        (InputSource.SAMPLES, 8, ["spike_counter"]),
        (InputSource.UART, 1, ["window_buffer"]),
        (InputSource.UART, 8, ["spike_counter", "window_buffer"]),
        (InputSource.UART, 16, ["window_buffer", "spike_counter"]),  # a window has 24 positions
    ],
)
def test_stages_of_a_detector(source, pool, expected_names):
    network, _ = make_detector(DetectorShape(pool=pool, windows_per_step=2))
    plan = replace(make_random_plan(network, pool), source=source)
    names = [stage.name for stage in map_to_stages(network, plan)]
    assert names == ["encoder", *expected_names, "dense2", "dense3", "readout"]
    check_stages(network, plan)


def check_stages(network, plan):
    for stage in map_to_stages(network, plan):
        component = stage.build_component()
        recorder = MemoryRecorder()
        Fragment.get(component, recorder)
        assert stage.output_width == len(Value.cast(component.o.payload))
        expected = Counter(stage.list_memories())
        if isinstance(stage, EncoderStage):  # the queue's depth follows from an estimated latency
            (queue,), (actual,) = expected, recorder.memories
            assert queue.width == actual.width and queue.depth / actual.depth in (0.5, 1, 2)
            continue
        if isinstance(stage, DenseStage):  # the component's ROM still has the constant fields
            layer, update_count = stage.config.layer, stage.config.parallelism.update_count
            rom = get_parameter_memory(layer, update_count)
            full_width = update_count * get_neuron_format(layer).parameter_layout.size
            assert rom.width <= full_width
            expected -= Counter([rom])
            expected += Counter([MemoryShape(rom.depth, full_width, is_rom=True)])
        assert Counter(recorder.memories) == expected
