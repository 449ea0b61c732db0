"""Plans, and the networks that the cores support.

A plan sets the parallelism of each layer. It changes latency and area, and never a result.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from boards.catalog import Board
from boards.protocol import InputSource
from quant.ir.layers import BINARY_RANGE, CODE_RANGE, SIGNED_RANGE, Conv, Dense, Layer, Readout
from quant.ir.network import Network
from quant.packing.weight_image import Folding
from rtl.families import get_family
from spikegate.support.bits import list_divisors
from spikegate.support.errors import UserError

# A folded core is slower than the link and needs the RAM, so it gets a smaller receive buffer.
_FOLDED_LINK_BYTES = 4095


@dataclass(frozen=True)
class DenseParallelism:
    """Parallelism of a dense layer.

    `accumulator_count` must divide the neuron count, and `update_count` (membrane updates per
    cycle) must divide `accumulator_count`.
    """

    accumulator_count: int
    update_count: int = 1

    @property
    def beat_count(self) -> int:
        """The cycles needed to pass the sums of all accumulators to the membrane update."""
        return self.accumulator_count // self.update_count


@dataclass(frozen=True)
class UnrolledPlan:
    """A core with one pipeline stage per layer and built-in weights."""

    parallelism: tuple[DenseParallelism, ...]  # one entry per dense layer
    row_count: int = 1  # rows that the encoder processes in parallel
    source: InputSource = InputSource.SAMPLES  # any other source adds the front end
    adders_per_stage: int = 1  # between two registers of a convolution

    def __post_init__(self) -> None:
        assert self.source is InputSource.SAMPLES or self.row_count == 1


@dataclass(frozen=True)
class FoldedPlan:
    """A core whose layers share their arithmetic, and whose weights the host loads."""

    folding: Folding
    row_count: ClassVar[int] = 1
    source: ClassVar[InputSource] = InputSource.SAMPLES


Plan = UnrolledPlan | FoldedPlan


def get_folding(plan: Plan) -> Folding | None:
    """Return the layout of the weights that the host loads, or None if they are built in."""
    return plan.folding if isinstance(plan, FoldedPlan) else None


def get_sample_hop(network: Network, source: InputSource) -> int | None:
    """Return the windows between two samples' starts if the core receives each window only once.

    That is so for an event detector behind the front end. Any other core receives whole samples,
    and the result is None.
    """
    if source is InputSource.SAMPLES or network.about.event_rule is None:
        return None
    convs, _ = _partition_layers(network)
    for conv in convs:
        if conv.state_set_count % network.layout.shape[1]:
            raise UserError(
                f"{conv.name}: overlapping samples need a whole number of rows per window; got "
                f"state_set_count={conv.state_set_count} for {network.layout.shape[1]} windows"
            )
    return network.about.require_preprocessing().sample_hop


def reads_spike_counts(layer: Dense) -> bool:
    """Return whether each column of `layer` pools several positions of one of several channels."""
    return layer.channel_count > 1 and layer.pool > 1


def split_layers(network: Network, *, folded: bool = False) -> tuple[list[Conv], list[Dense]]:
    """Return the convolutions and the dense layers of `network`.

    Raises `UserError` for a layer that no core supports and, with `folded`, for a network that
    the folded core does not support. The cores call this too, because a caller's own plan
    bypasses the planner.
    """
    for previous, layer in pairwise((None, *network.layers)):
        assert layer
        if feature := _find_unsupported_feature(layer, previous):
            raise UserError(f"{layer.name}: {feature} is not supported in gateware")
    if folded and (feature := find_folding_error(network)):
        raise UserError(f"the small preset cannot run {feature}")
    return _partition_layers(network)


def find_folding_error(network: Network) -> str | None:
    """Return the first feature of `network` that the folded core lacks, or None."""
    convs, dense = _partition_layers(network)
    step_counts = {layer.step_count for layer in dense}
    features = {
        "an encoder of several steps": any(conv.step_count > 1 for conv in convs),
        "a dense layer whose input is not spikes": dense[0].input_range != BINARY_RANGE,
        "synaptic currents": any(layer.synaptic_leak is not None for layer in dense),
        "recurrent layers": any(layer.recurrent is not None for layer in dense),
        "a membrane readout": network.readout is Readout.MEMBRANE,
        "dense layers with different numbers of steps": len(step_counts) > 1,
    }
    return next((feature for feature, is_present in features.items() if is_present), None)


def list_row_counts(network: Network) -> list[int]:
    """Return the valid values of `UnrolledPlan.row_count`, in ascending order.

    Each parallel row needs a separate bank of the first dense layer's weights.
    """
    convs, (first_dense, *_) = split_layers(network)
    if not convs or convs[0].step_count > 1 or len({conv.length for conv in convs}) > 1:
        return [1]
    last_conv = convs[-1]
    if first_dense.interleave != last_conv.neuron_count or last_conv.length % first_dense.pool:
        return [1]
    rows_per_vector, remainder = divmod(first_dense.input_count, last_conv.length)
    return [1] if remainder else list_divisors(rows_per_vector)


def get_candidate_frequencies(plan: Plan, board: Board) -> list[float]:
    """Return the candidate clock frequencies for `plan` on `board` in MHz, highest first."""
    family = get_family(board)
    return [
        mhz
        for mhz in family.frequencies_mhz
        if not isinstance(plan, FoldedPlan) or mhz <= family.max_folded_mhz
    ]


def get_link_capacity(plan: Plan, board: Board) -> int:
    """Return the capacity of the link's receive buffer in bytes."""
    if isinstance(plan, FoldedPlan):
        return _FOLDED_LINK_BYTES
    return get_family(board).link_buffer_bytes


def _partition_layers(network: Network) -> tuple[list[Conv], list[Dense]]:
    convs = [layer for layer in network.layers if isinstance(layer, Conv)]
    dense = [layer for layer in network.layers if isinstance(layer, Dense)]
    return convs, dense


def _find_unsupported_feature(layer: Layer, previous: Layer | None) -> str | None:
    match layer:
        case Conv():
            return _find_unsupported_conv_feature(layer, previous)
        case Dense():
            return _find_unsupported_dense_feature(layer, previous)


def _find_unsupported_conv_feature(layer: Conv, previous: Layer | None) -> str | None:
    if isinstance(previous, Dense):
        return "a convolution after a dense layer"
    if previous and previous.step_count != layer.step_count:
        return "a convolution whose step count differs from the previous layer's"
    return "signed input" if layer.input_range[0] < 0 else None


def _find_unsupported_dense_feature(layer: Dense, previous: Layer | None) -> str | None:
    input_ranges = (BINARY_RANGE,) if previous else (BINARY_RANGE, SIGNED_RANGE, CODE_RANGE)
    if layer.input_range not in input_ranges:
        return f"input from {layer.input_range[0]} to {layer.input_range[1]}"
    if layer.recurrent is not None and layer.state_set_count > 1:
        return "a recurrent layer with several sets of membranes"
    conv_channel_count = previous.neuron_count if isinstance(previous, Conv) else 1
    for name, count in (("interleave", layer.interleave), ("channel_count", layer.channel_count)):
        if count not in (1, conv_channel_count):
            return f"{name}={count}, except after a convolution of that many channels,"
    return None
