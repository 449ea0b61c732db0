"""Builds a verified FPGA bitstream and its report."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from boards import catalog
from boards.catalog import Board
from boards.protocol import InputSource
from quant.ir.network import Network
from quant.ir.samples import Samples
from rtl.backends.fpga import bitstream, flow, top
from rtl.core import CoreVerilog, generate_core
from rtl.families import get_family
from rtl.plan import FoldedPlan, Plan, get_candidate_frequencies
from rtl.planning.resources import compute_total_area, get_resource_limits
from rtl.planning.selection import PlanError, check_plan, format_advice, select_plan
from sim.verification import verify_in_background
from spikegate.api.report_samples import select_report_samples
from spikegate.reports import artifacts
from spikegate.reports.build_report import BuildInputs, CoreSummary, FpgaReport, round_timing
from spikegate.reports.manifest import has_digest, hash_contents
from spikegate.reports.output_directory import lock_output_directory
from spikegate.reports.publication import publish_build
from spikegate.reports.report_schema import decode_fpga_report, encode_report
from spikegate.support.errors import UserError

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _BuildOptions:
    board: Board
    clock_mhz: float | None
    seed: int
    verify: bool
    allows_smaller_plan: bool  # true if the caller named neither a plan nor a preset


def build(
    network: Network,
    board: str,
    folder: str | PathLike[str],
    *,
    plan: Plan | str | None = None,
    source: InputSource = InputSource.SAMPLES,
    clock_mhz: float | None = None,
    seed: int = 1,
    samples: Samples | None = None,
    verify: bool = True,
) -> dict[str, Any]:
    """Write the bitstream, `top.v` and the reports to `folder`; return `report.json`'s contents.

    `plan` is a plan, a preset's name, or None for a plan that fits; the last two take their input
    from `source`. A directory that already holds the same design keeps its bitstream. The report
    uses the first few `samples`, or synthetic inputs. `verify=False` skips co-simulation.
    """
    report = run_fpga_flow(
        network,
        catalog.get_board(board),
        Path(folder),
        plan=plan,
        source=source,
        clock_mhz=clock_mhz,
        seed=seed,
        samples=samples,
        verify=verify,
    )
    return encode_report(report)


def run_fpga_flow(
    network: Network,
    board: Board,
    output_directory: Path,
    *,
    plan: Plan | str | None,
    source: InputSource,
    clock_mhz: float | None,
    seed: int,
    samples: Samples | None,
    verify: bool,
) -> FpgaReport:
    """Build as `build` does, and return the typed report."""
    if isinstance(plan, Plan):
        check_plan(network, plan, board, clock_mhz)
        selected_plan = plan
    else:
        selected_plan = select_plan(
            network, board=board, preset=plan, clock_mhz=clock_mhz, source=source
        )
    options = _BuildOptions(board, clock_mhz, seed, verify, allows_smaller_plan=not plan)
    report_samples = select_report_samples(network, samples)
    inputs = BuildInputs.from_network(network, report_samples)
    product_names = (artifacts.VERILOG, get_family(board).bitstream_name)
    file_names = (*product_names, artifacts.PAGE, artifacts.REPORT)
    layer_names = [layer.name for layer in network.layers]
    with lock_output_directory(output_directory, file_names, flow.list_work_files(board)) as output:
        _logger.info("Generating the gateware")
        core = generate_core(network, selected_plan)
        design = top.generate_design(
            network, core, board, clock_mhz or get_candidate_frequencies(selected_plan, board)[0]
        )
        request = (design, network.fingerprint, layer_names, board, clock_mhz, seed, verify)
        request_sha256 = hash_contents(repr(request).encode())
        if report := _read_current_report(output.path, board, request_sha256):
            _logger.info("The bitstream is up to date")
            report = replace(report, inputs=inputs, file_names=file_names)
            products = {name: (output.path / name).read_bytes() for name in product_names}
        else:
            work_directory = output.create_scratch_directory()
            result, core_summary = _implement_core(network, core, options, work_directory)
            verilog = result.design.verilog.encode()
            report = FpgaReport(
                inputs=inputs,
                core=core_summary,
                board_name=board.name,
                resources=result.routing_result.resources,
                stages=tuple(flow.count_cells_by_stage(layer_names, work_directory)),
                clock_mhz=result.design.pll.mhz,
                timing=round_timing(result.routing_result.timing),
                seed=result.seed,
                verilog_sha256=hash_contents(verilog),
                bitstream_sha256=hash_contents(result.data),
                request_sha256=request_sha256,
                file_names=file_names,
            )
            products = dict(zip(product_names, (verilog, result.data), strict=True))
        if isinstance(report.core.plan, FoldedPlan):
            _logger.info("The core is folded: the host loads its weights")
        publish_build(output, network, report_samples, report, products)
    return report


def _implement_core(
    network: Network, core: CoreVerilog, options: _BuildOptions, work_directory: Path
) -> tuple[bitstream.Bitstream, CoreSummary]:
    """Co-simulate `core` while it is placed and routed.

    If it does not fit and `options` allows it, retry with the core of a smaller plan.
    """
    while True:
        try:
            with verify_in_background(network, core, enabled=options.verify) as get_verdict:
                result = bitstream.build_bitstream(
                    network,
                    core,
                    options.board,
                    work_directory,
                    mhz=options.clock_mhz,
                    seed=options.seed,
                )
                return result, CoreSummary(core.plan, core.sha256, get_verdict())
        except flow.CapacityError as error:
            smaller_plan = None
            if options.allows_smaller_plan:
                smaller_plan = _select_smaller_plan(network, core.plan, error)
            if not smaller_plan:
                raise _add_board_advice(network, core.plan, options.clock_mhz, error) from None
            _logger.info("Trying a smaller plan, since %s", error)
            core = generate_core(network, smaller_plan)


def _read_current_report(directory: Path, board: Board, request_sha256: str) -> FpgaReport | None:
    """Return the report in `directory` if it matches `request_sha256` and both its products."""
    try:
        stored = json.loads((directory / artifacts.REPORT).read_bytes())
    except FileNotFoundError:
        return None
    if stored.get("request_sha256") != request_sha256:
        return None
    report = decode_fpga_report(stored)
    digests = {
        artifacts.VERILOG: report.verilog_sha256,
        get_family(board).bitstream_name: report.bitstream_sha256,
    }
    is_current = all(has_digest(directory / name, [digest]) for name, digest in digests.items())
    return report if is_current else None


def _select_smaller_plan(network: Network, plan: Plan, error: flow.CapacityError) -> Plan | None:
    """Select again, with the exceeded resource scaled by the estimate's measured error."""
    area = compute_total_area(network, plan, error.board)
    scale = error.limit / error.required
    if error.resource == "bram":
        derated_board = replace(error.board, block_rams=int(area.bram * scale))
    else:
        derated_board = replace(error.board, lut4=int(area.lut4 * scale))
    try:
        smaller_plan = select_plan(network, board=derated_board, source=plan.source)
    except PlanError:
        return None
    return smaller_plan if smaller_plan != plan else None


def _add_board_advice(
    network: Network, plan: Plan, clock_mhz: float | None, error: flow.CapacityError
) -> UserError:
    """Return `error` with the boards of its family that have enough of the exceeded resource."""
    suggestions = []
    for board in catalog.BOARDS.values():
        limits = get_resource_limits(board) | {"ff": board.lut4}
        if (
            get_family(board) == get_family(error.board)
            and limits.get(error.resource, 0) >= error.required
        ):
            with suppress(UserError):
                check_plan(network, plan, board, clock_mhz)
                suggestions.append(f"--board {board.name}")
    return UserError(f"{error}{format_advice(suggestions)}")
