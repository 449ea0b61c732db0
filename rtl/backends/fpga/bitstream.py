"""Timing closure: builds a bitstream, retrying with other seeds and lower frequencies."""

import logging
from dataclasses import dataclass
from pathlib import Path

from boards.catalog import Board
from quant.ir.network import Network
from rtl.backends.fpga import flow, top
from rtl.backends.timing import TimingError
from rtl.core import CoreVerilog
from rtl.families import get_family
from rtl.plan import get_candidate_frequencies
from rtl.planning.selection import format_advice

_SEED_COUNT = 2
_MAX_SEED_FMAX_GAIN = 1.06  # another seed seldom raises Fmax by more than this factor
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bitstream:
    data: bytes
    design: top.Design
    routing_result: flow.RoutingResult
    seed: int


def build_bitstream(
    network: Network,
    core: CoreVerilog,
    board: Board,
    directory: Path,
    *,
    mhz: float | None,
    seed: int,
) -> Bitstream:
    """Build at `mhz` or, if that is None, at the highest candidate frequency that meets timing.

    The tools write their files and logs to `directory`. Raises TimingError if no attempt closes.
    """
    frequencies = [mhz] if mhz else get_candidate_frequencies(core.plan, board)
    while True:
        design = top.generate_design(network, core, board, frequencies[0])
        _logger.info("Synthesising for %s at %g MHz", board.name, frequencies[0])
        flow.synthesize_design(design, board, directory)
        routed, routed_seed = _route_with_retries(design, board, directory, seed)
        fmax_mhz = routed.timing.fmax_mhz
        if fmax_mhz >= design.pll.mhz:
            data = flow.pack_bitstream(board, directory).read_bytes()
            return Bitstream(data, design, routed, routed_seed)
        frequencies = [frequency for frequency in frequencies[1:] if frequency <= fmax_mhz]
        if not frequencies:
            achievable_mhz = max(
                (clock for clock in get_family(board).frequencies_mhz if clock <= fmax_mhz),
                default=None,
            )
            advice = format_advice([f"--clock {achievable_mhz:g}"] if achievable_mhz else [])
            raise TimingError(routed.timing, design.pll.mhz, achievable_mhz, advice)


def _route_with_retries(
    design: top.Design, board: Board, directory: Path, first_seed: int
) -> tuple[flow.RoutingResult, int]:
    """Return the result and seed of the first attempt that meets timing, or else of the best.

    The next seed is tried only if Fmax is within `_MAX_SEED_FMAX_GAIN` of the target.
    """
    attempts = []
    for seed in range(first_seed, first_seed + _SEED_COUNT):
        _logger.info("Placing and routing, seed %d", seed)
        routed = flow.route_design(design, board, directory, seed)
        if routed.timing.fmax_mhz >= design.pll.mhz:
            return routed, seed
        _logger.info("Timing is met up to %.1f MHz, not %g", routed.timing.fmax_mhz, design.pll.mhz)
        attempts.append((routed, seed))
        best_result, best_seed = max(attempts, key=lambda attempt: attempt[0].timing.fmax_mhz)
        if best_result.timing.fmax_mhz * _MAX_SEED_FMAX_GAIN < design.pll.mhz:
            break
    return best_result, best_seed
