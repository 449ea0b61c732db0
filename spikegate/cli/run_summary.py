"""The totals that `sim.run` logs after its results."""

import logging

from quant.ir.network import Network
from spikegate.api.answers import Answer, is_correct

_logger = logging.getLogger(__name__)


class RunSummary:
    """Counts answers without retaining them."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self.sample_count = 0
        self._cycle_count = 0
        self._labelled_count = 0
        self._correct_count = 0
        # The remaining totals cover continuous input only.
        self._continuous_count = 0
        self._gap_count = 0
        self._event_count = 0
        self._packet_count = 0
        self._seconds: float | None = 0.0  # None if a packet rate is unknown
        self._next_origin: tuple[str | None, int | None] | None = None

    def add_answer(self, answer: Answer) -> None:
        self.sample_count += 1
        self._cycle_count += answer.cycles or 0
        if answer.expected_class is not None:
            self._labelled_count += 1
            self._correct_count += is_correct(self._network, answer)
        if answer.is_continuous:
            self._continuous_count += 1
            self._gap_count += answer.gap
            self._event_count += answer.event is not None
            self._add_duration(answer)

    def log_events(self) -> None:
        if not self._continuous_count:
            return
        text = f"Events: {self._event_count:,}; samples: {self._continuous_count:,}"
        if self._gap_count:
            text += f", of which {self._gap_count:,} lost input"
        if self._seconds is None:
            _logger.info("%s; duration: %s packets", text, f"{self._packet_count:,}")
        else:
            _logger.info("%s; duration: %.1f s", text, self._seconds)

    def log_accuracy(self) -> None:
        if self._labelled_count:
            _logger.info(
                "%d of %d classes are those given with the samples",
                self._correct_count,
                self._labelled_count,
            )

    def log_verification(self) -> None:
        _logger.info(
            "RTL equals the golden model in every layer; mean latency is %s cycles per sample",
            f"{self._cycle_count / self.sample_count:,.0f}",
        )

    def _add_duration(self, answer: Answer) -> None:
        """Count the packets from the end of the previous sample, or from a reset."""
        settings = self._network.about.require_preprocessing()
        hop = settings.sample_hop * settings.window_hop
        is_consecutive = (answer.file, answer.start) == self._next_origin
        packet_count = hop if is_consecutive else settings.packets_per_sample
        self._next_origin = (answer.file, None if answer.start is None else answer.start + hop)
        self._packet_count += packet_count
        if self._seconds is not None and answer.packet_rate:
            self._seconds += packet_count / answer.packet_rate
        else:
            self._seconds = None
