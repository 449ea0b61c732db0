"""Generates continuous recordings of repeated synthetic gestures, and their clip lists."""

import numpy as np

PACKET_RATE = 1000.0  # Hz
DURATION = 256  # packets of one movement
CLIP_LENGTH = 416  # packets: 12 windows of the default preprocessing
PERIOD = 1280  # packets between the centres of consecutive movements, before jitter
NOISE_STD = 10

# The Doppler shift in radians per packet, as a function of the time from 0 to 1.
DOPPLER_PATTERNS = {
    "push": lambda time: np.full_like(time, 0.8),
    "pull": lambda time: np.full_like(time, -0.8),
    "wiggle": lambda time: 1.5 * np.sin(8 * np.pi * time),
    "double_tap": lambda time: np.where(np.abs(time - 0.5) > 0.2, 2.0, 0.0),  # two strokes
}


def generate_background(packet_count, bin_count=4, seed=0):
    """Return a complex64 CIR of static clutter and white noise, with integer components."""
    rng = np.random.default_rng(seed)
    components = rng.normal(0, NOISE_STD, (packet_count, bin_count, 2))
    components += rng.uniform(-300, 300, (bin_count, 2))
    return components.round().astype(np.float32).view(np.complex64)[..., 0]


def add_gesture(cir, label, centre, duration=DURATION, amplitude=200):
    """Add the echo of one movement to bin 1 of `cir`. The ends of `cir` may cut it off."""
    time = (np.arange(duration) + 0.5) / duration
    envelope = np.minimum(1, 10 * np.minimum(time, 1 - time))
    echo = amplitude * envelope * np.exp(1j * np.cumsum(DOPPLER_PATTERNS[label](time)))
    indices = np.arange(duration) + centre - duration // 2
    is_inside = (indices >= 0) & (indices < len(cir))
    cir[indices[is_inside], 1] += echo.round()[is_inside]


def generate_gestures(label, repetition_count=8, seed=0, bin_count=4):
    """Return a CIR of `repetition_count * PERIOD` packets, and the centre of each movement.

    The movements vary in time, duration and amplitude.
    """
    rng = np.random.default_rng(seed)
    cir = generate_background(repetition_count * PERIOD, bin_count, seed)
    jitters = rng.integers(-64, 65, repetition_count)
    centres = (PERIOD // 2 + PERIOD * np.arange(repetition_count) + jitters).tolist()
    for centre in centres:
        duration = round(DURATION * rng.uniform(0.9, 1.1))
        add_gesture(cir, label, centre, duration, rng.uniform(150, 250))
    return cir, centres


def save_recording(path, cir):
    """Write `cir` and `PACKET_RATE` to the .npz file `path`, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, cir=cir, packet_rate=PACKET_RATE)
    return path


def write_gesture_clips(
    directory, labels=("pull", "push"), group_count=3, repetition_count=8, has_background=True
):
    """Write `<label>_<group>.npz` for each label and group, and return their clip list's path.

    With `has_background`, each group also has `background_<group>.npz`, labelled "no activity".
    """
    lines = ["file,label,group,start,stop"]
    for group in range(1, group_count + 1):
        for label_index, label in enumerate(labels):
            cir, centres = generate_gestures(label, repetition_count, 100 * group + label_index)
            name = save_recording(directory / f"{label}_{group}.npz", cir).name
            for start in (centre - CLIP_LENGTH // 2 for centre in centres):
                lines.append(f"{name},{label},{group},{start},{start + CLIP_LENGTH}")
        if has_background:
            cir = generate_background(repetition_count * CLIP_LENGTH, seed=group)
            name = save_recording(directory / f"background_{group}.npz", cir).name
            lines.append(f"{name},no activity,{group},0,{len(cir)}")
    path = directory / "clips.csv"
    path.write_text("\n".join(lines) + "\n")
    return path
