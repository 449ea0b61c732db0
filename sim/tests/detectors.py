"""Event detectors with a decision rule and an activity threshold, for the gateware tests."""

from dataclasses import replace

from quant.ir.event_rule import EventRule
from quant.ir.layers import Readout
from tests.detectors import make_detector

RULE = EventRule(background_class=4, min_run_length=2, lookahead=2, refractory_length=3)
_SEED = 3  # its networks report several classes


def make_sensing_detector(shape, rule=RULE, readout=Readout.SPIKE_COUNT, **settings):
    """Return a detector of `shape`. `settings` replace fields of its preprocessing."""
    network, _ = make_detector(shape, _SEED)
    preprocessing = replace(network.about.preprocessing, **{"gate_peak": 40} | settings)
    about = replace(network.about, preprocessing=preprocessing, event_rule=rule)
    return replace(network, about=about, readout=readout)
