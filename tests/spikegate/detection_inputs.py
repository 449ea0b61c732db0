"""The detector and the recording that the tests of events share."""

from dataclasses import replace

import numpy as np

from quant.ir.event_rule import EventRule
from sensing import fixed_point
from sensing.labels import NO_ACTIVITY
from tests.detectors import DetectorShape, make_detector
from tests.recordings import generate_noise

RULE = EventRule(background_class=4, min_run_length=2, lookahead=2, refractory_length=1)
SAMPLE_LENGTH = 28  # packets
HOP = 8  # packets between samples


def make_network(rule=RULE, shape=None, **settings):
    """Return a detector whose activity threshold lies between the noise and a movement of CIR."""
    network, _ = make_detector(shape or DetectorShape())
    defaults = {"packet_rate": 1000.0, "gate_peak": 250.0, "noise_floor": 20.0}
    about = replace(
        network.about,
        preprocessing=replace(network.about.preprocessing, **defaults | settings),
        labels=("a", "b", "c", "d", NO_ACTIVITY),
        event_rule=rule,
    )
    return replace(network, about=about)


def _generate_recording():
    """Return integer noise, with a movement in the first 200 of every 320 packets."""
    is_moving = np.arange(1600) % 320 < 200
    noise = generate_noise(1600, 6) / 5
    return (noise + 4 * generate_noise(1600, 6, seed=1) * is_moving[:, None]).round()


NETWORK = make_network()
CIR = _generate_recording()
WORDS = fixed_point.digitize_recording(CIR, NETWORK.about.preprocessing)
