"""A kinematic model of a human body as point scatterers, with a motion model for each activity.

Positions are (times, scatterers, 3) in metres, in body coordinates: forward, left and up.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from spikegate.support.arrays import NumpyArray

# Standard anthropometric dimensions, as fractions of stature.
_THIGH_LENGTH = 0.245
_SHIN_LENGTH = 0.27
_TRUNK_LENGTH = 0.29
_UPPER_ARM_LENGTH = 0.186
_FOREARM_LENGTH = 0.21
_HIP_WIDTH = 0.1
_SHOULDER_WIDTH = 0.24
# Relative echo amplitude of each scatterer: pelvis, abdomen, chest and head, then for each side the
# thigh, knee, shin, foot, upper arm, forearm and hand.
_REFLECTIVITY = np.array([0.7, 0.8, 1.0, 0.45, *[0.45, 0.3, 0.3, 0.2, 0.3, 0.25, 0.2] * 2])


@dataclass(frozen=True)
class Subject:
    """The parameters of one simulated person."""

    stature: float  # metres
    speed_factor: float  # scales velocities and repetition rates
    amplitude_factor: float  # scales the limbs' range of motion
    reflectivity: NumpyArray  # (scatterers,)

    @classmethod
    def from_rng(cls, rng: np.random.Generator) -> Self:
        reflectivity = _REFLECTIVITY * np.exp(rng.normal(0, 0.3, len(_REFLECTIVITY)))
        stature, speed_factor, amplitude_factor = rng.uniform(
            [1.55, 0.85, 0.75], [1.95, 1.15, 1.25]
        )
        return cls(stature, speed_factor, amplitude_factor, reflectivity)


@dataclass(frozen=True)
class Pose:
    """Joint trajectories. Those of limbs are (sides, times), and the others are (times,).

    Angles are in radians, forward positive. Those of limbs are from the downward vertical.
    """

    pelvis_forward: NumpyArray  # metres
    pelvis_height: NumpyArray  # metres
    trunk_angle: NumpyArray  # from the upward vertical
    thigh_angle: NumpyArray
    shin_angle: NumpyArray
    upper_arm_angle: NumpyArray
    forearm_angle: NumpyArray
    forearm_lateral_angle: NumpyArray  # outward positive


def compute_scatterer_positions(
    subject: Subject, activity: str, times: NumpyArray, rng: np.random.Generator
) -> NumpyArray:
    """Return the positions, (times, scatterers, 3), of `subject` at `times` in seconds."""
    pose = _POSE_GENERATORS[activity](subject, times, rng)

    def compute_segment(
        angle: NumpyArray, length: float, lateral_angle: NumpyArray | float = 0.0
    ) -> NumpyArray:
        """Return the vector along a body segment whose `length` is a fraction of stature."""
        projection = np.cos(lateral_angle)
        direction = np.broadcast_arrays(
            np.sin(angle) * projection, np.sin(lateral_angle), -np.cos(angle) * projection
        )
        return np.stack(direction, axis=-1) * length * subject.stature

    # Postural sway is present in every activity.
    forward_sway = 0.012 * _generate_smooth_noise(times, 0.5, rng)
    lateral_sway = 0.012 * _generate_smooth_noise(times, 0.5, rng)
    pelvis = np.stack(
        [pose.pelvis_forward + forward_sway, lateral_sway, pose.pelvis_height], axis=-1
    )
    trunk = compute_segment(np.pi - pose.trunk_angle, _TRUNK_LENGTH)
    positions = [pelvis + fraction * trunk for fraction in (0, 0.4, 0.8, 1.4)]
    for side, sign in enumerate((1, -1)):
        lateral_axis = np.array([0, sign * subject.stature / 2, 0])
        hip = pelvis + _HIP_WIDTH * lateral_axis
        thigh = compute_segment(pose.thigh_angle[side], _THIGH_LENGTH)
        knee = hip + thigh
        shin = compute_segment(pose.shin_angle[side], _SHIN_LENGTH)
        positions += [hip + thigh / 2, knee, knee + shin / 2, knee + shin]
        shoulder = pelvis + trunk + _SHOULDER_WIDTH * lateral_axis
        upper_arm = compute_segment(pose.upper_arm_angle[side], _UPPER_ARM_LENGTH)
        elbow = shoulder + upper_arm
        forearm = compute_segment(
            pose.forearm_angle[side], _FOREARM_LENGTH, sign * pose.forearm_lateral_angle[side]
        )
        positions += [shoulder + upper_arm / 2, elbow + forearm / 2, elbow + forearm]
    return np.stack(positions, axis=1)


def _generate_smooth_noise(
    times: NumpyArray, frequency: float, rng: np.random.Generator
) -> NumpyArray:
    """Return a sum of three random sinusoids near `frequency` in Hz, of about unit amplitude."""
    frequencies, phases = rng.uniform([0.3 * frequency, 0], [1.5 * frequency, 1], (3, 2)).T
    return np.sin(2 * np.pi * (times[:, None] * frequencies + phases)).sum(axis=1) / np.sqrt(3)


def _generate_phase(times: NumpyArray, frequency: float, rng: np.random.Generator) -> NumpyArray:
    """Return the phase in radians of a motion that repeats at `frequency` in Hz, with jitter."""
    linear_phase = 2 * np.pi * (frequency * times + rng.random())
    return linear_phase + 0.25 * _generate_smooth_noise(times, 0.4, rng)


def _generate_gait_pose(
    subject: Subject, times: NumpyArray, rng: np.random.Generator, *, is_running: bool
) -> Pose:
    """Return the pose of `subject` while walking or running."""
    min_speed, max_speed = (1.55, 2.8) if is_running else (0.7, 1.55)
    speed = rng.uniform(min_speed, max_speed) * subject.speed_factor**0.5
    stride_rate = (1.1 + 0.11 * speed if is_running else 0.5 + 0.33 * speed) * subject.speed_factor
    phase = _generate_phase(times, stride_rate, rng)
    leg_phases = np.stack([phase, phase + np.pi])
    speed_noise = _generate_smooth_noise(times, 0.3, rng)
    velocity = speed * (1 + 0.08 * speed_noise + 0.1 * np.cos(2 * phase))
    if rng.random() < 0.3:  # in a small room, subjects reverse direction
        reversal_time = rng.uniform(times[0], times[-1])
        velocity *= np.tanh((reversal_time - times) / rng.uniform(0.15, 0.35))
    leg_length = (_THIGH_LENGTH + _SHIN_LENGTH) * subject.stature
    # At this amplitude, the foot on the ground is approximately stationary.
    stance_amplitude = min(0.75, speed / (2 * np.pi * stride_rate * leg_length))
    thigh_amplitude = stance_amplitude * (2 + subject.amplitude_factor) / 3
    thigh_angle = thigh_amplitude * np.sin(leg_phases) + (0.15 if is_running else 0.0)
    knee_flexion = (1.4 if is_running else 0.9) * ((1 + np.cos(leg_phases + 0.5)) / 2) ** 2
    upper_arm_angle = -(0.6 if is_running else 0.3) * subject.amplitude_factor * np.sin(leg_phases)
    return Pose(
        pelvis_forward=np.cumsum(velocity * np.gradient(times)),
        pelvis_height=leg_length + (0.04 if is_running else 0.02) * np.cos(2 * phase),
        trunk_angle=np.full_like(times, 0.15 if is_running else 0.04),
        thigh_angle=thigh_angle,
        shin_angle=thigh_angle - knee_flexion,
        upper_arm_angle=upper_arm_angle,
        forearm_angle=1.3 * upper_arm_angle + (1.5 if is_running else 0.35),
        forearm_lateral_angle=np.zeros_like(leg_phases),
    )


def _generate_sitting_pose(subject: Subject, times: NumpyArray, rng: np.random.Generator) -> Pose:
    """Return repeated sit-to-stand cycles, with fixed feet and a forward lean in transitions."""
    phase = _generate_phase(times, rng.uniform(0.22, 0.5) * subject.speed_factor, rng)
    steepness = rng.uniform(0.3, 2.0)  # a higher value gives longer pauses between transitions
    seated_fraction = (1 + np.tanh(steepness * np.sin(phase)) / np.tanh(steepness)) / 2
    transition = np.sin(np.pi * seated_fraction)  # 0 when seated or standing, and 1 halfway
    thigh_angle = 1.5 * seated_fraction
    shin_angle = -0.25 * transition
    trunk_angle = rng.uniform(0.1, 0.7) * subject.amplitude_factor * transition
    upper_arm_angle = np.outer(rng.uniform(0, 0.6, 2), transition) + 0.3 * seated_fraction
    leg_forward = _THIGH_LENGTH * np.sin(thigh_angle) + _SHIN_LENGTH * np.sin(shin_angle)
    leg_height = _THIGH_LENGTH * np.cos(thigh_angle) + _SHIN_LENGTH * np.cos(shin_angle)
    return Pose(
        pelvis_forward=-leg_forward * subject.stature,
        pelvis_height=leg_height * subject.stature,
        trunk_angle=trunk_angle,
        thigh_angle=np.stack([thigh_angle, thigh_angle]),
        shin_angle=np.stack([shin_angle, shin_angle]),
        upper_arm_angle=upper_arm_angle,
        forearm_angle=upper_arm_angle + 0.2 + 0.8 * seated_fraction,
        forearm_lateral_angle=np.zeros_like(upper_arm_angle),
    )


def _generate_waving_pose(subject: Subject, times: NumpyArray, rng: np.random.Generator) -> Pose:
    """Return the oscillation of one or both forearms, in a plane between forward and lateral."""
    phase = _generate_phase(times, rng.uniform(0.7, 2.2) * subject.speed_factor, rng)
    arm_mask = np.array([[1], [rng.random() < 0.75]])
    second_phase = phase + rng.choice([0, np.pi]) + rng.normal(0, 0.4)
    oscillation = arm_mask * np.sin([phase, second_phase])
    oscillation *= rng.uniform(0.35, 0.8) * subject.amplitude_factor
    plane_angle = rng.uniform(0, np.pi / 2 - 0.25)
    upper_arm_angle = arm_mask * rng.uniform(0.4, 1.6) + rng.uniform(0.1, 0.6) * oscillation
    return Pose(
        pelvis_forward=np.zeros_like(times),
        pelvis_height=np.full_like(times, (_THIGH_LENGTH + _SHIN_LENGTH) * subject.stature),
        trunk_angle=0.015 * oscillation[0],
        thigh_angle=np.zeros_like(oscillation),
        shin_angle=np.zeros_like(oscillation),
        upper_arm_angle=upper_arm_angle,
        forearm_angle=arm_mask * rng.uniform(2.3, 3.1) + np.cos(plane_angle) * oscillation,
        forearm_lateral_angle=np.sin(plane_angle) * oscillation,
    )


_POSE_GENERATORS: dict[str, Callable[[Subject, NumpyArray, np.random.Generator], Pose]] = {
    "walking": partial(_generate_gait_pose, is_running=False),
    "running": partial(_generate_gait_pose, is_running=True),
    "sitting": _generate_sitting_pose,
    "hands": _generate_waving_pose,
}
