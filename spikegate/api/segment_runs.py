"""Converts one segment of raw packets to answers and events, block by block."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from quant.events import EventDecoder
from quant.golden import Result
from quant.ir.front_end import get_front_end_config
from quant.ir.network import Network
from quant.ir.samples import UNKNOWN_CLASS
from quant.streaming import StreamingModel
from sensing.streams import PacketStream, StreamOutput
from spikegate.api.answers import Answer, Event, is_background
from spikegate.api.raw_inputs import RawSegment, get_stream_settings
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import prefix_errors


class SegmentRun:
    """The state of the preprocessing, the golden model and the event rule within `segment`.

    Its size is fixed. The caller passes each block to `convert_block`, and the result either to
    `classify_packets` or to gateware.
    """

    def __init__(
        self, network: Network, segment: RawSegment, front_end: bool, check_scale: bool = True
    ) -> None:
        self._network = network
        self._segment = segment
        self._is_front_end = front_end
        self._settings = settings = get_stream_settings(network, front_end)
        config = get_front_end_config(network) if front_end else None
        self.stream = PacketStream(settings, config, segment.start, check_scale)
        self._model = StreamingModel(network, settings.sample_hop)
        rule = network.about.event_rule
        self._decoder = EventDecoder(rule) if rule and segment.is_continuous else None
        self._next_start = segment.start  # the first packet of the next sample

    def convert_block(self, cir: NumpyArray) -> NumpyArray:
        """Return `PacketStream.convert_block(cir)`. An error names the segment."""
        with prefix_errors(self._segment.name):
            return self.stream.convert_block(cir)

    def classify_packets(self, packets: NumpyArray) -> Iterator[Answer]:
        """Yield the golden model's answers for the samples that `packets` complete."""
        for output in self.stream.push(packets):
            answers = (
                Answer(Result.from_counts(counts, self._network.readout))
                for counts in self._model.push(output.window_codes)
            )
            yield from self.decode_answers(answers, [output])

    def decode_answers(
        self, answers: Iterable[Answer], outputs: Iterable[StreamOutput]
    ) -> Iterator[Answer]:
        """Apply the event rule to `answers`, which are those of the samples in `outputs`."""
        flags = (
            pair
            for output in outputs
            for pair in zip(output.idle_flags, output.gap_flags, strict=True)
        )
        for answer, (idle, gap) in zip(answers, flags, strict=True):
            detection = None
            if self._decoder:
                detection = self._decoder.push(answer.result, idle=idle, gap=gap)
            event = Event.from_detection(self._network, detection)
            yield self.locate_answer(replace(answer, idle=idle, gap=gap, event=event))

    def locate_answer(self, answer: Answer, detection_age: int = 0) -> Answer:
        """Return the next sample's `answer` with its position, and that of its event.

        A board skips the `sequence` of a lost result, and reports an event among those results
        `detection_age` samples late.
        """
        segment = self._segment
        hop = self._settings.sample_hop * self._settings.window_hop
        packet_rate = segment.packet_rate or self._settings.packet_rate
        if self._is_front_end and answer.sequence is not None:
            self._next_start = segment.start + answer.sequence * hop
        start = self._next_start
        stop = start + self._settings.packets_per_sample
        self._next_start += hop
        event = None
        if answer.event and self._decoder:
            detected_at = stop - detection_age * hop
            delay = (detection_age + self._decoder.rule.lookahead) * hop
            event = replace(
                answer.event,
                file=segment.file,
                start=start - delay,
                stop=stop - delay,
                detected_at=detected_at,
                time_s=detected_at / packet_rate if packet_rate else None,
            )
        return replace(
            answer,
            idle=answer.idle or is_background(self._network, answer.result),
            file=segment.file,
            start=start,
            stop=stop,
            expected_class=None
            if segment.expected_class == UNKNOWN_CLASS
            else segment.expected_class,
            packet_rate=packet_rate,
            is_continuous=segment.is_continuous,
            event=event,
        )
