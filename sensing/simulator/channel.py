"""The 60 GHz channel impulse response (CIR) of a room with one moving person, as in DISC."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from sensing.settings import DISC, DISC_LABELS, DISC_PACKET_RATE, DISC_RANGE_STEP
from sensing.simulator import body
from spikegate.support.arrays import NumpyArray
from spikegate.support.blas import limit_blas_threads
from spikegate.support.files import write_atomically

BIN_COUNT = DISC.stop_bin or 0
_WAVELENGTH = 299_792_458 / 60.48e9  # metres
_BLOCK_PACKETS = 8  # packets over which a path's pulse position and gain are constant
_PULSE_OVERSAMPLING = 16  # pulse positions per range bin
_CLUTTER_PATH_COUNT = 25
# The chest echo over the noise in one component, fitted so that samples have DISC's autocovariance.
_SNR_RANGE_DB = (19, 43)


@dataclass(frozen=True)
class Scene:
    """The room and the radio, in metres and radians. They are independent of the activity."""

    distance: float  # from the radio to the midpoint of the subject's trajectory
    heading: float  # 0 is directly away from the radio
    radio_height: float
    wall_positions: NumpyArray  # lateral coordinates of the two reflecting walls
    reflection_coefficients: NumpyArray  # of each wall, and of the floor
    echo_amplitude: float  # of the chest
    noise_std: float  # of each component
    roll_off: float  # of the pulse

    @classmethod
    def from_rng(cls, rng: np.random.Generator) -> Self:
        echo_amplitude = float(np.exp(rng.uniform(np.log(25), np.log(160))))
        return cls(
            distance=rng.uniform(3.2, 6.0),
            heading=rng.choice([0, np.pi]) + rng.uniform(-0.6, 0.6),
            radio_height=rng.uniform(0.8, 1.5),
            wall_positions=rng.uniform(1.0, 3.5, 2) * [1, -1],
            reflection_coefficients=rng.uniform(0, 0.55, 3),
            echo_amplitude=echo_amplitude,
            noise_std=echo_amplitude * 10 ** (-rng.uniform(*_SNR_RANGE_DB) / 20),
            roll_off=rng.uniform(0.1, 0.9),
        )


@limit_blas_threads()
def simulate_recording(
    subject: body.Subject,
    activity: str,
    packet_count: int,
    seed: list[int],
    *,
    is_empty: bool = False,
) -> NumpyArray:
    """Return a CIR of shape (packet_count, BIN_COUNT). `is_empty` omits the subject's echoes.

    The scene, the clutter and the noise depend on `seed`, and not on `activity` or `is_empty`.
    """
    scene_rng, motion_rng, noise_rng = np.random.default_rng(seed).spawn(3)
    scene = Scene.from_rng(scene_rng)
    block_count = -(-packet_count // _BLOCK_PACKETS)
    times = np.arange(block_count + 1) * _BLOCK_PACKETS / DISC_PACKET_RATE
    positions = body.compute_scatterer_positions(subject, activity, times, motion_rng)
    ranges = _compute_path_ranges(positions, scene)

    # Each path's gain fluctuates with the aspect angle of its scatterer.
    path_count = ranges.shape[1]
    fading_rates = scene_rng.uniform(0.3, 2.5, path_count)
    fading_phases, carrier_phases = scene_rng.uniform(0, 2 * np.pi, (2, path_count))
    amplitude = 0.0 if is_empty else scene.echo_amplitude
    gains = np.outer([1, *scene.reflection_coefficients], subject.reflectivity).ravel() * amplitude
    gains = gains * np.exp(
        0.4 * np.sin(2 * np.pi * fading_rates * times[:-1, None] + fading_phases)
    )
    gains *= scene.distance / ranges[:-1].clip(min=1.5)

    # The carrier phase is interpolated linearly within a block.
    carrier_cycles = -2 * ranges / _WAVELENGTH
    start_phases = (2 * np.pi * (carrier_cycles[:-1] % 1) + carrier_phases).astype(np.float32)
    phase_steps = (2 * np.pi * np.diff(carrier_cycles, axis=0) / _BLOCK_PACKETS).astype(np.float32)
    packet_offsets = np.arange(_BLOCK_PACKETS, dtype=np.float32)[:, None]
    phases = start_phases[:, None] + phase_steps[:, None] * packet_offsets
    echoes = np.concatenate([np.cos(phases), np.sin(phases)], axis=1)
    echoes *= gains[:, None].astype(np.float32)
    components = echoes @ _compute_pulses(ranges[:-1], scene)

    cir = noise_rng.standard_normal((block_count, _BLOCK_PACKETS, BIN_COUNT, 2), np.float32)
    cir *= np.float32(scene.noise_std)
    cir += components.reshape(block_count, 2, _BLOCK_PACKETS, BIN_COUNT).transpose(0, 2, 3, 1)
    clutter = _generate_clutter(scene, scene_rng)
    return cir.view(np.complex64).reshape(-1, BIN_COUNT)[:packet_count] + clutter


def _generate_clutter(scene: Scene, rng: np.random.Generator) -> NumpyArray:
    """Return the response, (BIN_COUNT,), of static reflectors at random ranges."""
    amplitudes = rng.exponential(300, _CLUTTER_PATH_COUNT)
    gains = amplitudes * np.exp(2j * np.pi * rng.random(_CLUTTER_PATH_COUNT))
    ranges = rng.uniform(0, BIN_COUNT * DISC_RANGE_STEP, _CLUTTER_PATH_COUNT)
    return (gains @ _compute_pulses(ranges, scene)).astype(np.complex64)


def _compute_path_ranges(positions: NumpyArray, scene: Scene) -> NumpyArray:
    """Return half of each round-trip path length, (times, paths), for the scatterer `positions`.

    The direct paths come first, then those via each wall, then those via the floor.
    """
    pelvis_forward = positions[:, 0, 0]
    forward = positions[..., 0] - (pelvis_forward.min() + pelvis_forward.max()) / 2
    sine = np.sin(scene.heading)
    cosine = np.cos(scene.heading)
    x = scene.distance + forward * cosine - positions[..., 1] * sine
    y = forward * sine + positions[..., 1] * cosine
    z = positions[..., 2]
    # The image method: a reflection is a direct path to the radio's mirror image.
    radio_images = [
        (0, scene.radio_height),
        *((2 * wall_y, scene.radio_height) for wall_y in scene.wall_positions),
        (0, -scene.radio_height),
    ]
    distances = [
        np.sqrt(x**2 + (y - radio_y) ** 2 + (z - radio_z) ** 2) for radio_y, radio_z in radio_images
    ]
    return np.concatenate([(distances[0] + distance) / 2 for distance in distances], axis=1)


def _compute_pulses(ranges: NumpyArray, scene: Scene) -> NumpyArray:
    """Return the sampled pulse centred on each of `ranges`: (*ranges.shape, BIN_COUNT)."""
    pulse_centres = np.arange(2 * BIN_COUNT * _PULSE_OVERSAMPLING) / _PULSE_OVERSAMPLING
    offsets = np.arange(BIN_COUNT) - pulse_centres[:, None]
    table = np.sinc(offsets) * np.exp(-0.5 * (scene.roll_off * offsets) ** 2)
    table[np.abs(table) < 1e-9] = 0  # denormal numbers would slow the matrix products tenfold
    indices = np.rint(ranges / DISC_RANGE_STEP * _PULSE_OVERSAMPLING).astype(np.intp)
    return table.astype(np.float32).take(indices, axis=0, mode="clip")


@dataclass(frozen=True)
class RecordingSpec:
    """The parameters of one recording in a simulated data set. Numbers count from 1."""

    seed: int
    subject_number: int
    activity: str
    recording_number: int
    packet_count: int

    def simulate_cir(self, *, is_empty: bool = False) -> NumpyArray:
        """Return the recording's CIR. `is_empty` omits the subject's echoes."""
        subject_seed = [self.seed, self.subject_number]
        subject = body.Subject.from_rng(np.random.default_rng(subject_seed))
        seed = [*subject_seed, DISC_LABELS.index(self.activity), self.recording_number]
        return simulate_recording(
            subject, self.activity, self.packet_count, seed, is_empty=is_empty
        )

    def get_path(self, directory: Path) -> Path:
        """Return the recording's path under `directory`, in DISC's layout."""
        name = f"{self.activity.upper()}_{self.subject_number}_{self.recording_number}.mat"
        return directory / f"PERSON{self.subject_number}" / name

    def write_recording(self, directory: Path) -> None:
        """Simulate the recording and write it to `get_path(directory)`."""
        import scipy.io

        with write_atomically(self.get_path(directory)) as temporary_path:
            scipy.io.savemat(temporary_path, {"FRAMES": {"CIR": self.simulate_cir()[None]}})


def list_recording_specs(
    subject_count: int, recording_count: int, packet_count: int, seed: int
) -> list[RecordingSpec]:
    """Return `recording_count` recordings per subject and activity, each of `packet_count`."""
    return [
        RecordingSpec(seed, subject_number, activity, recording_number, packet_count)
        for subject_number in range(1, subject_count + 1)
        for activity in DISC_LABELS
        for recording_number in range(1, recording_count + 1)
    ]
