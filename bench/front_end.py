"""Accuracy and activity detection of the integer front end, against float preprocessing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.quantization import UNSEEN_SEED, UNSEEN_SUBJECT_COUNT
from bench.timing import print_table
from model.training.loop import compute_macro_f1
from quant import golden
from quant.ir.front_end import get_front_end_config
from quant.ir.network import Network
from sensing import activity, fixed_point, preprocessing
from sensing.clips import find_clips
from sensing.segments import iter_segments
from sensing.settings import PreprocessingConfig
from sensing.simulator import channel
from spikegate.support.arrays import NumpyArray

_A121_NOISE_DEVIATION = 65  # ADC counts, in the real and in the imaginary part
_NOISE_SAMPLE_COUNT = 200
_CLAMPING_GAIN = 2  # on echoes and clutter, so that over 5% of the values are clamped
_PIPELINES = ("float", "integer")


@dataclass(frozen=True)
class _Classification:
    """The results for the first sample of each recording."""

    classes: NumpyArray  # (recordings, pipelines), without the activity detector
    idle_mask: NumpyArray  # (recordings, pipelines)
    clamped_fraction: float


def benchmark_front_end(network: Network, clips_path: Path | None, groups: Sequence[str]) -> None:
    """Score the first sample of each clip in `clips_path`, or of unseen simulated recordings."""
    config = network.about.require_preprocessing()
    recordings: Iterable[NumpyArray]
    noise_recordings: Iterable[NumpyArray]
    if clips_path:
        clips = [clip for clip in find_clips(clips_path) if not groups or clip.group in groups]
        labels = [clip.label for clip in clips]
        recordings = (segment.packets[:] for segment in iter_segments(clips, config))
        shape = (_NOISE_SAMPLE_COUNT, config.packets_per_sample, config.used_bin_count, 2)
        noise_components = np.random.default_rng(0).normal(0, _A121_NOISE_DEVIATION, shape)
        noise_recordings = noise_components @ [1, 1j]
    else:
        specs = channel.list_recording_specs(
            UNSEEN_SUBJECT_COUNT, 1, config.packets_per_sample, UNSEEN_SEED
        )
        labels = [spec.activity for spec in specs]
        recordings = (spec.simulate_cir() for spec in specs)
        noise_recordings = (spec.simulate_cir(is_empty=True) for spec in specs)
    true_classes = np.array([network.about.labels.index(label) for label in labels])
    noise_results = _classify_recordings(network, noise_recordings)
    _print_comparison(_classify_recordings(network, recordings), true_classes, noise_results)
    if not clips_path:
        amplified = (_CLAMPING_GAIN * spec.simulate_cir() for spec in specs)
        _print_comparison(_classify_recordings(network, amplified), true_classes, noise_results)


def _print_comparison(
    results: _Classification, true_classes: NumpyArray, noise_results: _Classification
) -> None:
    rows = [
        (
            name,
            f"{compute_macro_f1(true_classes, results.classes[:, index]):.4f}",
            f"{results.idle_mask[:, index].sum()} of {len(results.idle_mask)}",
            f"{noise_results.idle_mask[:, index].sum()} of {len(noise_results.idle_mask)}",
        )
        for index, name in enumerate(_PIPELINES)
    ]
    title = f"Preprocessing; {results.clamped_fraction:.1%} of the values are clamped"
    headers = ("", "macro F1, no activity detector", "activities rejected", "noise rejected")
    print_table(title, headers, rows)


def _classify_recordings(network: Network, recordings: Iterable[NumpyArray]) -> _Classification:
    config = network.about.require_preprocessing()
    front_end_config = get_front_end_config(network)
    classes = []
    idle_flags = []
    clamped_fractions = []
    for cir in recordings:
        float_samples, _, activity_levels = preprocessing.compute_samples(cir, config)
        float_idle_mask = activity.detect_idle(np.array(activity_levels), config)
        integer_samples, integer_idle_mask = fixed_point.run_front_end(
            fixed_point.digitize_recording(cir, config), front_end_config
        )
        counts = golden.run(network, np.stack([float_samples[0], integer_samples[0]])).counts
        classes.append(golden.select_classes(network.readout, counts))
        idle_flags.append((float_idle_mask[0], integer_idle_mask[0]))
        clamped_fractions.append(_compute_clamped_fraction(cir, config))
    return _Classification(
        np.array(classes), np.array(idle_flags), float(np.mean(clamped_fractions))
    )


def _compute_clamped_fraction(cir: NumpyArray, config: PreprocessingConfig) -> float:
    """Return the fraction of the selected rows' values whose magnitude exceeds `config.clamp`."""
    if config.clamp is None:
        return 0.0
    bins = preprocessing.compute_windows(cir, replace(config, clamp=None)).bins + config.first_bin
    packet_indices = np.arange(len(bins))[:, None] * config.window_hop + np.arange(config.packets)
    rows = (cir - cir.mean(axis=0))[packet_indices[:, None], bins[..., None]]
    return float((np.abs([rows.real, rows.imag]) > config.clamp).mean())
