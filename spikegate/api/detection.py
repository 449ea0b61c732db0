"""Detects events in continuous input: whole recordings, or live blocks of packets."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

from numpy.typing import ArrayLike

from quant.ir.event_rule import EventRule
from quant.ir.network import Network
from sensing.selection import Antenna, Selection
from spikegate.api import raw_arrays, raw_inputs
from spikegate.api.answers import Event
from spikegate.api.inputs import check_network
from spikegate.api.raw_inputs import RawInputs, RawSegment, RawSource
from spikegate.api.segment_runs import SegmentRun
from spikegate.api.targets import classify_inputs, select_target
from spikegate.support.errors import UserError


class Detector:
    """Detects the events in one stream of packets on the golden model, in constant memory.

    The events do not depend on how the stream is divided into blocks. `front_end` selects the
    gateware's integer preprocessing. `check_scale=False` accepts packets at any amplitude scale.
    Events and errors number the packets from `first_packet`.
    """

    def __init__(
        self,
        network: Network,
        *,
        front_end: bool = False,
        check_scale: bool = True,
        first_packet: int = 0,
    ) -> None:
        _require_event_rule(network)
        self._settings = network.about.require_preprocessing()
        segment = RawSegment("packets", (), start=first_packet, is_continuous=True)
        self._run = SegmentRun(network, segment, bool(front_end), check_scale)

    def push(self, packets: ArrayLike) -> list[Event]:
        """Return the events that `packets` complete. A block that is refused is not counted.

        `packets` is complex (packets, range bins) as in a recording, or the front end's int16
        (packets, used bins, 2). It may be empty, or a single packet without the first axis.
        """
        block = self._run.convert_block(raw_arrays.convert_block(packets, self._settings))
        return [answer.event for answer in self._run.classify_packets(block) if answer.event]


def detect(
    network: Network,
    recordings: str | PathLike[str] | Iterable[ArrayLike] | ArrayLike,
    on: str = "golden",
    *,
    front_end: bool = False,
    preset: str | None = None,
    port: str | PathLike[str] | None = None,
    waves: str | PathLike[str] | None = None,
    sensor: int | None = None,
    subsweep: int | None = None,
    antenna: Antenna | None = None,
    variable: str | None = None,
) -> Iterator[Event]:
    """Return the events in the path of an uncut recording, or in arrays as `run_raw` takes them.

    Each array, session and section between gaps starts from the reset state. With `front_end`,
    the events on "rtl" and "board" are the gateware's. The options up to `waves` are those of
    `run`, and the others those of `read_samples`.
    """
    rule = _require_event_rule(network)
    selection = Selection(sensor, subsweep, antenna, variable)
    if isinstance(recordings, str | PathLike):
        source = _require_continuous_source(Path(recordings), network, selection)
        inputs = RawInputs([source], network, front_end=front_end)
        segments = raw_arrays.validate_first_segment(iter(inputs))
    else:
        selection.check_fields((), "arrays")
        segments = raw_arrays.convert_recordings(network, recordings, rule.span)
    target = select_target(network, on, front_end=front_end, preset=preset, port=port, waves=waves)
    return (answer.event for answer in classify_inputs(target, segments) if answer.event)


def _require_event_rule(network: Network) -> EventRule:
    check_network(network)
    if network.about.event_rule is None:
        raise UserError(
            f"the network from {network.about.source} is not an event detector: it has no event "
            "rule; run() and run_raw() classify its samples"
        )
    return network.about.event_rule


def _require_continuous_source(path: Path, network: Network, selection: Selection) -> RawSource:
    if source := raw_inputs.find_continuous_source(path, network, selection):
        return source
    settings = network.about.require_preprocessing()
    packet_count = raw_inputs.count_packets(settings, _require_event_rule(network).span)
    raise UserError(
        f"{path}: is not an uncut recording with the {packet_count} consecutive packets that an "
        "event takes; run() classifies clips and prepared samples"
    )
