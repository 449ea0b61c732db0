"""The complete front end against its integer model."""

from dataclasses import replace

import numpy as np
import pytest

from boards.protocol import InputSource
from quant.ir.front_end import get_front_end_config
from rtl.core import generate_core
from rtl.frontend.preprocessor import Preprocessor, compute_window_cycles
from rtl.lib.verilog import Verilog
from rtl.planning.selection import select_plan
from sensing import fixed_point
from sensing.fixed_point import FrontEndConfig
from sensing.settings import DISC
from sim.cosim import CoSimulation, pack_raw_beats
from sim.harness.streams import StimulusConfig, StreamSimulation
from sim.tests.blocks.bench import NO_STALLS, check_stream, pack_fields
from sim.verification import generate_test_packets
from spikegate.support.errors import UserError
from tests.networks import make_sensing_network

CASES = {
    "clamp, peak and contrast": {"clamp": 150, "gate_peak": 40, "gate_contrast": 1.6},
    "no clamp, odd sizes": {"packets": 7, "window_hop": 3, "bins": 3, "gate_peak": 900},
    "minimum sizes": {"packets": 2, "window_hop": 1, "bins": 1, "rows": 1, "clamp": 1},
    "hop above window length": {"packets": 9, "window_hop": 13, "clamp": 1e5, "gate_contrast": 2},
}


def compute_expected_codes(packets, config, rows):
    """Return the first sample's codes in output order, shape (beats, 2)."""
    codes, _ = fixed_point.run_front_end(packets, config)
    return codes[0][:, :, rows].transpose(1, 2, 3, 0).reshape(-1, 2)


def test_preprocessor_matches_integer_model():
    config = FrontEndConfig(3, 4, 2, window_count=2, row_count=3, sample_hop=2, clamp=150)
    rows = (0, 2)
    packets = np.random.default_rng(0).integers(-200, 200, (config.count_packets(1), 3, 2))
    words = [pack_fields(parts, 16) for parts in packets.reshape(-1, 2)]
    expected = [pack_fields(codes, 8) for codes in compute_expected_codes(packets, config, rows)]
    check_stream(Preprocessor(config, rows), words, expected, [NO_STALLS])


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_front_end_core_matches_integer_model(name):
    network = make_sensing_network(**CASES[name])
    config = get_front_end_config(network)
    core = generate_core(network, select_plan(network, source=InputSource.UART))
    simulation = CoSimulation(network, core)
    packets = generate_test_packets(config, 80)
    extremes = np.random.default_rng(0).choice([-(2**15), 2**15 - 1], packets[:40].shape)
    packets[40:80] = extremes
    packets[80:120] = extremes[0]
    codes, idle = fixed_point.run_front_end(packets, config)
    assert {0, fixed_point.CONSTANT_ROW_CODE, 255} <= {*codes.ravel()}
    assert {*idle} == (
        {False, True} if config.peak_threshold or config.contrast_factor else {False}
    )
    assert len(simulation.run_raw(packets).sample_results) == 80
    aborted_runs = [
        (simulation.build_stimulus(packets[::-1]), int(cycle_count))
        for cycle_count in np.geomspace(3, 9000, 12)
    ]
    simulation.run_raw(packets[: config.count_packets(20)], StimulusConfig(0.97, 0.9, aborted_runs))


@pytest.mark.slow
def test_disc_configuration_runs_at_ten_times_real_time():
    config = replace(FrontEndConfig.from_preprocessing(DISC), window_count=12)
    rows = (0, 2, 4, 6, 8)
    packets = generate_test_packets(config, 1)
    expected = compute_expected_codes(packets, config, rows)
    simulation = StreamSimulation(Verilog.from_component(Preprocessor(config, rows), "block"))
    capture = simulation.run(pack_raw_beats(packets), len(expected), timeout_cycles=10**7)
    np.testing.assert_array_equal(capture.ports["o"][:, :2], expected)
    window_cycles = np.diff(capture.result_cycles[:: len(rows) * config.packet_count]).max()
    assert window_cycles == pytest.approx(compute_window_cycles(config, rows), 0.01)
    assert window_cycles * 10 * DISC.packet_rate / config.window_hop <= 100e6


def test_two_step_encoder_is_rejected():
    network = make_sensing_network()
    first_layer, *other_layers = network.layers
    encoder = replace(first_layer, step_count=2, state_set_count=first_layer.state_set_count // 2)
    with pytest.raises(UserError, match="two-step encoder"):
        get_front_end_config(replace(network, layers=(encoder, *other_layers)))
