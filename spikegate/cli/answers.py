"""Formats the answers and events of `sim.run` as JSON records, text lines and a live bar chart."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sensing.labels import NO_ACTIVITY
from spikegate.cli.console import get_console

if TYPE_CHECKING:
    from quant.ir.network import Network
    from spikegate.api.answers import Answer, Event

LOST_INPUT = "lost input"
UNDECIDED = "undecided"


def make_record(network: Network, index: int, answer: Answer) -> dict[str, Any]:
    """Return the object that `--json` prints."""
    record: dict[str, Any] = {
        "sample": index,
        "class": answer.winner,
        "label": _get_label(network, answer),
        "counts": list(answer.result.counts),
        "undecided": answer.result.undecided,
        "file": answer.file,
        "start": answer.start,
        "stop": answer.stop,
    }
    if answer.cycles is not None:
        record["cycles"] = answer.cycles
    if answer.counters:
        record["sequence"] = answer.sequence
        record["counters"] = {
            "clocks": answer.counters.cycle_count,
            "dropped": answer.counters.dropped_word_count,
            "events": answer.counters.event_counts,
        }
    return record


def format_line(record: dict[str, Any]) -> str:
    label = record["label"]
    if record["undecided"] and record["class"] is not None:
        label += f" ({UNDECIDED})"
    text = f"{record['sample']:5}  {label:24} counts {record['counts']}"
    if "cycles" in record:
        text += f"  {record['cycles']:,} cycles"
    if counters := record.get("counters"):
        text += f"  sequence {record['sequence']}, {counters['dropped']:,} words dropped"
    if record["file"] is not None:
        text += f"  {record['file']}"
    if record["start"] is not None:
        text += f" packets {record['start']} to {record['stop']}"
    return text


def make_event_record(event: Event) -> dict[str, Any]:
    """Return the object that `--json` prints."""
    return {
        "file": event.file,
        "start": event.start,
        "stop": event.stop,
        "detected_at": event.detected_at,
        "time_s": event.time_s,
        "class": event.winner,
        "label": event.label,
        "counts": list(event.counts),
        "gap": event.gap,
    }


def format_event_line(event: Event) -> str:
    text = "" if event.time_s is None else f"{event.time_s:9.3f} s  "
    label = f"{event.label} ({LOST_INPUT})" if event.gap else event.label
    text += f"{label:24} counts {list(event.counts)}"
    if event.file is not None:
        text += f"  {event.file}"
    if event.start is not None:
        text += f" packets {event.start} to {event.stop}, detected at {event.detected_at}"
    return text


def _get_label(network: Network, answer: Answer) -> str:
    if answer.gap:
        return LOST_INPUT
    if answer.idle:
        return NO_ACTIVITY
    return UNDECIDED if answer.winner is None else network.about.labels[answer.winner]


@contextmanager
def show_live_counts(
    network: Network, *, enabled: bool
) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yield a function that draws a record's counts as bars below the lines on a terminal."""
    console = get_console()
    if not (enabled and console.is_terminal):
        yield lambda _: None
        return
    from rich.bar import Bar
    from rich.live import Live
    from rich.table import Table

    def update_view(record: dict[str, Any]) -> None:
        table = Table(title=f"Sample {record['sample']}: {record['label']}", show_header=False)
        for index, (label, count) in enumerate(
            zip(network.about.labels, record["counts"], strict=True)
        ):
            color = "green" if index == record["class"] else "grey50"
            table.add_row(
                label,
                Bar(
                    max(network.step_count - network.warmup_step_count, *record["counts"]),
                    0,
                    count,
                    width=30,
                    color=color,
                ),
                str(count),
            )
        view.update(table, refresh=True)

    with Live("Waiting for the first result", console=console, auto_refresh=False) as view:
        yield update_view
