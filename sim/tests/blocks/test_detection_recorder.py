from rtl.frontend.decision_rule import make_decision_shape
from rtl.interfaces.link.detection_recorder import DetectionRecorder
from sim.tests.blocks.bench import pulse_signal, run_testbench

FIRST = {"counts": [1, 0, 0, 7], "winner": 3, "undecided": 0, "gap": 1}
SECOND = {"counts": [2, 2, 0, 0], "winner": 0, "undecided": 1, "gap": 0}
# Each sample's `detected` and `detection`; then the expected count, age, event and LEDs.
SAMPLES = [
    (0, FIRST, 0, 1, {}, 0),
    (1, FIRST, 1, 0, FIRST, 0b100_11),
    (0, SECOND, 1, 1, FIRST, 0b100_11),
    (0, SECOND, 1, 2, FIRST, 0b100_11),
    (1, SECOND, 2, 0, SECOND, 0b001_00),
    (1, SECOND, 3, 0, SECOND, 0b001_10),
]


def test_last_event_is_held_until_the_next():
    dut = DetectionRecorder(make_decision_shape(4, range(8)))

    async def check_samples(context):
        for detected, candidate, count, age, detection, leds in SAMPLES:
            context.set(dut.i.payload, {"detected": detected, "detection": candidate})
            await context.tick()
            await pulse_signal(context, dut.i.valid)
            assert context.get(dut.count) == count
            assert context.get(dut.age) == age
            assert context.get(dut.detection) == dut.detection.shape().const(detection)
            assert context.get(dut.leds) == leds

    run_testbench(dut, check_samples)
