"""Co-simulation: runs the core's Verilog, and compares every layer with the golden model."""

import math
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
from amaranth.lib import data
from numpy.lib.stride_tricks import sliding_window_view

from boards.protocol import InputSource
from quant.events import Detection
from quant.golden import Result
from quant.ir.front_end import get_front_end_config
from quant.ir.layers import Conv, Dense, Readout
from quant.ir.network import Network
from quant.packing.beats import count_input_beats, get_input_bits, pack_beats
from quant.packing.weight_image import build_weight_image
from rtl.core import CoreVerilog
from rtl.frontend.core import make_output_shape
from rtl.frontend.preprocessor import compute_window_cycles
from rtl.frontend.sample_flags import SAMPLE_FLAGS
from rtl.layers.readout import make_result_shape
from rtl.plan import get_folding
from sim.expected_outputs import ExpectedOutputs, compute_recording_outputs, compute_sample_outputs
from sim.harness.streams import StimulusConfig, StreamCapture, StreamSimulation, unpack_fields
from sim.scoreboard import MismatchError, ResultWord, compare_codes, compare_layer, compare_readouts
from sim.verilator.jobs import JobPool
from spikegate.support.arrays import NumpyArray

_MAX_BATCH_BEATS = 1_200_000  # of input, in one run of the simulator
_ALWAYS_CAPTURED_PORTS = re.compile("checksum|codes|state")


@dataclass(frozen=True)
class SampleResult:
    """The gateware's outputs and latency for one sample."""

    result: Result  # as read from the output port
    cycle_count: int  # from the first input beat or, with the front end, from the previous result
    tail_cycle_count: int  # from the last input beat to the result
    spikes: list[NumpyArray]  # of each layer
    idle: bool = False
    detection: Detection | None = None  # the event that a detector reported at this sample


@dataclass(frozen=True)
class BatchResult:
    sample_results: list[SampleResult]
    addition_counts: dict[str, int]  # the number of weight rows that each dense layer added
    capture: StreamCapture


class CoSimulation:
    """Compares every spike of `core`, and every dense layer's membranes at every step.

    A one-step convolution stores no membranes, but `compare_conv_sums` compares its sums too. Each
    run writes its waveform to `waves` if that is given. A difference raises MismatchError.
    """

    def __init__(
        self,
        network: Network,
        core: CoreVerilog,
        *,
        compare_conv_sums: bool = False,
        waves: Path | None = None,
    ) -> None:
        folding = get_folding(core.plan)
        self.network = network
        self.streams = StreamSimulation(core, waves)
        self._row_count = core.plan.row_count
        has_front_end = core.plan.source is not InputSource.SAMPLES
        self._front_end = get_front_end_config(network) if has_front_end else None
        self._weight_image = build_weight_image(network, folding) if folding else b""
        self._membrane_indices = [
            index
            for index, layer in enumerate(network.layers)
            # A folded convolution computes only the sign of its sum.
            if isinstance(layer, Dense) or (compare_conv_sums and not folding)
        ]
        self._addition_ports = {
            layer.name: f"added{index}"
            for index, layer in enumerate(network.layers)
            if isinstance(layer, Dense)
        }

    def build_stimulus(self, codes: NumpyArray) -> NumpyArray:
        """Return all input beats after a reset, as (beats, bytes).

        `codes` holds samples or, for a core with the front end, packets.
        """
        if self._front_end:
            return pack_raw_beats(codes)
        beats = np.concatenate(pack_beats(self.network, codes, self._row_count))
        if self._weight_image:
            return np.frombuffer(self._weight_image + beats.tobytes(), np.uint8)[:, None]
        return beats

    def iter_results(self, codes: NumpyArray) -> Iterator[SampleResult]:
        """Yield the results in order, with input offered every cycle and one simulator per CPU.

        Samples are sent back to back, so a latency includes any wait for the preceding sample.
        """
        worker_count = os.cpu_count() or 1
        max_batch_size = _MAX_BATCH_BEATS // count_input_beats(self.network)
        batch_size = max(1, min(max_batch_size, -(-len(codes) // worker_count)))

        def run_batch(start: int) -> BatchResult:
            return self.run(codes[start : start + batch_size], first_index=start)

        with JobPool(worker_count) as pool:
            for starts in batched(range(0, len(codes), batch_size), worker_count, strict=False):
                for batch in pool.map(run_batch, starts):
                    yield from batch.sample_results

    def run(
        self,
        codes: NumpyArray,
        stimulus_config: StimulusConfig = StimulusConfig(),  # noqa: B008 (frozen)
        first_index: int = 0,
    ) -> BatchResult:
        """Send the samples `codes` back to back. Error messages number them from `first_index`."""
        expected = compute_sample_outputs(self.network, codes, self._membrane_indices)
        return self._run_batch(self.build_stimulus(codes), expected, stimulus_config, first_index)

    def run_raw(
        self,
        raw: NumpyArray,
        stimulus_config: StimulusConfig = StimulusConfig(),  # noqa: B008 (frozen)
    ) -> BatchResult:
        """Send `raw`, a gapless recording of at least one sample, to a core with the front end.

        This also compares the front end's codes and flags, and a detector's events.
        """
        config = get_front_end_config(self.network)
        raw = raw[: config.count_packets(config.count_samples(len(raw)))]
        expected = compute_recording_outputs(self.network, raw, self._membrane_indices)
        return self._run_batch(self.build_stimulus(raw), expected, stimulus_config, 0)

    def _run_batch(
        self,
        beats: NumpyArray,
        expected: ExpectedOutputs,
        conditions: StimulusConfig,
        first_index: int,
    ) -> BatchResult:
        sample_count = len(expected.words)
        capture = self._simulate_beats(beats, sample_count, conditions)

        # In pipeline order, so that the error names the first stage that differs.
        if self._weight_image:
            checksums = capture.ports["checksum"].view("<u4").ravel().tolist()
            if checksums != [zlib.crc32(self._weight_image)] * sample_count:
                raise MismatchError("the weights that the core read back differ from those loaded")
        if self._front_end and expected.codes is not None:
            compare_codes(capture.ports["codes"][:, :2], expected.codes, self._front_end)
        spikes = [
            self._compare_probes(capture, expected, index, first_index)
            for index in range(len(self.network.layers))
        ]
        readouts = self._unpack_results(capture.ports["o"])
        compare_readouts(readouts, expected.words, first_index)
        self._compare_restarts(capture)

        addition_counts = {
            name: int(np.bitwise_count(capture.ports[port]).sum())
            for name, port in self._addition_ports.items()
        }
        sample_results = self._collect_sample_results(capture, readouts, spikes)
        return BatchResult(sample_results, addition_counts, capture)

    def _compare_probes(
        self, capture: StreamCapture, expected: ExpectedOutputs, index: int, first_index: int
    ) -> NumpyArray:
        """Compare the probes of layer `index`, and return its spikes by sample."""
        layer = self.network.layers[index]
        front_end = self._front_end if isinstance(layer, Conv) else None
        spikes = self._unpack_probe(capture, "spikes", index).view(np.bool_)
        compare_layer(layer, "spike", spikes, expected.spikes[index], first_index, front_end)
        if index in self._membrane_indices:
            actual = self._unpack_probe(capture, "membranes", index)
            membranes = expected.membranes[index]
            compare_layer(layer, "membrane", actual, membranes, first_index, front_end)
        sample_size = math.prod(layer.output_shape)
        stride = sample_size
        if front_end:
            stride = sample_size // front_end.window_count * front_end.sample_hop
        # Overlapping samples share their memory.
        samples = sliding_window_view(spikes, sample_size)[::stride]
        return samples.reshape(-1, *layer.output_shape, copy=False)

    def _simulate_beats(
        self, beats: NumpyArray, sample_count: int, conditions: StimulusConfig
    ) -> StreamCapture:
        network = self.network
        preamble_beats = len(self._weight_image)
        beats_per_sample = (len(beats) - preamble_beats) // sample_count
        timeout_cycles = _compute_timeout_cycles(network, preamble_beats) + 2 * beats_per_sample
        if config := self._front_end:
            beats_per_sample = config.bin_count  # so that each packet gets a timestamp
            window_cycles = compute_window_cycles(config, network.layout.rows)
            timeout_cycles += 2 * config.count_sample_windows(2) * window_cycles
            timeout_cycles += 2 * config.count_packets(2) * config.bin_count
        active_fraction = (1 - conditions.input_stall) * (1 - conditions.output_stall)
        return self.streams.run(
            beats,
            result_count=sample_count,
            timeout_cycles=int(timeout_cycles / active_fraction),
            preamble_beats=preamble_beats,
            beats_per_sample=beats_per_sample,
            ports=[
                "o",
                *filter(_ALWAYS_CAPTURED_PORTS.match, self.streams.design.widths),
                *(f"spikes{index}" for index in range(len(network.layers))),
                *(f"membranes{index}" for index in self._membrane_indices),
                *self._addition_ports.values(),
            ],
            stimulus_config=conditions,
        )

    def _compare_restarts(self, capture: StreamCapture) -> None:
        """Check that the outputs of each interrupted run are a prefix of the final run's."""
        for ports in capture.restart_ports:
            # The beats of the addition probes depend on timing.
            for port in ports.keys() - self._addition_ports.values():
                if not np.array_equal(ports[port], capture.ports[port][: len(ports[port])]):
                    raise MismatchError(f"{port} differs after a reset in mid-sample")

    def _collect_sample_results(
        self, capture: StreamCapture, readouts: list[ResultWord], spikes: list[NumpyArray]
    ) -> list[SampleResult]:
        start_cycles = capture.start_cycles
        end_cycles = capture.end_cycles
        if config := self._front_end:  # packets arrive ahead of the sample that is being processed
            start_cycles = np.concatenate([start_cycles[:1], capture.result_cycles[:-1]])
            end_cycles = end_cycles[config.count_packets(1) - 1 :]
            end_cycles = end_cycles[:: config.sample_hop * config.window_hop]
        timestamps = zip(start_cycles, end_cycles, capture.result_cycles, strict=False)
        return [
            SampleResult(
                result=readouts[index].result,
                cycle_count=int(result_cycle - start_cycle),
                tail_cycle_count=int(result_cycle - end_cycle),
                spikes=[layer_spikes[index] for layer_spikes in spikes],
                idle=readouts[index].idle,
                detection=readouts[index].detection,
            )
            for index, (start_cycle, end_cycle, result_cycle) in enumerate(timestamps)
        ]

    def _unpack_probe(self, capture: StreamCapture, kind: str, index: int) -> NumpyArray:
        """Return the "spikes" or "membranes" of layer `index`, in the golden model's flat order."""
        layer = self.network.layers[index]
        widths = self.streams.design.widths
        port = f"{kind}{index}"
        field_count = widths[f"spikes{index}"]
        values = unpack_fields(
            capture.ports[port], widths[port] // field_count, field_count, signed=kind != "spikes"
        )
        if isinstance(layer, Conv) and values.size % math.prod(layer.output_shape) == 0:
            beat_shape = (self._row_count, layer.step_count, layer.neuron_count)
            row_group_count = layer.state_set_count // self._row_count
            values = values.reshape(-1, row_group_count, layer.length, *beat_shape)
            values = values.transpose(0, 4, 1, 3, 2, 5)
        return values.ravel()

    def _unpack_results(self, payloads: NumpyArray) -> list[ResultWord]:
        network = self.network
        layout = make_result_shape(network.classes, network.count_range, *SAMPLE_FLAGS.members)
        if self._front_end:
            layout = make_output_shape(network)
        words = (layout.from_bits(int.from_bytes(row.tobytes(), "little")) for row in payloads)
        return [unpack_result_word(word, network.readout) for word in words]


def unpack_result_word(word: data.Const, readout: Readout) -> ResultWord:
    """Convert a result with the `SAMPLE_FLAGS`, or the output of a `DecisionRule`."""

    def unpack_result(fields: data.Const) -> Result:
        return Result(tuple(fields.counts), fields.winner, bool(fields.undecided), readout)

    detection = None
    if "detected" in word.shape().members and word.detected:
        detection = Detection(unpack_result(word.detection), bool(word.detection.gap))
    return ResultWord(unpack_result(word), bool(word.idle), bool(word.gap), detection)


def pack_raw_beats(raw: NumpyArray) -> NumpyArray:
    """Return the packets `raw` as front-end input of shape (words, bytes), with no word lost."""
    return np.pad(np.ascontiguousarray(raw).view(np.uint8).reshape(-1, 4), [(0, 0), (0, 1)])


def _compute_timeout_cycles(network: Network, weight_image_bytes: int) -> int:
    """Return an upper bound on the cycles per sample under any plan, to detect a deadlock."""
    overhead_cycles = 40
    compute_cycles = 0
    for layer in network.layers:
        if isinstance(layer, Conv):
            term_count = layer.column_count
        else:
            term_count = layer.input_count + layer.neuron_count
        cycles_per_output = 4 * get_input_bits(layer) * term_count + overhead_cycles
        compute_cycles += math.prod(layer.output_shape) * cycles_per_output
    return 2 * compute_cycles + overhead_cycles * weight_image_bytes + 5000
