"""The co-simulation that every build runs on its core."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from boards.protocol import InputSource
from quant.analysis.synthetic_inputs import generate_synthetic_inputs
from quant.ir.front_end import get_front_end_config
from quant.ir.network import Network
from quant.ir.samples import get_code_dtype
from rtl.core import CoreVerilog
from rtl.frontend.preprocessor import compute_window_cycles
from rtl.plan import FoldedPlan
from sensing.fixed_point import FrontEndConfig
from sim.cosim import CoSimulation
from sim.detector_stimulus import extend_detector_packets
from sim.harness.streams import StimulusConfig
from sim.verilator import toolchain
from sim.verilator.jobs import JobPool
from spikegate.support.arrays import NumpyArray

_SYNTHETIC_SAMPLE_COUNT = 3
_MAX_ABORTED_RUN_CYCLES = 3000
_FOLDED_SAMPLE_INDICES = [0, -1]  # simulating a folded core takes half a minute per sample


def generate_test_samples(network: Network, seed: int = 0) -> NumpyArray:
    """Return synthetic inputs, then an all-minimum, an all-maximum and a uniform noise sample."""
    minimum, maximum = network.sample_range
    dtype = get_code_dtype((minimum, maximum))
    noise = np.random.default_rng(seed).integers(minimum, maximum + 1, network.layout.shape, dtype)
    extremes = np.stack([np.full_like(noise, minimum), np.full_like(noise, maximum), noise])
    synthetic = generate_synthetic_inputs(
        network.layout, (minimum, maximum), _SYNTHETIC_SAMPLE_COUNT, seed
    )
    return np.concatenate([synthetic.levels, extremes])


def generate_test_packets(config: FrontEndConfig, sample_count: int, seed: int = 0) -> NumpyArray:
    """Return a recording of `sample_count` samples, made of segments of noise.

    The amplitudes range from zero, which gives constant rows, to beyond full scale. Each bin has
    a static offset, and every third bin duplicates its neighbour, so that scores tie.
    """
    rng = np.random.default_rng(seed)
    packet_count = config.count_packets(sample_count)
    segment_length = 2 * config.packet_count
    segment_count = packet_count // segment_length + 1
    scales = rng.choice([0, 1, 30, 1e3, 1e6], (segment_count, 1))
    amplitudes = scales * rng.random((segment_count, config.bin_count))
    packets = rng.normal(size=(packet_count, config.bin_count, 2))
    packets *= amplitudes.repeat(segment_length, axis=0)[:packet_count, :, None]
    packets += rng.normal(0, 300, (config.bin_count, 2))
    packets[:, 1::3] = packets[:, :-1:3]
    limits = np.iinfo(np.int16)
    return packets.clip(limits.min, limits.max).astype("<i2")


def verify_core(network: Network, core: CoreVerilog) -> int:
    """Co-simulate `core` under stalls and after a reset in mid-sample. Return the sample count."""
    simulation = CoSimulation(network, core)
    has_front_end = core.plan.source is not InputSource.SAMPLES
    if has_front_end:
        inputs = generate_test_packets(get_front_end_config(network), 1)
    else:
        inputs = generate_test_samples(network)
    if isinstance(core.plan, FoldedPlan):
        inputs = inputs[_FOLDED_SAMPLE_INDICES]
    abort_cycles = []
    if has_front_end and network.about.event_rule:
        inputs = extend_detector_packets(network, inputs)
        # This reset occurs while the window buffer and the rule hold state.
        config = get_front_end_config(network)
        window_count = config.count_sample_windows(network.about.event_rule.span + 2)
        abort_cycles.append(2 * window_count * compute_window_cycles(config, network.layout.rows))
    aborted_beats = simulation.build_stimulus(inputs[::-1])
    abort_cycles.append(min(len(aborted_beats), _MAX_ABORTED_RUN_CYCLES))
    conditions = StimulusConfig(
        input_stall=0.1,
        output_stall=0.5,
        aborted_runs=[(aborted_beats, cycle_count) for cycle_count in reversed(abort_cycles)],
    )
    run_batch = simulation.run_raw if has_front_end else simulation.run
    return len(run_batch(inputs, conditions).sample_results)


@contextmanager
def verify_in_background(
    network: Network, core: CoreVerilog, *, enabled: bool
) -> Iterator[Callable[[], str]]:
    """Yield a function that waits for `verify_core` and returns the report's `verification` text.

    The simulator is installed first if it is missing. An exception in the block cancels the run.
    """
    if not enabled:
        yield lambda: "not verified: co-simulation was skipped with --no-verify or verify=False"
        return
    version = toolchain.require_verilator().version
    with JobPool(1) as pool:
        job = pool.submit(verify_core, network, core)
        yield lambda: f"equal to the golden model on {job.result()} samples, in Verilator {version}"
