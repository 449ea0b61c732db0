"""The terminal output of `evaluate`."""

from collections.abc import Mapping, Sequence

from rich import box
from rich.table import Table

from model.metrics.event_scores import Delay, EventRecord, EventScores, Outcome
from model.metrics.scores import Scores
from spikegate.cli.console import get_console, make_number_table, print_table

_MAX_PRINTED_ERRORS = 15


def print_scores(scores_by_name: Mapping[str, Scores], labels: Sequence[str]) -> None:
    if scores_by_name["float"].is_held_out is False:
        get_console().print("Not a test score: training or validation used these groups")
    _print_metrics("", {name: _format_metrics(scores) for name, scores in scores_by_name.items()})
    for name, scores in scores_by_name.items():
        column_names, matrix = scores.tabulate_confusion(labels)
        table = Table(f"{name}: true \\ predicted", *column_names, box=box.SIMPLE_HEAD)
        for label, row in zip(labels, matrix, strict=True):
            table.add_row(label, *map(str, row))
        print_table(table)


def print_event_scores(scores_by_name: Mapping[str, EventScores]) -> None:
    """Print the totals of every detector, and the classes and errors of the integer one."""
    _print_metrics(
        "events in whole recordings",
        {name: _format_event_metrics(scores) for name, scores in scores_by_name.items()},
    )
    name = "integer" if "integer" in scores_by_name else "float"
    scores = scores_by_name[name]
    table = make_number_table([f"{name}: class"], ["clips", "events", "precision", "recall", "F1"])
    for label, counts in scores.counts_by_label.items():
        ratios = (f"{ratio:.3f}" for ratio in (counts.precision, counts.recall, counts.f1))
        table.add_row(label, str(counts.clip_count), str(counts.event_count), *ratios)
    print_table(table)
    if scores.errors:
        _print_errors(name, scores.errors)


def _print_metrics(heading: str, metrics_by_name: Mapping[str, Mapping[str, str]]) -> None:
    columns = list(metrics_by_name.values())
    table = Table(heading, *metrics_by_name, box=box.SIMPLE_HEAD)
    for metric_name in columns[0]:
        table.add_row(metric_name, *(column.get(metric_name, "-") for column in columns))
    print_table(table)


def _print_errors(name: str, errors: Sequence[EventRecord]) -> None:
    headings = [f"{name}: error", "file", "expected", "detected"]
    table = make_number_table(headings, ["start", "stop"])
    for error in errors[:_MAX_PRINTED_ERRORS]:
        location = error.location
        labels = (clip.label if clip else "-" for clip in (error.clip, error.event))
        packets = map(str, (location.start, location.stop))
        table.add_row(error.outcome.description, str(location.path), *labels, *packets)
    print_table(table)
    if len(errors) > _MAX_PRINTED_ERRORS:
        get_console().print(f"scores.json lists {len(errors) - _MAX_PRINTED_ERRORS} more errors")


def _format_metrics(scores: Scores) -> dict[str, str]:
    metrics = {
        "macro F1": f"{scores.macro_f1:.4f}",
        "encoding sparsity": _format_optional(scores.sparsity, ".1%"),
    }
    for layer_number, spike_rate in enumerate(scores.layer_spike_rates, 1):
        metrics[f"spike rate, layer {layer_number}"] = f"{spike_rate:.1%}"
    metrics["parameters"] = f"{scores.parameter_count:,}"
    metrics["ms per sample"] = f"{(scores.encode_ms or 0) + scores.classify_ms:.1f}"
    return metrics


def _format_event_metrics(scores: EventScores) -> dict[str, str]:
    return {
        "event F1": f"{scores.counts.f1:.4f}",
        "precision": f"{scores.counts.precision:.4f}",
        "recall": f"{scores.counts.recall:.4f}",
        **{outcome.description: str(scores.count_outcomes(outcome)) for outcome in Outcome},
        "minutes": _format_optional(scores.minutes, ".2f"),
        "false events per minute": _format_optional(scores.false_events_per_minute, ".2f"),
        "unmatched events per minute": _format_optional(scores.unmatched_events_per_minute, ".2f"),
        **_format_delay(scores.delay_packets, "packets", ".0f"),
        **_format_delay(scores.delay_seconds, "s", ".3f"),
    }


def _format_delay(delay: Delay | None, unit: str, specification: str) -> dict[str, str]:
    return {
        f"median delay ({unit})": format(delay.median, specification) if delay else "-",
        f"95th percentile ({unit})": format(delay.percentile_95, specification) if delay else "-",
    }


def _format_optional(value: float | None, specification: str) -> str:
    return "-" if value is None else format(value, specification)
