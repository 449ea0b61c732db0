"""`python -m rtl.build`"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from boards import catalog
from spikegate.cli import build_summary
from spikegate.cli.console import get_console, show_progress, show_stages
from spikegate.cli.options import DEFAULT_NETWORK, FrontEndOption, NetworkOption, open_network
from spikegate.support.errors import UserError

if TYPE_CHECKING:
    from spikegate.reports.build_report import FpgaReport


def build(
    # An option takes one value, so this collects the rest of `--liberty *.lib`.
    extra_liberty: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    board: Annotated[
        str | None,
        typer.Option(help=f"ulx3s (the 85F), {', '.join(catalog.BOARDS)}."),
    ] = None,
    network_path: NetworkOption = DEFAULT_NETWORK,
    preset: Annotated[
        str | None,
        typer.Option(
            help="small, balanced or fast. Default: balanced, or the fastest plan that fits."
        ),
    ] = None,
    latency: Annotated[
        str | None,
        typer.Option(help="As in 2ms: the smallest plan that meets it in the worst case."),
    ] = None,
    samples: Annotated[
        Path | None, typer.Option(help="For spike rates, energy and the report.")
    ] = None,
    front_end: FrontEndOption = False,
    spi: Annotated[bool, typer.Option("--spi", help="The front end, on SPI pins.")] = False,
    ip: Annotated[bool, typer.Option("--ip", help="Write an AXI4-Stream core instead.")] = False,
    name: Annotated[str, typer.Option(help="The module name prefix for --ip.")] = "spikegate",
    asic: Annotated[bool, typer.Option("--asic", help="Map to standard cells instead.")] = False,
    liberty: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE...", help="For --asic: Liberty files of cells and SRAM macros."),
    ] = None,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Print estimates; build nothing.")
    ] = False,
    output: Annotated[Path, typer.Option("--output", "-o", help="The output directory.")] = Path(
        "build"
    ),
    clock: Annotated[
        float | None, typer.Option(help="MHz. Default: the highest candidate that meets timing.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The first placement seed.")] = 1,
    program: Annotated[bool, typer.Option("--program", help="Load the FPGA's SRAM.")] = False,
    flash: Annotated[bool, typer.Option("--flash", help="Write the board's flash.")] = False,
    overwrite_bootloader: Annotated[
        bool,
        typer.Option("--overwrite-bootloader", help="Let --flash replace a ULX3S's bootloader."),
    ] = False,
    no_verify: Annotated[
        bool, typer.Option("--no-verify", help="Skip co-simulation. The report says so.")
    ] = False,
) -> None:
    """Generate and verify a network's gateware: a bitstream, an IP core or a cell netlist."""
    from boards import programmer
    from boards.protocol import InputSource
    from rtl.backends.timing import TimingError
    from rtl.plan import Plan, get_candidate_frequencies
    from rtl.planning.rates import get_spike_rates
    from rtl.planning.selection import PlanError, select_plan
    from spikegate.api import planning
    from spikegate.api.asic import run_asic_flow
    from spikegate.api.fpga import run_fpga_flow
    from spikegate.api.inputs import read_samples
    from spikegate.api.ip import check_module_name, write_ip

    if bool(board) + ip + asic != 1:
        raise UserError("give one of --board, --ip and --asic")
    if not board and (program or flash):
        raise UserError("only --board writes a bitstream to program")
    if overwrite_bootloader and not flash:
        raise UserError("--overwrite-bootloader requires --flash")
    if asic != bool(liberty):
        raise UserError("--asic and --liberty must be given together")
    if extra_liberty and not liberty:
        raise UserError(f"{extra_liberty[0]}: belongs to no option; a network goes after --network")
    if asic and estimate:
        raise UserError("--estimate counts LUTs, and cannot be combined with --asic")
    target = catalog.get_board(board) if board else None
    source = InputSource.SPI if spi else InputSource.UART if front_end else InputSource.SAMPLES
    if not target:
        option = "--ip" if ip else "--asic"
        planning.check_standalone(option, is_folded=preset == "small", source=source)
    if ip:
        check_module_name(name)
    network = open_network(network_path)
    latency_seconds = None if latency is None else planning.parse_duration(latency)
    sample_set = read_samples(samples, network, show_progress) if samples else None
    rates = get_spike_rates(network, sample_set.codes if sample_set else None)
    measured_rates = rates if sample_set else None
    reference_board = target or catalog.LARGE_BOARD

    def get_clock_mhz(plan: Plan) -> float:
        return clock or get_candidate_frequencies(plan, reference_board)[0]

    def print_estimate(plan: Plan) -> None:
        build_summary.print_estimate(
            network, plan, rates, reference_board, get_clock_mhz(plan), is_measured=bool(sample_set)
        )

    try:
        plan = select_plan(
            network,
            board=target,
            preset=preset,
            latency=latency_seconds,
            clock_mhz=clock,
            rates=measured_rates,
            source=source,
        )
    except PlanError as error:
        if estimate and error.plan:  # the table shows which layers are too large
            print_estimate(error.plan)
        raise
    if estimate:
        print_estimate(plan)
        return

    if target and (program or flash):  # fail before the build, which takes minutes
        programmer.check_board_attached(
            target, flash=flash, overwrite_bootloader=overwrite_bootloader
        )
    clock_mhz = get_clock_mhz(plan) if latency else clock
    # Given neither a plan nor a preset, a build selects a smaller plan if the estimate was too low.
    requested_plan = plan if latency else preset
    verify = not no_verify
    try:
        if target:
            with show_stages():
                fpga_report = run_fpga_flow(
                    network,
                    target,
                    output,
                    plan=requested_plan,
                    source=source,
                    clock_mhz=clock_mhz,
                    seed=seed,
                    samples=sample_set,
                    verify=verify,
                )
            build_summary.print_fpga_report(fpga_report, target)
            _print_file_names(fpga_report.file_names, output)
            if program or flash:
                _program_bitstream(
                    target,
                    output,
                    fpga_report,
                    flash=flash,
                    overwrite_bootloader=overwrite_bootloader,
                )
        elif liberty:
            with show_stages():
                asic_report = run_asic_flow(
                    network,
                    [*liberty, *(extra_liberty or ())],
                    output,
                    plan=requested_plan,
                    clock_mhz=clock_mhz,
                    samples=sample_set,
                    verify=verify,
                )
            build_summary.print_asic_report(asic_report)
            _print_file_names(asic_report.file_names, output)
        else:
            with show_stages():
                paths = write_ip(
                    network,
                    output,
                    plan=requested_plan,
                    name=name,
                    samples=sample_set,
                    verify=verify,
                )
            if no_verify:
                get_console().print("The core is not verified: co-simulation was skipped")
            _print_file_names((path.name for path in paths), output)
    except TimingError as error:
        if not latency:
            raise
        advice = planning.format_timing_advice(network, plan, target, measured_rates, error)
        raise UserError(error.problem + advice) from None


def _print_file_names(file_names: Iterable[str], output_directory: Path) -> None:
    get_console().print(f"Wrote {', '.join(file_names)} to {output_directory}")


def _program_bitstream(
    board: catalog.Board,
    output_directory: Path,
    report: FpgaReport,
    *,
    flash: bool,
    overwrite_bootloader: bool,
) -> None:
    """Program the bitstream in `output_directory`, if it still has the digest in `report`."""
    from boards import programmer
    from rtl.families import get_family
    from spikegate.reports.manifest import has_digest

    path = output_directory / get_family(board).bitstream_name
    if not has_digest(path, [report.bitstream_sha256]):
        raise UserError(f"{path}: has changed since this build wrote it; not programmed")
    programmer.program_board(board, path, flash=flash, overwrite_bootloader=overwrite_bootloader)
    get_console().print("Wrote the flash" if flash else "Loaded the FPGA, until power-off")
