"""A sweep's results, in the form of the paper's Tables I and II and its Figure 3."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from model.metrics import plots
from model.metrics.scores import Scores
from model.networks.architecture import ARCHITECTURE_SCHEMA, Architecture
from model.training.outputs import read_file_head
from spikegate.support.files import FileKind, write_atomically

OUTPUT_FILES = {
    "tables.md": FileKind(
        "a sweep's tables", lambda path: read_file_head(path).startswith(b"## Table I")
    ),
    "steps.png": plots.FIGURE_FILE,
    "tau.png": plots.FIGURE_FILE,
}
_DISPLAY_NAMES = {
    "scae": "SCAE-SNN",
    "cae": "CAE-SNN",
    "delta": "Delta thresholding + SNN",
    "direct-lin": "Direct-SNN-Lin",
    "direct-conv": "Direct-SNN-Conv",
    "cnn": "Baseline CNN",
    "doppler-cnn": "Doppler CNN (not in the paper)",
}


@dataclass(frozen=True)
class _Tradeoff:
    """A figure of macro F1 and a second metric against one architecture parameter."""

    model_kind: str
    parameter: str  # an attribute of `Architecture`
    metric: str  # an attribute of `Scores`
    metric_label: str


_TRADEOFFS = (
    _Tradeoff("scae", "steps", "classify_ms", "classification time, ms"),
    _Tradeoff("cae", "tau", "sparsity", "sparsity"),
)


def write_tables(results: Iterable[tuple[Architecture, Scores]], output_directory: Path) -> str:
    """Write `tables.md` and return its text. Also plot `steps` and `tau` if they vary."""
    scores_by_architecture: dict[Architecture, list[Scores]] = defaultdict(list)
    for architecture, scores in results:
        scores_by_architecture[architecture].append(scores)
    model_rows = [("Model", "Seeds", "Macro F1, %", "Parameters", "Inference, ms", "Spike rate, %")]
    sparsity_rows = [("Encoding", "Sparsity, %")]
    for architecture, seed_scores in scores_by_architecture.items():
        name = _format_model_name(architecture, list(scores_by_architecture))
        model_rows.append(
            (
                name,
                str(len(seed_scores)),
                _format_percentage([scores.macro_f1 for scores in seed_scores]),
                f"{seed_scores[0].parameter_count:,}",
                _format_inference_time(seed_scores),
                _format_percentage([scores.mean_spike_rate for scores in seed_scores]),
            )
        )
        if seed_scores[0].sparsity is not None:
            sparsity = _format_percentage([scores.sparsity for scores in seed_scores])
            sparsity_rows.append((name, sparsity))
    text = (
        f"## Table I\n\n{_format_markdown_table(model_rows)}\n"
        f"## Table II\n\n{_format_markdown_table(sparsity_rows)}"
    )
    with write_atomically(output_directory / "tables.md") as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
    for tradeoff in _TRADEOFFS:
        _write_tradeoff_figure(tradeoff, scores_by_architecture, output_directory)
    return text


def _format_model_name(architecture: Architecture, architectures: Sequence[Architecture]) -> str:
    """Return the paper's name, with the parameters that vary among models of the same kind."""
    same_kind = [other for other in architectures if other.kind == architecture.kind]
    qualifiers = [
        f"{parameter} {ARCHITECTURE_SCHEMA.encode(architecture)[parameter]}"
        for parameter in ("hidden", "steps", "tau")
        if len({ARCHITECTURE_SCHEMA.encode(other)[parameter] for other in same_kind}) > 1
    ]
    return ", ".join([_DISPLAY_NAMES[architecture.kind], *qualifiers])


def _format_inference_time(seed_scores: Sequence[Scores]) -> str:
    """Return the mean time as "encoder + classifier", or the classifier's alone."""
    times_by_stage: list[list[float | None]] = [
        [scores.encode_ms for scores in seed_scores],
        [scores.classify_ms for scores in seed_scores],
    ]
    return " + ".join(
        f"{np.mean(np.array(times)):.1f}" for times in times_by_stage if None not in times
    )


def _format_percentage(fractions: list[float | None]) -> str:
    """Return the mean of `fractions`, with their standard deviation if there are several."""
    if None in fractions:
        return "-"
    percentages = 100 * np.array(fractions)
    if len(percentages) == 1:
        return f"{percentages.mean():.1f}"
    return f"{percentages.mean():.1f} ± {percentages.std(ddof=1):.1f}"


def _format_markdown_table(rows: Sequence[Sequence[str]]) -> str:
    header, *body = (f"| {' | '.join(row)} |\n" for row in rows)
    separator = "|---" * len(rows[0]) + "|\n"
    return "".join([header, separator, *body])


def _write_tradeoff_figure(
    tradeoff: _Tradeoff,
    scores_by_architecture: Mapping[Architecture, list[Scores]],
    output_directory: Path,
) -> None:
    scores_by_value = {
        ARCHITECTURE_SCHEMA.encode(architecture)[tradeoff.parameter]: seed_scores
        for architecture, seed_scores in scores_by_architecture.items()
        if architecture.kind == tradeoff.model_kind
    }
    if len(scores_by_value) < 2:
        return
    values = sorted(scores_by_value)
    metrics = {"macro F1": "macro_f1", tradeoff.metric_label: tradeoff.metric}
    curves = {
        label: np.array(
            [[getattr(scores, metric) for scores in scores_by_value[value]] for value in values]
        )
        for label, metric in metrics.items()
    }
    path = output_directory / f"{tradeoff.parameter}.png"
    plots.plot_tradeoff(tradeoff.parameter, values, curves, path)
