import pytest

from boards.catalog import get_board
from rtl.backends.fpga import flow
from rtl.backends.fpga.bitstream import build_bitstream
from rtl.backends.timing import PathSegment, Timing, TimingError

BOARD = get_board("ulx3s-25f")


def mock_tools(monkeypatch, directory, fmax_values):
    """Make routing achieve `fmax_values` in turn. Return a list of each call's clock and seed."""
    attempts = []

    def route_design(design, _board, _directory, seed):
        timing = Timing(fmax_values[len(attempts)], (PathSegment("a", 1), PathSegment("b", 1)))
        attempts.append((design.pll.mhz, seed))
        return flow.RoutingResult(flow.ResourceUsage(0, 0, 0, 0), timing)

    (directory / "packed").write_bytes(b"bitstream")
    monkeypatch.setattr(flow, "synthesize_design", lambda *_: None)
    monkeypatch.setattr(flow, "route_design", route_design)
    monkeypatch.setattr(flow, "pack_bitstream", lambda *_: directory / "packed")
    return attempts


@pytest.mark.parametrize(
    ("fmax_values", "expected_attempts"),
    [
        ([126], [(125, 1)]),
        ([122, 127], [(125, 1), (125, 2)]),
        ([122, 121, 121], [(125, 1), (125, 2), (112.5, 1)]),
        ([104, 103], [(125, 1), (100, 1)]),
    ],
)
def test_retries_with_next_seed_then_lower_frequency(
    fmax_values, expected_attempts, network_and_core, tmp_path, monkeypatch
):
    attempts = mock_tools(monkeypatch, tmp_path, fmax_values)
    bitstream = build_bitstream(*network_and_core, BOARD, tmp_path, mhz=None, seed=1)
    assert attempts == expected_attempts
    assert (bitstream.design.pll.mhz, bitstream.seed) == expected_attempts[-1]


def test_requested_frequency_is_not_lowered(network_and_core, tmp_path, monkeypatch):
    mock_tools(monkeypatch, tmp_path, [104])
    message = r"up to 104\.0 MHz, not 125, on the path from a to b. Try --clock 100$"
    with pytest.raises(TimingError, match=message):
        build_bitstream(*network_and_core, BOARD, tmp_path, mhz=125, seed=1)
