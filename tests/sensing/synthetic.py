"""Synthetic recordings and small preprocessing settings that several test modules share."""

import numpy as np

from sensing.fixed_point import FrontEndConfig
from sensing.settings import PreprocessingConfig

SMALL_SETTINGS = PreprocessingConfig(packets=16, window_hop=8, rows=2, windows=4, sample_hop=2)
FRONT_END_SETTINGS = PreprocessingConfig(
    packets=16, window_hop=8, rows=3, windows=40, sample_hop=40, bins=6
)


def generate_recording(seed, noise_std, tone_amplitude=0.0, sample_count=1):
    """Return an integer CIR for `FRONT_END_SETTINGS`: clutter, white noise and a tone in bin 2."""
    rng = np.random.default_rng(seed)
    packet_count = FrontEndConfig.from_preprocessing(FRONT_END_SETTINGS).count_packets(sample_count)
    noise = rng.standard_normal((packet_count, 6, 2)).view(complex)[..., 0]
    cir = noise_std * noise + 900 - 400j
    cir[:, 2] += tone_amplitude * np.exp(0.7j * np.arange(packet_count))
    return cir.round()


def write_npz(path, cir, **metadata):
    np.savez(path, cir=cir, **metadata)
    return path
