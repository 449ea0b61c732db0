"""The figures of evaluations and sweeps."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from model.metrics.figures import FIGURE_FILE as FIGURE_FILE
from model.metrics.figures import disable_math_text, save_figure
from model.metrics.scores import Scores
from spikegate.support.arrays import NumpyArray


@disable_math_text
def plot_confusion(scores_by_name: Mapping[str, Scores], labels: Sequence[str], path: Path) -> None:
    """Write one confusion matrix per entry of `scores_by_name` to `path`."""
    figure = Figure(figsize=(6 * len(scores_by_name), 4.5), layout="constrained")
    panels = figure.subplots(1, len(scores_by_name), squeeze=False)[0]
    for axes, (name, scores) in zip(panels, scores_by_name.items(), strict=True):
        column_names, matrix = scores.tabulate_confusion(labels)
        axes.imshow(matrix, "Blues")
        for (row, column), count in np.ndenumerate(matrix):
            color = "white" if count > matrix.max() / 2 else "black"
            axes.text(column, row, str(count), color=color, ha="center", va="center")
        axes.set_xticks(range(len(column_names)), column_names, rotation=30, ha="right")
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel="Predicted label", ylabel="True label")
        qualifier = " (not a test score)" if scores.is_held_out is False else ""
        axes.set_title(f"{name}: macro F1 {scores.macro_f1:.3f}{qualifier}")
    save_figure(figure, path)


@disable_math_text
def plot_raster(
    sample: NumpyArray, spikes_by_layer: Mapping[str, NumpyArray], title: str, path: Path
) -> None:
    """Plot the highest-scoring row of `sample` above `spikes_by_layer`, each (time, ...)."""
    panels = {
        "input, real": sample[0, :, 0],
        "input, imaginary": sample[1, :, 0],
        **spikes_by_layer,
    }
    figure = Figure(figsize=(9, 1.4 * len(panels) + 0.6), layout="constrained")
    figure.suptitle(title)
    for axes, (name, values) in zip(
        figure.subplots(len(panels), sharex=True), panels.items(), strict=True
    ):
        # An image instead of markers, since a layer has far more neurons than the panel has pixels.
        image = values.reshape(len(values), -1).T
        extent = (0, sample.shape[1], -0.5, len(image) - 0.5)
        axes.imshow(image.astype(float), "Greys", aspect="auto", origin="lower", extent=extent)
        axes.set_ylabel(name)
    axes.set_xlabel("window")
    save_figure(figure, path)


@disable_math_text
def plot_tradeoff(
    x_label: str, x_values: Sequence[float], curves: Mapping[str, NumpyArray], path: Path
) -> None:
    """Plot the mean and standard deviation of two `curves`, each (x values, seeds)."""
    figure = Figure(figsize=(6, 4), layout="constrained")
    left_axes = figure.subplots(1, 1)
    left_axes.set_xlabel(x_label)
    for axes, color, (label, values) in zip(
        (left_axes, left_axes.twinx()), ("C0", "C1"), curves.items(), strict=True
    ):
        mean = values.mean(axis=1)
        deviation = values.std(axis=1)
        axes.plot(x_values, mean, "o-", color=color)
        axes.fill_between(x_values, mean - deviation, mean + deviation, color=color, alpha=0.2)
        axes.set_ylabel(label, color=color)
    save_figure(figure, path)
