"""Estimates the LUTs and RAM of a plan."""

from boards.catalog import Board
from boards.protocol import InputSource
from quant.ir.network import Network
from rtl.cost import LINK_AREA_NAME, Area
from rtl.folded.cost import estimate_folded_areas
from rtl.plan import FoldedPlan, Plan
from rtl.planning.peripherals import estimate_front_end_area, estimate_link_area
from rtl.unrolled.stages.mapping import map_to_stages
from rtl.unrolled.stages.readout import ReadoutStage

RESOURCE_NAMES = {"lut4": "LUT4s", "ff": "flip-flops", "bram": "block RAMs", "spram": "SPRAMs"}


def estimate_areas(network: Network, plan: Plan, board: Board) -> list[Area]:
    """Return the areas of the core's blocks, then of the front end if any, then of the link."""
    core_areas = _estimate_core_areas(network, plan, board)
    areas = [area for area in core_areas if area.name != LINK_AREA_NAME]
    if plan.source is not InputSource.SAMPLES:
        areas.append(estimate_front_end_area(network, board))
    link = estimate_link_area(network, plan, board)
    return [*areas, link.add_areas(area for area in core_areas if area.name == LINK_AREA_NAME)]


def compute_total_area(network: Network, plan: Plan, board: Board) -> Area:
    return Area("total", 0).add_areas(estimate_areas(network, plan, board))


def compute_utilization(network: Network, plan: Plan, board: Board) -> float:
    """Return the used fraction of the scarcest resource of `board`."""
    total = compute_total_area(network, plan, board)
    limits = get_resource_limits(board)
    return max(getattr(total, resource) / max(limit, 1) for resource, limit in limits.items())


def get_resource_limits(board: Board) -> dict[str, int]:
    """Return the capacity of `board`, by the attribute names of `Area`."""
    return {"lut4": board.lut4, "bram": board.block_rams, "spram": board.sprams}


def _estimate_core_areas(network: Network, plan: Plan, board: Board) -> list[Area]:
    if isinstance(plan, FoldedPlan):
        readout = ReadoutStage.from_network(network)  # both cores use the same readout
        return estimate_folded_areas(network, plan.folding, board) + readout.estimate_areas(board)
    return [area for stage in map_to_stages(network, plan) for area in stage.estimate_areas(board)]
