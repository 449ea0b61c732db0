"""Applies the event rule to a float model."""

from collections.abc import Sequence

from model.metrics.event_scores import DetectedEvent
from model.networks.model import Model
from model.training.float_stream import iter_float_results
from quant.events import EventDecoder
from quant.ir.event_rule import EventRule
from sensing.packets import Packets
from sensing.settings import PreprocessingConfig


def detect_float_events(
    model: Model,
    labels: Sequence[str],
    settings: PreprocessingConfig,
    rule: EventRule,
    cir: Packets,
    first_packet: int,
) -> list[DetectedEvent]:
    """Return the events in `cir`, as `spikegate.Detector` does for an integer network."""
    decoder = EventDecoder(rule)
    samples = iter_float_results(model, settings, cir)
    hop = settings.sample_hop * settings.window_hop
    events = []
    for sample_index, (result, idle, gap) in enumerate(samples):
        if detection := decoder.push(result, idle=idle, gap=gap):
            start = first_packet + (sample_index - rule.lookahead) * hop
            stop = start + settings.packets_per_sample
            label = labels[detection.result.argmax]
            events.append(DetectedEvent(label, start, stop, stop + rule.lookahead * hop))
    return events
