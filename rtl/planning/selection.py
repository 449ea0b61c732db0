"""Selects the plan for a request, or rejects it and lists the alternatives that succeed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context

from boards.catalog import BOARDS, LARGE_BOARD, Board
from boards.protocol import InputSource
from quant.ir.front_end import get_front_end_config
from quant.ir.network import Network
from rtl.families import pll
from rtl.plan import (
    Plan,
    find_folding_error,
    get_candidate_frequencies,
    list_row_counts,
    split_layers,
)
from rtl.planning import search
from rtl.planning.latency import estimate_latency
from rtl.planning.legality import (
    can_fold,
    find_board_error,
    find_fit_error,
    find_source_error,
    fits_board,
)
from rtl.planning.rates import SpikeRates, get_worst_rates
from rtl.planning.resources import compute_total_area, compute_utilization
from spikegate.support.errors import UserError

PRESETS = ("small", "balanced", "fast")
# A search for the fastest plan ends at its limit, so the limit allows for the estimate's error.
_MAX_SEARCH_UTILIZATION = 0.9


class PlanError(UserError):
    """No plan satisfies the request. `plan` is the one that was too large, if that is the cause."""

    def __init__(self, message: str, plan: Plan | None = None) -> None:
        super().__init__(message)
        self.plan = plan


@dataclass(frozen=True)
class _Request:
    network: Network
    board: Board | None
    preset: str | None
    latency: float | None
    clock_mhz: float | None
    rates: SpikeRates | None
    source: InputSource


def select_plan(
    network: Network,
    *,
    board: Board | None = None,
    preset: str | None = None,
    latency: float | None = None,
    clock_mhz: float | None = None,
    rates: SpikeRates | None = None,
    source: InputSource = InputSource.SAMPLES,
) -> Plan:
    """Return a plan that can be built for `board`, or raise `UserError`.

    With `preset`, it is that preset's plan. With `latency`, in seconds, it is the smallest plan
    that meets it at `clock_mhz` and `rates`; by default at the highest candidate frequency and in
    the worst case. With neither, it is `balanced` if that fits, or else `small`, or else the
    fastest that fits. With no board, size is unlimited, and only `preset="small"` is folded.
    """
    split_layers(network)
    if preset not in (None, *PRESETS):
        raise UserError(f"no preset {preset!r}; choose from {', '.join(PRESETS)}")
    if preset and latency is not None:
        raise UserError("give --preset or --latency, not both")
    check_positive("latency", latency, "seconds")
    check_positive("clock", clock_mhz, "MHz")
    if source is not InputSource.SAMPLES:
        get_front_end_config(network)
    request = _Request(network, board, preset, latency, clock_mhz, rates, source)
    try:
        return _resolve_request(request)
    except PlanError as error:
        advice = format_advice(_find_working_changes(request))
        raise PlanError(f"{error}{advice}", error.plan) from None


def check_plan(network: Network, plan: Plan, board: Board, clock_mhz: float | None = None) -> None:
    """Raise `UserError` if `board` cannot run a caller's `plan`, before the slow synthesis."""
    _check_board(_Request(network, board, None, None, clock_mhz, None, plan.source))
    _check_fit(network, plan, board)


def check_positive(name: str, value: float | None, unit: str) -> None:
    if value is not None and not 0 < value < math.inf:
        raise UserError(f"the {name} must be a positive number of {unit}; got {value:g}")


def format_advice(options: Sequence[str]) -> str:
    """Return the sentence that follows an error message and lists alternative `options`."""
    return f". Try {', or '.join(options)}" if options else ""


def format_milliseconds(seconds: float) -> str:
    """Format `seconds` in ms to three digits, rounded strictly up so that the target is met."""
    context = Context(prec=3, rounding=ROUND_CEILING)
    return f"{context.create_decimal(seconds * 1e3 * (1 + 1e-9)):f}"


def _resolve_request(request: _Request) -> Plan:
    _check_board(request)
    if problem := find_source_error(request.source, request.preset, request.latency):
        raise PlanError(problem)
    if request.latency is not None:
        return _select_for_latency(request, request.latency)
    plan = _select_preset(request, request.preset) if request.preset else _select_default(request)
    if request.board:
        _check_fit(request.network, plan, request.board)
    return plan


def _check_board(request: _Request) -> None:
    if not request.board:
        return
    if request.clock_mhz is not None:
        pll.check_clock(request.board, request.clock_mhz)
    if problem := find_board_error(request.network, request.board, request.source):
        raise PlanError(problem)


def _check_fit(network: Network, plan: Plan, board: Board) -> None:
    if problem := find_fit_error(network, plan, board):
        raise PlanError(problem, plan)


def _select_preset(request: _Request, preset: str) -> Plan:
    network = request.network
    board = request.board
    if preset != "small":
        row_count = list_row_counts(network)[-1] if preset == "fast" else 1
        return search.make_unrolled_plan(network, row_count, request.source)
    if problem := find_folding_error(network):
        raise PlanError(f"the small preset cannot run {problem}")
    plans = search.make_folded_plans(network)
    fitting = (plan for plan in plans if not board or fits_board(network, plan, board))
    return next(fitting, plans[-1])


def _select_default(request: _Request) -> Plan:
    """If no plan fits, return the one with the lowest utilization, for the error message."""
    network = request.network
    board = request.board
    balanced = _select_preset(request, "balanced")
    if not board or fits_board(network, balanced, board):
        return balanced
    if can_fold(network, request.source) and fits_board(
        network, small := _select_preset(request, "small"), board
    ):
        return small
    rates = search.get_sizing_rates(network)
    budget = search.compute_cycle_budget(network, 1, request.source)

    def list_unrolled(device: Board | None) -> list[Plan]:
        return [*search.enumerate_unrolled_plans(network, device, rates, request.source, budget)]

    folded = []
    if can_fold(network, request.source):
        folded = search.enumerate_folded_plans(network, board)
    derated = replace(board, lut4=int(_MAX_SEARCH_UTILIZATION * board.lut4))
    if plans := list_unrolled(derated) + folded:
        # A plan of several rows needs a sample buffer, and the link is no faster for it.
        return min(
            plans, key=lambda plan: (plan.row_count > 1, _compute_seconds(request, plan, rates))
        )
    plans = list_unrolled(board) or list_unrolled(None)
    if can_fold(network, request.source):
        plans.append(_select_preset(request, "small"))
    return min(
        plans,
        key=lambda plan: (
            not fits_board(network, plan, board),
            compute_utilization(network, plan, board),
        ),
    )


def _select_for_latency(request: _Request, latency: float) -> Plan:
    network = request.network
    board = request.board
    durations = _estimate_fitting_durations(request)
    if not durations:
        assert board
        _check_fit(network, _select_default(request), board)
    if plans := [plan for plan, seconds in durations.items() if seconds <= latency]:
        device = board or LARGE_BOARD
        return min(plans, key=lambda plan: compute_total_area(network, plan, device).lut4)
    conditions = "on these samples" if request.rates else "in the worst case"
    subject = f"no plan for the {board.name}" if board else "no plan"
    raise PlanError(
        f"{subject} meets {latency * 1e3:g} ms {conditions}; "
        f"the fastest that fits takes {format_milliseconds(min(durations.values()))} ms"
    )


def _estimate_fitting_durations(request: _Request) -> dict[Plan, float]:
    """Return the candidates for a latency target, each with its latency in seconds."""
    network = request.network
    board = request.board
    rates = request.rates or get_worst_rates(network)
    plans: list[Plan] = []
    if board and can_fold(network, request.source):
        plans += reversed(search.enumerate_folded_plans(network, board))
    plans += search.enumerate_unrolled_plans(network, board, rates, request.source)
    return {plan: _compute_seconds(request, plan, rates) for plan in plans}


def _compute_seconds(request: _Request, plan: Plan, rates: SpikeRates) -> float:
    clock_mhz = (
        request.clock_mhz or get_candidate_frequencies(plan, request.board or LARGE_BOARD)[0]
    )
    return estimate_latency(request.network, plan, rates) / clock_mhz / 1e6


def _find_working_changes(request: _Request) -> list[str]:
    """Return the smallest changes to the options for which selection succeeds."""
    for changes in _enumerate_changes(request):
        if working := [text for text, changed in changes.items() if _is_satisfiable(changed)]:
            return working
    return []


def _enumerate_changes(request: _Request) -> Iterator[dict[str, _Request]]:
    """Yield groups of changed requests by their description, the smallest changes first."""
    changes: dict[str, _Request] = {}
    default = replace(request, preset=None, latency=None)
    omission = "no --preset" if request.preset else "no --latency"
    if request.preset:
        # --ip and --asic reject a folded plan.
        presets = [name for name in PRESETS if request.board or name != "small"]
        changes |= {f"--preset {name}": replace(request, preset=name) for name in presets}
    has_latency = request.latency is not None and request.source is InputSource.SAMPLES
    if has_latency and (durations := _estimate_fitting_durations(request)):
        milliseconds = format_milliseconds(min(durations.values()))
        latency = float(milliseconds) * 1e-3
        changes[f"--latency {milliseconds}ms"] = replace(request, latency=latency)
    if default != request:
        changes[omission] = default
    if request.source is InputSource.SPI:
        changes["--front-end in place of --spi"] = replace(request, source=InputSource.UART)
        changes["no --spi"] = replace(request, source=InputSource.SAMPLES)
    if request.source is InputSource.UART:
        changes["no --front-end"] = replace(request, source=InputSource.SAMPLES)
    boards = BOARDS if request.board else {}
    yield changes | {f"--board {name}": replace(request, board=boards[name]) for name in boards}
    if default != request:
        yield {
            f"--board {name} with {omission}": replace(default, board=boards[name])
            for name in boards
        }
    if request.source is InputSource.SAMPLES and request.preset != "small":
        yield {"--ip in place of --board": replace(request, board=None)}


def _is_satisfiable(request: _Request) -> bool:
    try:
        _resolve_request(request)
    except UserError:
        return False
    return True
