"""Runs samples and raw segments on a target: the golden model, simulated gateware or a board."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from boards.driver import Driver, open_board
from boards.protocol import InputSource, Reply
from quant import golden
from quant.golden import Result
from quant.ir.front_end import get_front_end_config
from quant.ir.interpreter import iter_batch_slices
from quant.ir.network import Network
from quant.ir.samples import UNKNOWN_CLASS, Origin, Samples
from sensing.packets import release_pages
from spikegate.api.answers import Answer, Event, is_background
from spikegate.api.raw_inputs import RawSegment
from spikegate.api.run_outputs import check_waves_path
from spikegate.api.segment_runs import SegmentRun
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError

if TYPE_CHECKING:
    from rtl.core import CoreVerilog

_logger = logging.getLogger(__name__)

type TargetInput = Sequence[Samples] | RawSegment


@dataclass(frozen=True)
class Target:
    """A network, and the validated options with which it runs."""

    network: Network
    front_end: bool
    core: CoreVerilog | None  # for "rtl"
    port: str | PathLike[str] | None  # for "board"
    spikes: bool
    waves: Path | None


def select_target(
    network: Network,
    on: str,
    *,
    front_end: bool = False,
    preset: str | None = None,
    port: str | PathLike[str] | None = None,
    spikes: bool = False,
    waves: str | PathLike[str] | None = None,
) -> Target:
    """Validate the options of `run`, and generate the core for "rtl"."""
    if not isinstance(on, str) or on not in ("golden", "rtl", "board"):
        raise UserError(f"cannot run on {on!r}; choose golden, rtl or board")
    for name, value in (("port", port), ("waves", waves)):
        if not isinstance(value, str | PathLike | None):
            raise UserError(f"{name} must be a string or a path, not {value!r}")
    if bool(port) != (on == "board"):
        raise UserError("--on board and --port must be given together")
    if port and spikes:
        raise UserError("a board reports counts only; save spikes with --on golden or --on rtl")
    if waves:
        if on != "rtl":
            raise UserError("--waves requires --on rtl, and names an .fst or a .vcd file")
        check_waves_path(Path(waves))
    if on != "rtl" and preset is not None:
        from rtl.planning.selection import PRESETS

        if preset not in PRESETS:
            raise UserError(f"preset must be one of {', '.join(PRESETS)}, not {preset!r}")
    if front_end:
        get_front_end_config(network)
    core = generate_target_core(network, preset, front_end) if on == "rtl" else None
    return Target(
        network, bool(front_end), core, port, bool(spikes), Path(waves) if waves else None
    )


def generate_target_core(network: Network, preset: str | None, front_end: bool) -> CoreVerilog:
    from rtl.core import generate_core
    from rtl.planning.selection import select_plan
    from sim.verilator import toolchain

    source = InputSource.UART if front_end else InputSource.SAMPLES
    plan = select_plan(network, preset=preset, source=source)
    toolchain.require_verilator()
    return generate_core(network, plan)


def classify_inputs(target: Target, inputs: Iterable[TargetInput]) -> Iterator[Answer]:
    """Yield an answer for each sample of `inputs`. A board is opened once."""
    with open_board(target.port, target.network) if target.port else nullcontext() as driver:
        classifier = _Classifier(target, driver)
        for item in inputs:
            if isinstance(item, RawSegment):
                yield from classifier.classify_segment(item)
            else:
                yield from classifier.classify_sample_sets(item)


def watch_board(target: Target) -> Iterator[Answer]:
    """Return the answers of a board that reads a sensor over SPI."""
    network = target.network
    if not (port := target.port):
        raise UserError("name an input; only a board with an SPI sensor needs none")

    def iter_answers() -> Iterator[Answer]:
        with open_board(port, network) as driver:
            for reply in driver.watch():
                yield replace(
                    _convert_reply(network, reply),
                    idle=reply.idle or is_background(network, reply.result),
                    packet_rate=network.about.require_preprocessing().packet_rate,
                    is_continuous=network.about.event_rule is not None,
                )

    return iter_answers()


class _Classifier:
    """An open target."""

    def __init__(self, target: Target, driver: Driver | None) -> None:
        self._target = target
        self._network = target.network
        self._driver = driver
        self._has_simulated = False

    def classify_sample_sets(self, sample_sets: Sequence[Samples]) -> Iterator[Answer]:
        answers = self._classify_codes([sample_set.codes for sample_set in sample_sets])
        positions = (
            (sample_set, index)
            for sample_set in sample_sets
            for index in range(len(sample_set.levels))
        )
        for answer, position in zip(answers, positions, strict=True):
            yield _annotate_sample(self._network, answer, *position)

    def classify_segment(self, segment: RawSegment) -> Iterator[Answer]:
        target = self._target
        run = SegmentRun(self._network, segment, target.front_end)
        blocks = map(run.convert_block, segment.blocks)
        if target.front_end and self._driver:
            for reply in self._driver.stream(blocks):
                yield run.locate_answer(_convert_reply(self._network, reply), reply.detection_age)
        elif target.front_end and target.core:
            yield from map(run.locate_answer, self._simulate(np.concatenate(list(blocks))))
        elif self._driver or target.core or target.spikes:
            outputs = (output for block in blocks for output in run.stream.push(block))
            # Starting the simulator is slow, so it gets the entire segment.
            for batch in [list(outputs)] if target.core else ([output] for output in outputs):
                answers = self._classify_codes([output.codes for output in batch])
                yield from run.decode_answers(answers, batch)
        else:
            for block in blocks:
                yield from run.classify_packets(block)

    def _classify_codes(self, code_sets: list[NumpyArray]) -> Iterator[Answer]:
        if self._target.core:
            codes = np.concatenate(code_sets) if len(code_sets) > 1 else code_sets[0]
            yield from self._simulate(codes)
            return
        for codes in code_sets:
            for batch in iter_batch_slices(len(codes), self._network.layers):
                if self._driver:
                    for reply in self._driver.classify(codes[batch]):
                        yield _convert_reply(self._network, reply)
                else:
                    yield from self._run_golden(codes[batch])
                release_pages(codes)

    def _run_golden(self, codes: NumpyArray) -> Iterator[Answer]:
        trace = golden.run(self._network, codes, spikes=self._target.spikes)
        for index, counts in enumerate(trace.counts):
            result = Result.from_counts(counts, self._network.readout)
            layer_spikes = [layer[index] for layer in trace.spikes if layer is not None]
            yield Answer(result, spikes=layer_spikes or None)

    def _simulate(self, inputs: NumpyArray) -> Iterator[Answer]:
        """Co-simulate `inputs`: samples or, for a core with the front end, one recording."""
        from sim.cosim import CoSimulation
        from sim.waves import record_waves

        network = self._network
        target = self._target
        assert target.core is not None
        simulation = CoSimulation(network, target.core)
        is_first = not self._has_simulated
        self._has_simulated = True
        with record_waves(network, target.core, inputs, target.waves, record_first_sample=is_first):
            for sample_result in (
                simulation.run_raw(inputs).sample_results
                if target.front_end
                else simulation.iter_results(inputs)
            ):
                yield Answer(
                    sample_result.result,
                    sample_result.cycle_count,
                    sample_result.spikes if target.spikes else None,
                    sample_result.idle,
                    event=Event.from_detection(network, sample_result.detection),
                )


def _convert_reply(network: Network, reply: Reply) -> Answer:
    if reply.missed_detection_count:
        _logger.warning(
            "The link lost %d events before result %d", reply.missed_detection_count, reply.sequence
        )
    return Answer(
        reply.result,
        reply.cycle_count,
        idle=reply.idle,
        gap=reply.gap,
        sequence=reply.sequence,
        counters=reply.counters,
        event=Event.from_detection(network, reply.detection),
    )


def _annotate_sample(network: Network, answer: Answer, sample_set: Samples, index: int) -> Answer:
    origin = Origin() if sample_set.origins is None else sample_set.origins[index]
    expected_class = UNKNOWN_CLASS if sample_set.classes is None else int(sample_set.classes[index])
    is_idle = sample_set.idle is not None and bool(sample_set.idle[index])
    return replace(
        answer,
        idle=is_idle or is_background(network, answer.result),
        file=origin.file,
        start=origin.start,
        stop=origin.stop,
        expected_class=None if expected_class == UNKNOWN_CLASS else expected_class,
    )
