"""Generates the Verilog of the core for a network and a plan."""

from dataclasses import dataclass
from typing import Any

from amaranth.lib import wiring

from boards.protocol import InputSource
from quant.ir.network import Network
from rtl.folded.core import FoldedCore
from rtl.frontend.core import FrontEndCore
from rtl.lib.verilog import Verilog
from rtl.plan import FoldedPlan, Plan
from rtl.unrolled.core import UnrolledCore


@dataclass(frozen=True)
class CoreVerilog(Verilog):
    """The Verilog of a core, with the plan that it was generated from."""

    plan: Plan


def generate_core(
    network: Network, plan: Plan, name: str = "spikegate", platform: Any = None
) -> CoreVerilog:
    """Return the core that `plan` describes. Every Verilog module's name starts with `name`."""
    verilog = Verilog.from_component(_build_core(network, plan), f"{name}_core", platform)
    return CoreVerilog(**vars(verilog), plan=plan)


def _build_core(network: Network, plan: Plan) -> wiring.Component:
    if isinstance(plan, FoldedPlan):
        return FoldedCore(network, plan.folding)
    if plan.source is InputSource.SAMPLES:
        return UnrolledCore(network, plan)
    return FrontEndCore(network, plan)
