"""Builds a verified standard-cell netlist, and reports its area, Fmax and energy."""

import logging
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from quant.ir.network import Network
from quant.ir.samples import Samples
from rtl.backends.asic import flow, library, librelane
from rtl.backends.timing import TimingError
from rtl.plan import Plan
from rtl.planning.selection import format_advice
from sim.gate_level import GateLevelSimulation, generate_cell_models
from sim.verification import verify_in_background
from sim.verilator import toolchain
from sim.verilator.jobs import JobPool
from spikegate.api import planning
from spikegate.api.energy import summarize_energy
from spikegate.api.report_samples import DEFAULT_SAMPLE_COUNT, select_report_samples
from spikegate.reports import artifacts
from spikegate.reports.build_report import AsicReport, BuildInputs, CoreSummary, round_timing
from spikegate.reports.output_directory import lock_output_directory
from spikegate.reports.publication import publish_build
from spikegate.reports.report_schema import encode_report

_DEFAULT_CLOCK_MHZ = 125.0

_logger = logging.getLogger(__name__)


def build_asic(
    network: Network,
    liberty: Sequence[str | PathLike[str]],
    folder: str | PathLike[str],
    *,
    plan: Plan | str | None = None,
    clock_mhz: float | None = None,
    samples: Samples | None = None,
    max_sample_count: int = DEFAULT_SAMPLE_COUNT,
    verify: bool = True,
) -> dict[str, Any]:
    """Write the RTL, the netlist and the reports to `folder`; return `report.json`'s contents.

    Energy is the mean over the first `max_sample_count` of `samples`, or of synthetic inputs.
    `verify=False` skips the RTL's co-simulation. The netlist is always simulated, for its energy.
    """
    report = run_asic_flow(
        network,
        [Path(path) for path in liberty],
        Path(folder),
        plan=plan,
        clock_mhz=clock_mhz,
        samples=samples,
        max_sample_count=max_sample_count,
        verify=verify,
    )
    return encode_report(report)


def run_asic_flow(
    network: Network,
    liberty_paths: list[Path],
    output_directory: Path,
    *,
    plan: Plan | str | None,
    clock_mhz: float | None,
    samples: Samples | None,
    max_sample_count: int = DEFAULT_SAMPLE_COUNT,
    verify: bool,
) -> AsicReport:
    """Build as `build_asic` does, and return the typed report."""
    selected_plan = planning.select_standalone_plan(network, plan, "--asic", clock_mhz)
    flow.require_sta()
    cell_library = library.read_library(liberty_paths)
    report_samples = select_report_samples(network, samples, max_sample_count)
    target_mhz = clock_mhz or _DEFAULT_CLOCK_MHZ
    input_paths = list({cell.path for cell in cell_library.cells.values()})
    with lock_output_directory(
        output_directory, artifacts.ASIC_FILES, flow.list_work_files(cell_library), input_paths
    ) as output:
        toolchain.require_verilator()
        _logger.info("Generating the RTL")
        core = flow.generate_asic_core(network, selected_plan, cell_library)
        cell_models = generate_cell_models(cell_library)
        work_directory = output.create_scratch_directory()
        simulated_core = replace(core, text=core.text + cell_models)
        with (
            verify_in_background(network, simulated_core, enabled=verify) as get_verdict,
            JobPool(os.cpu_count()) as pool,
        ):
            _logger.info("Mapping the RTL to the cell library")
            netlist = flow.synthesize_netlist(
                network, core, cell_library, target_mhz, work_directory
            )
            timing = flow.analyze_timing(cell_library, target_mhz, work_directory)
            while timing.fmax_mhz < target_mhz:
                if clock_mhz:
                    # The mapping depends on the frequency, so a lower --clock may fail too.
                    raise TimingError(timing, target_mhz, None, format_advice(["no --clock"]))
                target_mhz = math.floor(timing.fmax_mhz)
                _logger.info("Lowering the clock frequency to %d MHz", target_mhz)
                timing = flow.analyze_timing(cell_library, target_mhz, work_directory)
            _logger.info("Compiling %s cells for simulation", f"{netlist.cell_count:,}")
            compilation = pool.submit(GateLevelSimulation, network, core, netlist, cell_library)
            simulation = compilation.result()
            _logger.info("Simulating the netlist on %s", report_samples.name)
            measurements = list(pool.map(simulation.measure_energy, report_samples.codes))
            verdict = get_verdict()

        netlist_verdict = "so is the netlist" if verify else "the netlist equals the golden model"
        verification = (
            f"{verdict}; {netlist_verdict} on {len(measurements)}, "
            "from random contents of registers and RAM"
        )
        report = AsicReport(
            inputs=BuildInputs.from_network(network, report_samples),
            core=CoreSummary(core.plan, core.sha256, verification),
            library_name=cell_library.flip_flop.library.name,
            area_mm2=netlist.sum_by_layer("area").sum() / 1e6,
            macro_area_mm2=netlist.sum_by_layer("area", macros=True).sum() / 1e6,
            cell_count=netlist.cell_count,
            clock_mhz=target_mhz,
            timing=round_timing(timing),
            energy=summarize_energy(
                network, netlist, target_mhz, report_samples.codes, measurements
            ),
            file_names=artifacts.ASIC_FILES,
        )
        texts = {
            artifacts.VERILOG: flow.generate_top_verilog(core),
            artifacts.NETLIST: (work_directory / "netlist.v").read_text(),
            artifacts.MODELS: cell_models,
            artifacts.CONSTRAINTS: (work_directory / "top.sdc").read_text(),
            artifacts.LAYOUT: librelane.generate_librelane_config(
                netlist, cell_library, target_mhz, artifacts.NETLIST, artifacts.CONSTRAINTS
            ),
        }
        products = {name: text.encode() for name, text in texts.items()}
        publish_build(output, network, report_samples, report, products)
    return report
