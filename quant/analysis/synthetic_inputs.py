"""Seeded synthetic inputs, for quantizing and measuring when the user gives too few samples."""

import itertools
from collections.abc import Iterator

import numpy as np

from quant.ir.input import InputLayout
from quant.ir.samples import Samples, get_code_dtype
from spikegate.support.arrays import NumpyArray

# The fraction of a vector's elements that are not zero.
_SPARSE_RATES = (0.005, 0.05)
_DENSE_RATES = (0.05, 0.5)
_TONE_COUNT = 3
_NOISE_LEVELS = (0.05, 1.0)  # relative to the strongest tone
_TONE_FREQUENCIES = (0.15, 2.0)  # radians per packet
_FITTING_SEED = 0
_MEASURING_SEED = 1


def generate_synthetic_inputs(
    layout: InputLayout, code_range: tuple[int, int], sample_count: int, seed: int
) -> Samples:
    """Return `sample_count` samples with codes in `code_range`.

    A windowed layout gets rows of a few tones in noise, scaled as preprocessing scales them.
    Other layouts get vectors of noise.
    """
    rng = np.random.default_rng(seed)
    if layout.is_windowed:
        levels = _generate_windows(layout, code_range, sample_count, rng, stationary=False)
    else:
        levels = _generate_vectors(
            layout, code_range, rng.uniform(*_DENSE_RATES, sample_count), rng
        )
    return Samples(f"{sample_count} synthetic inputs", levels)


def generate_fitting_inputs(
    layout: InputLayout, code_range: tuple[int, int], sample_count: int
) -> Samples:
    """Return the samples that rounding is fitted to. Vectors cover the whole range of rates."""
    if layout.is_windowed:
        return generate_synthetic_inputs(layout, code_range, sample_count, _FITTING_SEED)
    rates = np.geomspace(_SPARSE_RATES[0], _DENSE_RATES[1], sample_count)
    levels = _generate_vectors(layout, code_range, rates, np.random.default_rng(_FITTING_SEED))
    return Samples(f"{sample_count} synthetic inputs", levels)


def generate_measuring_inputs(
    layout: InputLayout, code_range: tuple[int, int], sample_count: int
) -> list[Samples]:
    """Return sets of `sample_count` samples, on each of which the accuracy limits must hold.

    Sparse vectors are a separate set, so that dense ones cannot average their error away.
    """
    input_sets = [generate_synthetic_inputs(layout, code_range, sample_count, _MEASURING_SEED)]
    if not layout.is_windowed:
        rates = np.geomspace(*_SPARSE_RATES, sample_count)
        levels = _generate_vectors(
            layout, code_range, rates, np.random.default_rng(_MEASURING_SEED + 1)
        )
        input_sets.append(Samples(f"{sample_count} sparse inputs", levels))
    return input_sets


def iter_stationary_inputs(
    layout: InputLayout, code_range: tuple[int, int], sample_count: int
) -> Iterator[Samples]:
    """Yield sets of `sample_count` samples that each repeat one pattern in every step.

    They drive a selective network, whose output stays silent on unstructured noise.
    """
    for seed in itertools.count(_MEASURING_SEED + 2):
        rng = np.random.default_rng(seed)
        if layout.is_windowed:
            levels = _generate_windows(layout, code_range, sample_count, rng, stationary=True)
        else:
            is_driven = rng.random((sample_count, 1, layout.shape[1])) < rng.random(
                (sample_count, 1, 1)
            )
            rates = is_driven * rng.uniform(_DENSE_RATES[1], 1, (sample_count, 1, 1))
            levels = _generate_vectors(layout, code_range, rates, rng, constant_values=True)
        yield Samples(f"{sample_count} stationary inputs", levels)


def _generate_vectors(
    layout: InputLayout,
    code_range: tuple[int, int],
    rates: NumpyArray,
    rng: np.random.Generator,
    *,
    constant_values: bool = False,
) -> NumpyArray:
    """Return one sample for each entry of `rates`, the probability that an element is not zero."""
    nonzero_codes = [code for code in range(code_range[0], code_range[1] + 1) if code]
    value_shape = layout.shape[1:] if constant_values else layout.shape
    levels: NumpyArray = np.zeros((len(rates), *layout.shape), get_code_dtype(code_range))
    for sample, rate in zip(levels, rates, strict=True):
        sample[...] = (rng.random(layout.shape) < rate) * rng.choice(nonzero_codes, value_shape)
    return levels


def _generate_windows(
    layout: InputLayout,
    code_range: tuple[int, int],
    sample_count: int,
    rng: np.random.Generator,
    *,
    stationary: bool,
) -> NumpyArray:
    """Return tones in noise. With `stationary`, all rows of a sample have one common tone."""
    channel_count, window_count, row_count, packet_count = layout.shape
    rows = range(row_count) if layout.delta else layout.rows
    levels = np.zeros((sample_count, *layout.shape), np.uint8)
    time = np.arange(packet_count, dtype=np.float32)
    quadrature = np.arange(channel_count, dtype=np.float32) * np.float32(np.pi / 2)
    log_bounds = np.log([_TONE_FREQUENCIES, _NOISE_LEVELS]).T
    for sample in levels:
        frequency_scale, noise_level = np.exp(rng.uniform(log_bounds[0], log_bounds[1], 2)).tolist()
        shape = (channel_count, window_count, len(rows), packet_count)
        signal = noise_level * rng.standard_normal(shape, np.float32)
        for tone in range(1, 2 if stationary else _TONE_COUNT + 1):
            frequency, phase = rng.standard_normal((2, window_count, len(rows), 1), np.float32)
            if stationary:
                frequency[...] = rng.choice([-1, 1])
            angle = frequency_scale * frequency * time + np.float32(np.pi) * phase
            signal += np.cos(angle - quadrature.reshape(-1, 1, 1, 1)) / tone
        signal -= signal.min(axis=-1, keepdims=True)
        signal *= code_range[1] / signal.max(axis=-1, keepdims=True).clip(min=1e-9)
        sample[:, :, rows] = np.rint(signal)
    return levels
