"""Simulates any component that has stream ports `i` and `o`, and captures its outputs."""

import json
import shutil
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rtl.lib.verilog import Verilog
from sim.verilator.simulator import SimulationError, compile_verilog
from spikegate.support.arrays import NumpyArray
from spikegate.support.bits import BYTE_BITS
from spikegate.support.files import write_atomically
from spikegate.support.templates import render_template

_WORD_BYTES = 4  # Verilog's %u writes whole words
_PROBABILITY_SCALE = 256


@dataclass(frozen=True)
class StimulusConfig:
    """The stalls and resets that the harness applies."""

    input_stall: float = 0  # the probability of withholding input in a cycle
    output_stall: float = 0  # the probability of backpressure in a cycle
    # Runs that come first and end in a reset: the beats of each, and its length in cycles.
    aborted_runs: Sequence[tuple[NumpyArray, int]] = ()
    # The lengths in cycles of further runs that end in a reset, with the final run's beats.
    restart_cycles: Sequence[int] = ()


@dataclass(frozen=True)
class StreamCapture:
    """The outputs of a run. Cycles count from the last reset."""

    ports: dict[str, NumpyArray]  # each port's payloads as (beats, bytes), little-endian
    restart_ports: list[dict[str, NumpyArray]]  # the same for each of `StimulusConfig.restarts`
    start_cycles: NumpyArray  # the cycle in which each sample's first beat was accepted
    end_cycles: NumpyArray  # the cycle in which each sample's last beat was accepted
    result_cycles: NumpyArray  # the cycle in which each beat left `o`


class StreamSimulation:
    """Compiles `design`. Each run, even a failed one, writes its waveform to `waves` if given."""

    def __init__(self, design: Verilog, waves: Path | None = None) -> None:
        self.design = design
        self._waves_path = waves
        self._output_ports = [port for port in design.widths if port != "i"]
        harness = render_template(
            Path(__file__).with_name("harness.v.j2"),
            name=design.name,
            widths=design.widths,
            pins=design.pins,
            output_ports=self._output_ports,
            input_bytes=-(-design.widths["i"] // BYTE_BITS),
        )
        self._simulator = compile_verilog(
            harness + design.text, "harness", waves.suffix if waves else None
        )

    def run(
        self,
        beats: NumpyArray,
        result_count: int,
        *,
        timeout_cycles: int,
        preamble_beats: int = 0,
        beats_per_sample: int = 1,
        ports: Collection[str] = ("o",),
        stimulus_config: StimulusConfig = StimulusConfig(),
    ) -> StreamCapture:
        """Send `beats`, of shape (beats, bytes), until `result_count` beats have left `o`.

        The payloads of `ports` are captured. `preamble_beats` precede the first sample. Raises
        SimulationError if `timeout_cycles` pass without a beat from `o`.
        """
        abort_cycles = [cycle_count for _, cycle_count in stimulus_config.aborted_runs]
        abort_cycles += stimulus_config.restart_cycles
        settings = {
            "pins": {
                "input_stall": round(stimulus_config.input_stall * _PROBABILITY_SCALE),
                "output_stall": round(stimulus_config.output_stall * _PROBABILITY_SCALE),
                "preamble_beats": preamble_beats,
                "beats_per_sample": beats_per_sample,
                "result_count": result_count,
                "capture_mask": sum(1 << self._output_ports.index(port) for port in ports),
            },
            "abort_cycles": abort_cycles,
            "timeout_cycles": timeout_cycles,
        }
        stimuli = [*(aborted_beats for aborted_beats, _ in stimulus_config.aborted_runs), beats]
        first_run = len(stimulus_config.aborted_runs)  # the first that sends `beats`
        last_run = len(abort_cycles)
        with tempfile.TemporaryDirectory(prefix="spikegate-") as name:
            directory = Path(name)
            for run, stimulus in enumerate(stimuli):
                (directory / f"input{run}").write_bytes(stimulus[:, ::-1].tobytes())
            for run in range(first_run + 1, last_run + 1):
                (directory / f"input{run}").hardlink_to(directory / f"input{first_run}")
            environment = {"SPIKEGATE_BENCH": json.dumps(settings)}
            try:
                self._simulator.run("sim.harness.stream_bench", directory, environment)
            except SimulationError:
                self._save_waves(directory)
                raise
            self._save_waves(directory)
            *restart_ports, final_ports = (
                {port: self._read_payloads(directory / f"{port}.{run}", port) for port in ports}
                for run in range(first_run, last_run + 1)
            )
            timestamps = (
                np.fromfile(directory / f"{event}{last_run}", "<u4").astype(np.int64)
                for event in ("starts", "ends", "finishes")
            )
            return StreamCapture(final_ports, restart_ports, *timestamps)

    def _save_waves(self, directory: Path) -> None:
        if self._waves_path:
            with write_atomically(self._waves_path) as temporary_path:
                shutil.move(directory / f"dump{self._waves_path.suffix}", temporary_path)

    def _read_payloads(self, path: Path, port: str) -> NumpyArray:
        word_count = -(-self.design.widths[port] // (_WORD_BYTES * BYTE_BITS))
        return np.fromfile(path, np.uint8).reshape(-1, word_count * _WORD_BYTES)


def unpack_fields(
    payloads: NumpyArray, field_bits: int, field_count: int, *, signed: bool = False
) -> NumpyArray:
    """Split each of `payloads` into adjacent fields, and return shape (beats, `field_count`)."""
    bits = np.unpackbits(payloads, axis=1, count=field_bits * field_count, bitorder="little")
    if field_bits == 1 and not signed:
        return bits
    bit_weights = 1 << np.arange(field_bits)
    if signed:
        bit_weights[-1] *= -1
    return bits.reshape(len(bits), field_count, field_bits) @ bit_weights
