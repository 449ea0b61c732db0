"""Decodes the RESULT frames of one session, in which frames may be repeated or lost."""

from dataclasses import replace

from boards.protocol import (
    DETECTOR_COUNTER_MODULUS,
    RESULT_FLAGS,
    SEQUENCE_MODULUS,
    Counters,
    Frame,
    Reply,
    make_result_layout,
    unwrap_counter,
)
from quant.events import Detection
from quant.golden import Result
from quant.ir.network import Network


class ReplyDecoder:
    """Numbers the results of `network` from the HELLO, and delivers each event once."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._core_layout = make_result_layout(network, has_front_end=False)
        self._front_end_layout = make_result_layout(network, has_front_end=True)
        self._detection_count = 0
        self.result_count = 0  # including those whose frames were lost

    def decode(self, frame: Frame) -> Reply | None:
        """Return the reply in the RESULT `frame`, or None if it repeats an earlier one."""
        has_front_end = len(frame.body) > self._core_layout.byte_count
        values = (self._front_end_layout if has_front_end else self._core_layout).decode(frame.body)
        is_detector = "result_count" in values
        result_count = unwrap_counter(
            values["result_count"] if is_detector else frame.number,
            self.result_count,
            DETECTOR_COUNTER_MODULUS if is_detector else SEQUENCE_MODULUS,
        )
        if result_count == self.result_count:
            return None
        self.result_count = result_count

        readout = self._network.readout
        flags = _unpack_flags(values["flags"])
        counters = None
        if has_front_end:
            counters = Counters(
                values["total_cycle_count"], values["dropped_word_count"], values["event_counts"]
            )
        reply = Reply(
            sequence=result_count - 1,
            result=Result(values["counts"], values["winner"], flags["undecided"], readout),
            idle=flags["idle"],
            gap=flags["gap"],
            cycle_count=values["cycle_count"] or None,
            checksum=values["checksum"],
            counters=counters,
        )
        if not is_detector:
            return reply
        new_count = (values["detection_count"] - self._detection_count) % DETECTOR_COUNTER_MODULUS
        if not new_count:
            return reply
        self._detection_count += new_count
        flags = _unpack_flags(values["detection_flags"])
        result = Result(
            values["detection_counts"], values["detection_winner"], flags["undecided"], readout
        )
        return replace(
            reply,
            detection=Detection(result, flags["gap"]),
            detection_age=values["detection_age"],
            missed_detection_count=new_count - 1,
        )


def _unpack_flags(field: int) -> dict[str, bool]:
    return {name: bool(field >> bit & 1) for bit, name in enumerate(RESULT_FLAGS)}
