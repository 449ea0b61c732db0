"""Checks whether a request or a plan can be built. A `find_*_error` returns None if it can.

The checks of a network's layers are in `rtl.plan`, because the cores apply them too.
"""

from boards.catalog import Board
from boards.protocol import InputSource
from quant.ir.network import Network
from rtl.plan import Plan, find_folding_error
from rtl.planning.resources import RESOURCE_NAMES, estimate_areas, get_resource_limits
from spikegate.support.bits import BYTE_BITS


def find_board_error(network: Network, board: Board, source: InputSource) -> str | None:
    """Describe why `board` cannot carry the results of `network` or receive from `source`."""
    if network.classes > 2**BYTE_BITS:
        return f"the link carries {2**BYTE_BITS} classes, not {network.classes}"
    if source is InputSource.SPI and not board.spi_pins:
        return f"the {board.name} has no pins assigned to SPI"
    return None


def find_source_error(source: InputSource, preset: str | None, latency: float | None) -> str | None:
    """Describe a conflict of the front end with `preset` or `latency`."""
    if source is InputSource.SAMPLES:
        return None
    if latency is not None:
        return "the front end cannot be combined with --latency"
    if preset not in (None, "balanced"):
        return f"the front end cannot be combined with preset {preset!r}"
    return None


def find_fit_error(network: Network, plan: Plan, board: Board) -> str | None:
    """Describe the first resource of `board` that `plan` exceeds, and its largest consumer."""
    areas = estimate_areas(network, plan, board)
    for resource, limit in get_resource_limits(board).items():
        if (required := sum(getattr(area, resource) for area in areas)) > limit:
            largest = max(areas, key=lambda area: getattr(area, resource))
            return (
                f"the design needs about {required:,.0f} {RESOURCE_NAMES[resource]} and the "
                f"{board.name} has {limit:,}; {getattr(largest, resource):,.0f} are for "
                f"{largest.name}"
            )
    return None


def fits_board(network: Network, plan: Plan, board: Board) -> bool:
    return find_fit_error(network, plan, board) is None


def can_fold(network: Network, source: InputSource) -> bool:
    """Return whether the folded core can run `network` with input from `source`."""
    return source is InputSource.SAMPLES and not find_folding_error(network)
