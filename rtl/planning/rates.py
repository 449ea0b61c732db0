"""The input spike rates of the dense layers: measured, typical or worst-case."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from quant.analysis import spike_rates
from quant.ir.layers import CODE_RANGE
from quant.ir.network import Network
from quant.packing.beats import get_input_bits, pack_beats
from rtl.plan import reads_spike_counts, split_layers
from rtl.unrolled.stages.stage import InputActivity
from spikegate.support.arrays import NumpyArray

_TYPICAL_RATES = (0.18, 0.05, 0.01)  # of the paper's encoder and hidden layers
_TYPICAL_CODE_BIT_RATE = 0.5
_MAX_MEASURED_SAMPLES = 256  # evenly spaced among those that are given


@dataclass(frozen=True)
class SpikeRates:
    """The density of the dense layers' inputs."""

    bit_rates: Sequence[float]  # per dense layer, the fraction of input bits that are set
    # The fraction of the first dense layer's input beats that are all zero. Clustered spikes raise
    # it above the value for independent bits.
    empty_beat_rate: float | None = None
    # The rates of each sample, because the slowest layer differs between samples.
    samples: Sequence[SpikeRates] = ()
    # If the first dense layer reads spike counts, the mean number of set bits in a count.
    count_set_bits: float | None = None


def list_input_activities(network: Network, rates: SpikeRates) -> list[InputActivity]:
    """Return the density of each dense stage's input in the unrolled core."""
    _, (first_dense, *_) = split_layers(network)
    first_rate, *hidden_rates = rates.bit_rates
    if reads_spike_counts(first_dense):
        set_bits = rates.count_set_bits
        if set_bits is None:  # the leading bit, and half of the others
            mean_count = first_rate * first_dense.pool
            set_bits = min(mean_count, (1 + math.log2(1 + mean_count)) / 2)
        first_rate = set_bits / first_dense.pool.bit_length()
    return [InputActivity(first_rate, rates.empty_beat_rate), *map(InputActivity, hidden_rates)]


def get_worst_rates(network: Network) -> SpikeRates:
    """Return the rates at which every dense layer receives the most events."""
    _, dense = split_layers(network)
    if reads_spike_counts(dense[0]):
        set_bits = (dense[0].pool - 1).bit_count()
        return SpikeRates([1.0] * len(dense), empty_beat_rate=0.0, count_set_bits=set_bits)
    return SpikeRates([1.0] * len(dense))


def get_spike_rates(network: Network, codes: NumpyArray | None) -> SpikeRates:
    """Return the rates measured on the samples `codes`, or typical rates if `codes` is None."""
    if codes is None:
        return _get_typical_rates(network)
    stride = math.ceil(len(codes) / _MAX_MEASURED_SAMPLES)
    samples = [_measure_rates(network, sample[None]) for sample in codes[::stride]]
    bit_rates = np.mean([rates.bit_rates for rates in samples], axis=0).tolist()
    empty_beat_rate = _average_measured(rates.empty_beat_rate for rates in samples)
    count_set_bits = _average_measured(rates.count_set_bits for rates in samples)
    return SpikeRates(bit_rates, empty_beat_rate, samples, count_set_bits)


def _average_measured(values: Iterable[float | None]) -> float | None:
    measured = [value for value in values if value is not None]
    return fmean(measured) if measured else None


def _get_typical_rates(network: Network) -> SpikeRates:
    _, dense = split_layers(network)
    last_index = len(_TYPICAL_RATES) - 1
    bit_rates = [_TYPICAL_RATES[min(index, last_index)] for index in range(len(dense))]
    if dense[0].input_range == CODE_RANGE:
        bit_rates[0] = _TYPICAL_CODE_BIT_RATE
    return SpikeRates(bit_rates)


def _measure_rates(network: Network, codes: NumpyArray) -> SpikeRates:
    convs, dense = split_layers(network)
    set_bits = spike_rates.measure_input_rates(network, codes, count_set_bits=True)[len(convs) :]
    bit_rates = [rate / get_input_bits(layer) for rate, layer in zip(set_bits, dense, strict=True)]
    if reads_spike_counts(dense[0]):
        counts = spike_rates.measure_pooled_counts(network, codes, len(convs))
        count_set_bits = np.bitwise_count(counts).mean()
        return SpikeRates(bit_rates, (counts == 0).mean(), count_set_bits=count_set_bits)
    if convs:
        return SpikeRates(bit_rates)
    return SpikeRates(bit_rates, 1 - pack_beats(network, codes).any(axis=-1).mean())
