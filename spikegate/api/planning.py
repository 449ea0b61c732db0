"""Converts the options of a build into the arguments of `select_plan`."""

import re

from boards.catalog import Board
from boards.protocol import InputSource
from quant.ir.network import Network
from rtl.backends.timing import TimingError
from rtl.plan import FoldedPlan, Plan
from rtl.planning.latency import estimate_latency
from rtl.planning.rates import SpikeRates, get_worst_rates
from rtl.planning.selection import check_positive, format_advice, format_milliseconds, select_plan
from spikegate.support.errors import UserError

_SECONDS_PER_UNIT = {"s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6}


def parse_duration(text: str) -> float:
    """Return the seconds in `text`, which is a number and a unit."""
    match = re.fullmatch(rf"(\d*\.?\d+) *({'|'.join(_SECONDS_PER_UNIT)})", text.strip())
    if not match:
        raise UserError(f"a latency is a number and a unit, as in 2ms or 500us, not {text!r}")
    return float(match[1]) * _SECONDS_PER_UNIT[match[2]]


def select_standalone_plan(
    network: Network, plan: Plan | str | None, option: str, clock_mhz: float | None = None
) -> Plan:
    """Return the plan of a core that has no link. `option` is --ip or --asic, for the message."""
    if isinstance(plan, Plan):
        check_standalone(option, is_folded=isinstance(plan, FoldedPlan), source=plan.source)
        check_positive("clock", clock_mhz, "MHz")
        return plan
    check_standalone(option, is_folded=plan == "small", source=InputSource.SAMPLES)
    return select_plan(network, preset=plan, clock_mhz=clock_mhz)


def check_standalone(option: str, *, is_folded: bool, source: InputSource) -> None:
    if is_folded or source is not InputSource.SAMPLES:
        cause = "the small preset" if is_folded else "the front end"
        raise UserError(
            f"{option} writes a core with built-in weights and no front end; got {cause}"
        )


def format_timing_advice(
    network: Network, plan: Plan, board: Board | None, rates: SpikeRates | None, error: TimingError
) -> str:
    """Return advice for a plan selected by --latency, which a lower --clock alone would replace."""
    if not board:
        return format_advice(["no --latency and no --clock"])
    if not error.achievable_mhz:
        return ""
    cycle_count = estimate_latency(network, plan, rates or get_worst_rates(network))
    milliseconds = format_milliseconds(cycle_count / error.achievable_mhz / 1e6)
    return format_advice([f"--clock {error.achievable_mhz:g} --latency {milliseconds}ms"])
