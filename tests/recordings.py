"""Generates small recordings and clip lists for tests."""

import numpy as np


def generate_noise(packet_count, bin_count, seed=0):
    """Return a complex64 CIR of random integers, which every file format stores exactly."""
    components = np.random.default_rng(seed).integers(-99, 99, (packet_count, bin_count, 2))
    bin_gains = np.linspace(1, 3, bin_count).round()[:, None]
    return (components * bin_gains).astype(np.float32).view(np.complex64)[..., 0]


def write_clip_list(directory, clip_count=8, packet_count=192, group_count=3):
    """Write a two-class data set to `directory`, and return the path of its clip list.

    Each of `group_count` groups has one recording per class, with `clip_count` clips of
    `packet_count` packets. The class is the sign of the Doppler shift in bin 1 of 4.
    """
    rng = np.random.default_rng(0)
    lines = ["file,label,group,start,stop"]
    for group in range(1, group_count + 1):
        for label, sign in (("closer", 1), ("away", -1)):
            cir = generate_noise(clip_count * packet_count, 4, seed=rng.integers(999)) / 10
            phase_steps = sign * rng.uniform(0.6, 1.2, clip_count).repeat(packet_count)
            cir[:, 1] += 200 * np.exp(1j * np.cumsum(phase_steps))
            file_name = f"{label}{group}.npy"
            np.save(directory / file_name, cir)
            for start in range(0, clip_count * packet_count, packet_count):
                lines.append(f"{file_name},{label},{group},{start},{start + packet_count}")
    path = directory / "clips.csv"
    path.write_text("\n".join(lines) + "\n")
    return path
