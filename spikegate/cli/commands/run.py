"""`python -m sim.run`"""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensing.selection import DEFAULT_SELECTION, Selection
from spikegate.cli.answers import (
    format_event_line,
    format_line,
    make_event_record,
    make_record,
    show_live_counts,
)
from spikegate.cli.console import show_progress
from spikegate.cli.options import (
    DEFAULT_NETWORK,
    FrontEndOption,
    NetworkOption,
    PresetOption,
    add_selection_options,
    open_network,
)
from spikegate.support.errors import UserError

if TYPE_CHECKING:
    from quant.ir.network import Network
    from spikegate.api.answers import Answer

_logger = logging.getLogger(__name__)


class Target(StrEnum):
    GOLDEN = "golden"
    RTL = "rtl"
    BOARD = "board"


@add_selection_options
def run(
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Samples, recordings, clip lists, DISC directories, "
            "or - for raw packets on standard input."
        ),
    ] = None,
    network_path: NetworkOption = DEFAULT_NETWORK,
    on: Annotated[Target, typer.Option(help="rtl also verifies every layer.")] = Target.GOLDEN,
    preset: PresetOption = None,
    front_end: FrontEndOption = False,
    selection: Selection = DEFAULT_SELECTION,
    port: Annotated[str | None, typer.Option(help="The board's serial port.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="The maximum sample count.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object per line.")] = False,
    per_sample: Annotated[
        bool, typer.Option("--per-sample", help="Print a detector's samples instead of its events.")
    ] = False,
    spikes: Annotated[Path | None, typer.Option(help="An .npz for every layer's spikes.")] = None,
    waves: Annotated[
        Path | None, typer.Option(help="An .fst or .vcd of the first sample, or of a mismatch.")
    ] = None,
) -> None:
    """Classify or detect events on the golden model, in simulated gateware or on a board."""
    from spikegate.api.inputs import list_input_files
    from spikegate.api.run_inputs import STANDARD_INPUT, RunInputs
    from spikegate.api.run_outputs import SPIKES_FILE, check_waves_path
    from spikegate.api.targets import classify_inputs, select_target, watch_board
    from spikegate.support.files import check_output

    if not inputs and not front_end:
        raise UserError("name the samples or recordings to classify")
    paths = inputs or []
    input_files = [
        network_path,
        *list_input_files(path for path in paths if path != STANDARD_INPUT),
    ]
    if spikes:
        check_output(spikes, SPIKES_FILE, input_files)
    if waves:
        check_waves_path(waves, input_files)
    if spikes and waves and spikes.resolve() == waves.resolve():
        raise UserError(f"--spikes and --waves both name {spikes}")
    network = open_network(network_path)
    run_inputs = RunInputs(paths, network, selection, limit, show_progress, front_end=front_end)
    target = select_target(
        network, on, front_end=front_end, preset=preset, port=port, spikes=bool(spikes), waves=waves
    )
    answers = classify_inputs(target, run_inputs) if paths else watch_board(target)
    if on is Target.RTL:
        _logger.info("Simulating the gateware; the first run of a network also compiles it")
    _print_answers(network, islice(answers, limit), on, as_json, per_sample, spikes)
    run_inputs.log_short_segments()


def _print_answers(
    network: Network,
    answers: Iterator[Answer],
    on: Target,
    as_json: bool,
    per_sample: bool,
    spikes: Path | None,
) -> None:
    """Print each answer or event and then a summary, and save the spikes. No answer is retained."""
    from spikegate.api.run_outputs import write_spikes
    from spikegate.cli.run_summary import RunSummary

    summary = RunSummary(network)
    with ExitStack() as stack:
        append_spikes = stack.enter_context(write_spikes(spikes, network)) if spikes else None
        update_view = stack.enter_context(
            show_live_counts(network, enabled=on is Target.BOARD and not as_json)
        )
        try:
            for answer in answers:
                record = make_record(network, summary.sample_count, answer)
                summary.add_answer(answer)
                if per_sample or not answer.is_continuous:
                    print(json.dumps(record) if as_json else format_line(record), flush=True)
                elif (event := answer.event) and as_json:
                    print(json.dumps(make_event_record(event)), flush=True)
                elif event:
                    print(format_event_line(event), flush=True)
                update_view(record)
                if append_spikes and answer.spikes:
                    append_spikes(answer.spikes)
        except KeyboardInterrupt:  # the usual end of live input
            summary.log_events()
            raise
    summary.log_events()
    summary.log_accuracy()
    if on is Target.RTL:
        summary.log_verification()
