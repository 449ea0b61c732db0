"""Classifies samples and recordings on a programmed board."""

import math
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from boards.inputs import convert_codes, iter_packet_blocks
from boards.port import Port, open_port
from boards.protocol import Identity, InputSource, Reply, make_result_layout
from boards.transport import Transport
from quant.ir.front_end import get_front_end_config
from quant.ir.layers import Conv
from quant.ir.network import Network
from quant.packing.beats import get_input_bits, pack_beats
from quant.packing.weight_image import Folding, build_weight_image
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError

_SOURCE_DESCRIPTIONS = {
    InputSource.SAMPLES: "prepared samples",
    InputSource.UART: "raw packets (--front-end)",
    InputSource.SPI: "raw packets from its SPI pins (--front-end, and no input)",
}
_MIN_BUSY_TIMEOUT_SECONDS = 30
_MIN_CYCLES_PER_SECOND = 100_000  # a simulated board; an FPGA is over 100 times as fast
_MAX_CYCLES_PER_IMAGE_BYTE = 8  # a folded core reads its weights back after every sample
# A detector's RESULT frames that may be unread at once. They fit a serial port's 4 kB buffer.
_MAX_PENDING_REPLY_BYTES = 2048


@contextmanager
def open_board(url: str | PathLike[str], network: Network) -> Iterator[Driver]:
    """Connect to the board at the device path or pyserial URL `url`, which must run `network`."""
    if not isinstance(network, Network):
        raise UserError(f"network must be a loaded network, not {type(network).__name__}")
    with open_port(url) as port:
        yield Driver(port, network)


class Driver:
    """Checks that a board holds `network`, or loads its weights, and then classifies on it.

    After an error, the next call repeats the handshake.
    """

    def __init__(self, port: Port, network: Network) -> None:
        self._network = network
        self._transport = Transport(port, network)
        self._start_session()

    def classify(self, codes: ArrayLike) -> Iterator[Reply]:
        """Yield a reply for each prepared sample in `codes`: an array, a tensor or a list."""
        samples = convert_codes(self._network, codes)
        self._require_source(InputSource.SAMPLES)
        return map(self._classify_sample, samples)

    def stream(self, blocks: Iterable[ArrayLike]) -> Iterator[Reply]:
        """Yield a reply for each sample of one continuous recording of any length.

        `blocks` yields 16-bit integers of shape (packets, bins, 2), or is one such array. The
        replies that a block completes are yielded before the next block is read. A detector's
        samples are sent without waiting for each reply, so its replies can be lost as in `watch`.
        """
        self._require_source(InputSource.UART)
        front_end = get_front_end_config(self._network)
        self._start_session()
        batch_size = 1
        if self._network.about.event_rule:
            reply_bytes = make_result_layout(self._network, has_front_end=True).byte_count
            batch_size = max(1, _MAX_PENDING_REPLY_BYTES // reply_bytes)
        min_packet_count = front_end.count_packets(1)
        packet_count = 0
        for block in iter_packet_blocks(blocks, front_end.bin_count):
            while len(block):
                batch_end = front_end.count_packets(self._transport.result_count + batch_size)
                packets, block = np.split(block, [batch_end - packet_count])
                packet_count += len(packets)
                result_count = front_end.count_samples(packet_count)
                yield from self._request_replies(packets.tobytes(), result_count)
        if packet_count < min_packet_count:
            raise UserError(
                f"blocks holds {packet_count} packets, and a sample needs {min_packet_count}"
            )

    def watch(self) -> Iterator[Reply]:
        """Yield the results of a sensor on the SPI pins.

        A lost result skips a sequence number. The next reply then holds the last event among the
        lost results, and counts any others in `missed_detection_count`.
        """
        self._require_source(InputSource.SPI)
        self._resynchronize()
        while True:
            self._transport.wait_for_reply()
            yield self._transport.replies.popleft()

    def _require_source(self, source: InputSource) -> None:
        if self._identity.source is not source:
            actual = _SOURCE_DESCRIPTIONS[self._identity.source]
            raise UserError(f"the board takes {actual}, not {_SOURCE_DESCRIPTIONS[source]}")

    def _resynchronize(self) -> None:
        if not self._transport.synchronized:
            self._start_session()

    def _start_session(self) -> None:
        """Reset the board, check its fingerprint, and load the weights of a folded core."""
        self._identity = identity = self._transport.perform_handshake()
        # Until the weights are loaded, an error must lead to another handshake.
        self._transport.synchronized = False
        expected = Identity.from_network(
            self._network, identity.capacity, identity.row_count, identity.source, identity.folding
        )
        if identity != expected:
            relation = "takes networks of shape" if identity.folding else "holds network"
            raise UserError(
                f"the board {relation} {identity.fingerprint}, not {expected.fingerprint}; "
                "build and program it again, or name its network with --network"
            )
        weights = build_weight_image(self._network, identity.folding) if identity.folding else b""
        self._weights_checksum = zlib.crc32(weights)
        cycle_count = _estimate_max_cycles(self._network, identity.folding)
        cycle_count += len(weights) * _MAX_CYCLES_PER_IMAGE_BYTE
        self._busy_timeout = _MIN_BUSY_TIMEOUT_SECONDS + cycle_count / _MIN_CYCLES_PER_SECOND
        self._transport.send(weights, self._busy_timeout)

    def _classify_sample(self, sample: NumpyArray) -> Reply:
        self._resynchronize()
        beats = pack_beats(self._network, sample[None], self._identity.row_count)
        (reply,) = self._request_replies(beats.tobytes(), self._transport.result_count + 1)
        return reply

    def _request_replies(self, data: bytes, result_count: int) -> list[Reply]:
        """Send `data`, and return the new replies once the session has `result_count` results."""
        self._transport.send(data, self._busy_timeout, result_count=result_count)
        replies = list(self._transport.replies)
        self._transport.replies.clear()
        if any(reply.checksum != self._weights_checksum for reply in replies):
            self._transport.synchronized = False
            raise UserError("the weights in the board's RAM are not those that were loaded")
        return replies


def _estimate_max_cycles(network: Network, folding: Folding | None) -> int:
    """Return the cycles per sample if every input bit is set and a layer has one accumulator.

    The board does not report its parallelism, so this assumes the slowest plan.
    """
    cycle_count = 0
    for index, layer in enumerate(network.layers):
        update_count = math.prod(layer.output_shape)
        if isinstance(layer, Conv):
            lookup_count = folding.tables[index].count_lookups(layer) if folding else 1
            cycle_count += update_count // layer.neuron_count * lookup_count
        else:
            event_count = layer.input_count * get_input_bits(layer)
            if layer.recurrent is not None:
                event_count += layer.neuron_count
            cycle_count += update_count * (event_count + 1)
    return cycle_count
