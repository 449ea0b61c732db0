"""Estimates the cycles per sample of a plan."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from boards.protocol import InputSource
from quant.ir.network import Network
from rtl.folded.cost import estimate_folded_latency, estimate_folded_layer_cycles
from rtl.plan import FoldedPlan, Plan, UnrolledPlan
from rtl.planning.peripherals import compute_front_end_cycles
from rtl.planning.rates import SpikeRates, list_input_activities
from rtl.unrolled.stages.mapping import map_to_stages
from rtl.unrolled.stages.stage import InputActivity, Stage
from rtl.unrolled.stages.window_buffer import WindowBufferStage


def estimate_layer_cycles(network: Network, plan: Plan, rates: SpikeRates) -> list[float]:
    """Return the busy cycles per sample of each layer of `network`."""
    if isinstance(plan, FoldedPlan):
        return estimate_folded_layer_cycles(network, plan.folding, rates.bit_rates)
    return [
        cycle_count
        for stage, activity in _iter_stage_activities(network, plan, rates)
        for cycle_count in stage.estimate_layer_cycles(activity)
    ]


def estimate_latency(network: Network, plan: Plan, rates: SpikeRates) -> float:
    """Return the cycles from a sample's first input beat to its result, averaged over samples.

    In the unrolled core, these are the slowest layer's busy cycles plus the pipeline's fill time.
    With overlapping samples, the dense layers start only after the sample's last window.
    """
    if rates.samples:
        return fmean(estimate_latency(network, plan, sample) for sample in rates.samples)
    if isinstance(plan, FoldedPlan):
        return estimate_folded_latency(network, plan.folding, rates.bit_rates)
    has_front_end = plan.source is not InputSource.SAMPLES
    busy_cycles: list[float] = [compute_front_end_cycles(network) if has_front_end else 0]
    pipeline_cycles = 0.0
    for stage, activity in _iter_stage_activities(network, plan, rates):
        if isinstance(stage, WindowBufferStage):  # the front end is slower than the encoder
            pipeline_cycles += busy_cycles[0]
            busy_cycles = []
        busy_cycles += stage.estimate_layer_cycles(activity)
        pipeline_cycles += stage.estimate_pipeline_cycles(activity)
    return max(busy_cycles) + pipeline_cycles


def _iter_stage_activities(
    network: Network, plan: UnrolledPlan, rates: SpikeRates
) -> Iterator[tuple[Stage[Any], InputActivity]]:
    activities = iter(list_input_activities(network, rates))
    for stage in map_to_stages(network, plan):
        yield stage, next(activities) if stage.is_event_driven else InputActivity()
