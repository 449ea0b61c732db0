"""Prints the estimates and build reports of `rtl.build`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from spikegate.cli.console import get_console, make_number_table

if TYPE_CHECKING:
    from boards.catalog import Board
    from quant.ir.network import Network
    from rtl.plan import Plan
    from rtl.planning.rates import SpikeRates
    from spikegate.reports.build_report import AsicReport, CoreSummary, FpgaReport


def print_fpga_report(report: FpgaReport, board: Board) -> None:
    console = get_console()
    resources = report.resources
    console.print(
        f"{resources.lut4:,} of {board.lut4:,} LUT4, {resources.ff:,} flip-flops, "
        f"{resources.bram} of {board.block_rams} block RAMs, {resources.dsp} DSP"
    )
    console.print(
        f"Clock {report.clock_mhz:g} MHz; Fmax is {report.timing.fmax_mhz:.1f} MHz after routing"
    )
    console.print(_format_core(report.core))


def print_asic_report(report: AsicReport) -> None:
    from spikegate.reports.build_report import REAL_TIME_SECONDS

    console = get_console()
    headings = ("mm2", "uJ per\nsample", "pJ per\noperation", "pJ, dense-\nequivalent")
    table = make_number_table(("layer",), headings)
    for stage in report.stages_with_total:
        values = (
            stage.area_mm2,
            stage.energy.total_uj,
            stage.energy.pj_per_operation,
            stage.energy.pj_per_dense_operation,
        )
        table.add_row(stage.name, *(f"{value:.3g}" if value else "" for value in values))
    console.print(table)

    energy = report.energy
    kinds = ", ".join(f"{kind} {value:.3g}" for kind, value in energy.total.by_kind_uj.items())
    console.print(f"Simulated on {report.inputs.sample_set_name}, at full speed. In uJ: {kinds}")
    for sample in sorted(energy.samples, key=lambda sample: sample.sparsity):
        console.print(f"  at {sample.sparsity:.1%} sparsity, {sample.energy_uj:.3g} uJ")
    console.print(
        f"Over {REAL_TIME_SECONDS:g} s: {energy.clock_slowed_uj:.3g} uJ with the clock slowed to "
        f"match, {energy.clock_running_uj:.3g} uJ with the clock left running"
    )
    console.print(
        f"Clock {report.clock_mhz:g} MHz; Fmax is {report.timing.fmax_mhz:.1f} MHz in OpenSTA"
    )
    console.print(_format_core(report.core))
    console.print(
        "All figures are before layout, with no clock tree; "
        "the LibreLane configuration has not been run"
    )


def print_estimate(
    network: Network,
    plan: Plan,
    rates: SpikeRates,
    board: Board,
    clock_mhz: float,
    *,
    is_measured: bool,
) -> None:
    """Print each layer's cycles and area. `is_measured` is true if `rates` came from samples."""
    from rtl.cost import Area
    from rtl.planning.latency import estimate_latency, estimate_layer_cycles
    from rtl.planning.rates import get_worst_rates
    from rtl.planning.resources import estimate_areas

    headings = ("typical\ncycles", "worst\ncycles", "LUT4", "block RAM", "SPRAM")
    table = make_number_table(("layer", "lanes"), headings)

    def add_row(name: str, lanes: str, cycle_counts: Sequence[float], area: Area | None) -> None:
        cycle_cells = [f"{count:,.0f}" for count in cycle_counts] or ["", ""]
        resource_counts = (area.lut4, area.bram, area.spram) if area else ()
        table.add_row(name, lanes, *cycle_cells, *(f"{count:,.0f}" for count in resource_counts))

    worst_rates = get_worst_rates(network)
    areas = {area.name: area for area in estimate_areas(network, plan, board)}
    total_area = Area("total", 0).add_areas(areas.values())
    for layer, lanes, *cycle_counts in zip(
        network.layers,
        _format_lanes(network, plan),
        estimate_layer_cycles(network, plan, rates),
        estimate_layer_cycles(network, plan, worst_rates),
        strict=True,
    ):
        add_row(layer.name, lanes, cycle_counts, areas.pop(layer.name, None))
    for area in areas.values():
        add_row(area.name, "", (), area)
    typical_latency = estimate_latency(network, plan, rates)
    worst_latency = estimate_latency(network, plan, worst_rates)
    add_row(total_area.name, "", (typical_latency, worst_latency), total_area)

    console = get_console()
    console.print(table)
    console.print(
        "Lanes are a convolution's rows, or a dense layer's accumulators/membrane updates."
    )
    console.print(
        f"At {clock_mhz:g} MHz, latency is about {typical_latency / clock_mhz / 1e3:.3f} ms, "
        f"and {worst_latency / clock_mhz / 1e3:.3f} ms in the worst case"
    )
    percentages = ", ".join(f"{rate:.1%}" for rate in rates.bit_rates)
    origin = "measured" if is_measured else "assumed"
    console.print(f"Spike rates into the dense layers, {origin}: {percentages}")


def _format_core(core: CoreSummary) -> str:
    return f"Core {core.sha256[:16]}: {core.verification}"


def _format_lanes(network: Network, plan: Plan) -> list[str]:
    """Return the entry of the "lanes" column for each layer of `network`."""
    from rtl.plan import FoldedPlan

    lanes = [str(plan.row_count)] * len(network.layers)
    if isinstance(plan, FoldedPlan):
        for index, layout in enumerate(plan.folding.tables):
            lanes[index] = str(layout.lane_count)
    else:
        first_dense_index = len(network.layers) - len(plan.parallelism)
        for index, parallelism in enumerate(plan.parallelism, first_dense_index):
            lanes[index] = f"{parallelism.accumulator_count}/{parallelism.update_count}"
    return lanes
