"""The unrolled core on a continuous stream of windows, against the golden model of each sample."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from boards.protocol import InputSource
from quant import golden
from quant.ir.event_rule import EventRule
from quant.packing.beats import pack_beats
from rtl.backends.asic.library import read_library
from rtl.backends.asic.platform import StandardCellPlatform
from rtl.layers.readout import make_result_shape
from rtl.lib.verilog import Verilog
from rtl.planning.latency import estimate_layer_cycles
from rtl.planning.peripherals import compute_front_end_cycles
from rtl.planning.rates import get_spike_rates
from rtl.planning.selection import select_plan
from rtl.unrolled.core import UnrolledCore
from sensing.settings import PreprocessingConfig
from sim.gate_level import generate_cell_models
from sim.harness.streams import StimulusConfig, StreamSimulation, unpack_fields
from tests.cells import write_liberty
from tests.detectors import DetectorShape, make_detector
from tests.networks import make_random_case, make_random_plan

SHAPES = {
    "counts": DetectorShape(),
    "hop within a step": DetectorShape((3, 2), (3, 5), pool=4, windows_per_step=3, sample_hop=1),
    "counts across windows": DetectorShape(pool=16, windows_per_step=2, sample_hop=3),
    "no pooling": DetectorShape((3, 5), (1, 3), pool=1, sample_hop=6),
    "warm-up": DetectorShape(warmup_step_count=3),
    "gaps": DetectorShape(kernels=(9, 5), sample_hop=7),
    "interleaved": DetectorShape(pool=2, windows_per_step=2, interleaved=True, sample_hop=5),
}


def check_stream_of_windows(network, plan, codes, stimuli, cell_library=None):
    """Send the windows of `codes` as one stream, up to the first beat after the last sample.

    A `cell_library` adds clock gates. Return the samples, and the last run's capture.
    """
    window_count = network.layout.shape[1]
    sample_hop = network.about.preprocessing.sample_hop
    windows = np.concatenate(codes, axis=1)
    samples = sliding_window_view(windows, window_count, axis=1)[:, :-1:sample_hop]
    samples = samples.transpose(1, 0, 4, 2, 3)
    beats = np.concatenate(pack_beats(network, codes))
    used_window_count = (len(samples) - 1) * sample_hop + window_count
    beat_count = len(beats) // windows.shape[1] * used_window_count
    expected = golden.run(network, samples, spikes=True)
    encoder_spikes = golden.run(network, codes, spikes=True).spikes[1]
    expected_probes = {
        "spikes1": encoder_spikes.reshape(len(beats), -1)[:beat_count],
        "spikes2": expected.spikes[2],
    }

    platform = cell_library and StandardCellPlatform(cell_library)
    core = Verilog.from_component(UnrolledCore(network, plan), "core", platform)
    if cell_library:
        core = replace(core, text=core.text + generate_cell_models(cell_library))
    simulation = StreamSimulation(core)
    layout = make_result_shape(network.classes, network.count_range)
    for stimulus in stimuli:
        capture = simulation.run(
            beats[: beat_count + 1],
            len(samples),
            timeout_cycles=10**6,
            ports=["o", *expected_probes],
            stimulus_config=stimulus,
        )
        for port, spikes in expected_probes.items():
            actual = unpack_fields(capture.ports[port], 1, core.widths[port], signed=False)
            # A kernel of 1 also outputs the beat after the last sample.
            np.testing.assert_array_equal(actual.ravel()[: spikes.size], spikes.ravel())
        words = (int.from_bytes(row.tobytes(), "little") for row in capture.ports["o"])
        assert [list(layout.from_bits(word).counts) for word in words] == expected.counts.tolist()
    assert len(np.unique(expected.counts, axis=0)) > 1
    return samples, capture


@pytest.mark.parametrize(
    "name",
    [name if name == "counts" else pytest.param(name, marks=pytest.mark.slow) for name in SHAPES],
)
def test_overlapping_samples(name):
    seed = list(SHAPES).index(name)
    network, codes = make_detector(SHAPES[name], seed)
    plan = replace(make_random_plan(network, seed), row_count=1, source=InputSource.UART)
    restarts = np.geomspace(3, 3000, 20).astype(int).tolist()
    stimuli = [StimulusConfig(), StimulusConfig(0.7, 0.2), StimulusConfig(0.05, 0.99, (), restarts)]
    check_stream_of_windows(network, plan, codes, stimuli)


@pytest.mark.slow
def test_clock_gating_preserves_the_cycle_counts(tmp_path):
    network, codes = make_detector(SHAPES["counts"])
    plan = select_plan(network, source=InputSource.UART)
    cell_library = read_library(write_liberty(tmp_path))
    stimuli = [StimulusConfig(0.95, 0.9)]
    _, expected = check_stream_of_windows(network, plan, codes, stimuli)
    _, gated = check_stream_of_windows(network, plan, codes, stimuli, cell_library)
    assert gated.result_cycles.tolist() == expected.result_cycles.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("full_size", [False, True])
def test_default_plan_is_faster_than_the_front_end(full_size):
    if full_size:
        network, codes = make_random_case(0, sample_count=2, full_size=True)
        preprocessing = PreprocessingConfig(sample_hop=2, bins=110)
        about = replace(network.about, preprocessing=preprocessing, event_rule=EventRule())
        network = replace(network, about=about)
    else:
        shape = DetectorShape((8, 4), window_count=24, length=64, pool=64, hidden_counts=(32,))
        network, codes = make_detector(shape, sample_count=2)
    plan = select_plan(network, source=InputSource.UART)
    samples, capture = check_stream_of_windows(network, plan, codes, [StimulusConfig()])
    interval_cycles = np.diff(capture.result_cycles).mean()
    assert interval_cycles < 2 * compute_front_end_cycles(network) / network.layout.shape[1]
    layer_cycles = estimate_layer_cycles(network, plan, get_spike_rates(network, samples[:4]))
    assert max(layer_cycles) == pytest.approx(interval_cycles, 0.1)
