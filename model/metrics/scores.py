"""Evaluation metrics of a float model or an integer network on labelled samples."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from sklearn.metrics import confusion_matrix

from model.kernels import fast_forward
from model.networks.model import Model, count_parameters
from model.training.config import TrainingConfig
from model.training.dataset import DatasetSplit
from model.training.loop import compute_macro_f1, get_device, select_float_classes
from model.training.outputs import read_file_head
from quant import golden
from quant.ir.interpreter import iter_batch_slices
from quant.ir.layers import Conv
from quant.ir.network import Network
from sensing.labels import NO_ACTIVITY
from sensing.settings import MAX_CODE
from spikegate.support.arrays import NumpyArray
from spikegate.support.files import FileKind
from spikegate.support.schema import Field, Schema

_TIMING_REPEAT_COUNT = 5


@dataclass(frozen=True)
class Scores:
    macro_f1: float
    # Rows are the true classes and sum to their sample counts. Columns are the activity classes,
    # then `undecided_counts` and `no_activity_counts` if there is a background class or any sample
    # has no class.
    confusion_matrix: list[list[int]]
    undecided_counts: list[int]  # per true class, the samples without an output spike
    no_activity_counts: list[int]  # per true class, the samples that are idle or background
    sparsity: float | None  # the fraction of zeros in the encoding
    layer_spike_rates: list[float]  # per classifier layer
    mean_spike_rate: float | None  # over all neurons of the classifier
    parameter_count: int
    encode_ms: float | None  # None unless the encoder is timed separately
    classify_ms: float
    is_held_out: bool | None = None  # whether training used none of the samples; None if unknown

    def tabulate_confusion(self, labels: Sequence[str]) -> tuple[list[str], NumpyArray]:
        """Return the column names and the confusion matrix, including samples without a class."""
        activity_labels = list(compress(labels, _get_activity_mask(labels)))
        class_columns = np.array(self.confusion_matrix)[:, : len(activity_labels)]
        matrix = np.column_stack([class_columns, self.undecided_counts, self.no_activity_counts])
        return [*activity_labels, "undecided", NO_ACTIVITY], matrix


SCORES_SCHEMA = Schema(
    Scores,
    Field("macro_f1", float),
    Field("confusion", list[list[int]], "confusion_matrix"),
    Field("undecided", list[int], "undecided_counts"),
    Field("no_activity", list[int], "no_activity_counts"),
    Field("sparsity", float, nullable=True),
    Field("spike_rates", list[float], "layer_spike_rates"),
    Field("spike_rate", float, "mean_spike_rate", nullable=True),
    Field("parameters", int, "parameter_count"),
    Field("encode_ms", float, nullable=True),
    Field("classify_ms", float),
    Field("held_out", bool, "is_held_out", nullable=True),
)
_SCORES_PREFIX = re.compile(rb'\s*(\{\s*"float":\s*)?\{\s*"macro_f1":[^,]+,\s*"confusion":')
SCORES_FILE = FileKind(
    "a spikegate scores file", lambda path: bool(_SCORES_PREFIX.match(read_file_head(path)))
)


class _BatchOutput(NamedTuple):
    class_scores: NumpyArray
    encoding: NumpyArray | None
    spikes: list[NumpyArray]  # per classifier layer


@torch.no_grad()
def score_float_model(model: Model, split: DatasetSplit) -> Scores:
    """Score `model` on `split`.

    Sparsity is over all rows. Times are those of plain snnTorch per sample, without the decoder.
    """
    device = get_device()
    model.to(device).eval()

    def iter_outputs() -> Iterator[_BatchOutput]:
        for codes, _ in split.iter_batches(np.arange(len(split)), TrainingConfig.batch_size):
            output = fast_forward.run_model(
                model, codes.to(device) / MAX_CODE, encode_all_rows=True
            )
            yield _BatchOutput(
                output.scores.cpu().numpy(),
                None if output.encoding is None else output.encoding.cpu().numpy(),
                [spikes.cpu().numpy() for spikes in output.spikes],
            )

    x = torch.tensor(split.samples.codes[:1], device=device) / MAX_CODE
    encoding = model.encode(x)
    encode_ms = None if encoding is None else _measure_milliseconds(lambda: model.encode(x))
    classify_ms = _measure_milliseconds(lambda: model.classify(x if encoding is None else encoding))
    is_spiking = model.architecture.is_spiking
    select_classes = partial(select_float_classes, is_spiking=is_spiking, idle_mask=split.idle_mask)
    return _compute_scores(
        split, iter_outputs(), select_classes, count_parameters(model), encode_ms, classify_ms
    )


def score_integer_network(network: Network, split: DatasetSplit) -> Scores:
    """Score `network` on `split`.

    Sparsity is over the rows that the network reads. The time is the golden model's per sample.
    """
    encoder_layer_count = sum(isinstance(layer, Conv) for layer in network.layers)
    recorded_layers = range(encoder_layer_count - 1, len(network.layers))
    codes = split.samples.codes

    def iter_outputs() -> Iterator[_BatchOutput]:
        for batch in iter_batch_slices(len(codes), network.layers):
            trace = golden.run(network, codes[batch], spikes=recorded_layers)
            spikes = [layer_spikes for layer_spikes in trace.spikes if layer_spikes is not None]
            encoding = None
            if encoder_layer_count:
                encoding = spikes.pop(0)
            elif network.layout.delta:
                encoding = network.layout.flatten_samples(codes[batch])
            yield _BatchOutput(trace.counts, encoding, spikes)

    def select_classes(class_scores: NumpyArray) -> NumpyArray:
        return golden.select_classes(network.readout, class_scores, split.idle_mask)

    parameter_count = sum(layer.weights.size + layer.neuron_count for layer in network.layers)
    classify_ms = _measure_milliseconds(lambda: golden.run(network, codes[:1]))
    return _compute_scores(
        split, iter_outputs(), select_classes, parameter_count, None, classify_ms
    )


def _compute_scores(
    split: DatasetSplit,
    outputs: Iterator[_BatchOutput],
    select_classes: Callable[[NumpyArray], NumpyArray],
    parameter_count: int,
    encode_ms: float | None,
    classify_ms: float,
) -> Scores:
    batch_scores = []
    batch_counts = []  # (spike count, size) of the encoding and of each layer
    for output in outputs:
        batch_scores.append(output.class_scores)
        arrays = [np.empty(0) if output.encoding is None else output.encoding, *output.spikes]
        batch_counts.append([(np.count_nonzero(array), array.size) for array in arrays])
    total_counts = np.array(batch_counts).sum(axis=0).tolist()
    (encoding_spike_count, encoding_size), *layer_counts = total_counts

    predicted_classes = select_classes(np.concatenate(batch_scores))
    class_count = len(split.labels)
    matrix = confusion_matrix(
        split.classes, predicted_classes, labels=[*range(class_count), golden.NO_CLASS]
    )[:class_count]
    no_class_counts = matrix[:, class_count]
    idle_classes = split.classes[:0] if split.idle_mask is None else split.classes[split.idle_mask]
    idle_counts = np.bincount(idle_classes, minlength=class_count)
    undecided_counts = no_class_counts - idle_counts
    is_activity = _get_activity_mask(split.labels)
    class_columns = matrix[:, :class_count]
    no_activity_counts = idle_counts + class_columns[:, ~is_activity].sum(axis=1)
    confusion = class_columns[:, is_activity]
    if no_class_counts.any() or not is_activity.all():
        confusion = np.column_stack([confusion, undecided_counts, no_activity_counts])
    return Scores(
        macro_f1=compute_macro_f1(split.classes, predicted_classes, split.labels),
        confusion_matrix=confusion.tolist(),
        undecided_counts=undecided_counts.tolist(),
        no_activity_counts=no_activity_counts.tolist(),
        sparsity=1 - encoding_spike_count / encoding_size if encoding_size else None,
        layer_spike_rates=[spike_count / size for spike_count, size in layer_counts],
        mean_spike_rate=float(np.divide(*np.sum(layer_counts, axis=0))) if layer_counts else None,
        parameter_count=parameter_count,
        encode_ms=encode_ms,
        classify_ms=classify_ms,
    )


def _get_activity_mask(labels: Sequence[str]) -> NumpyArray:
    return np.array([label != NO_ACTIVITY for label in labels])


def _measure_milliseconds(function: Callable[[], object]) -> float:
    """Return the minimum duration of `function` over `_TIMING_REPEAT_COUNT` calls."""
    durations = []
    for _ in range(_TIMING_REPEAT_COUNT):
        start_time = time.perf_counter()
        function()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        durations.append(time.perf_counter() - start_time)
    return min(durations) * 1e3
