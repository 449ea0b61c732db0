"""Reads one subsweep of one sensor, or of all, from every session of an Acconeer A121 file."""

import json
import math
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np

from sensing.packets import (
    STATED_TOLERANCE,
    Gap,
    PacketReader,
    Recording,
    convert_to_complex,
    get_complex_dtype,
    interleave_antennas,
)
from sensing.selection import ALL_ANTENNAS, Antenna, Selection
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError, check_byte_count

# The sensor pauses between frames, so the ticks give a mean rate below the rate within a frame.
_MIN_DUTY_CYCLE = 0.8
_MAX_DUTY_CYCLE = 1.05
_MAX_MISSING_SWEEPS = 32  # between two frames: half of a default window
_MEASURED_TOLERANCE = 0.1  # relative, for a rate that only the ticks give
_TICK_MODULUS = 1 << 32


@dataclass(frozen=True)
class _Subsweep:
    entry: Any  # the HDF5 group with its sensor's results
    sensor_config: dict[str, Any]
    index: int  # in `sensor_config["subsweeps"]`


@dataclass(frozen=True)
class _Session:
    name: str
    frames: Any  # an HDF5 dataset of (frames, sweeps, points of all subsweeps)
    points: range
    range_start: float
    range_step: float
    packet_rate: float | None
    rate_tolerance: float
    gaps: tuple[Gap, ...]

    @property
    def packet_count(self) -> int:
        return self.frames.shape[0] * self.frames.shape[1]

    def read_packets(self, start: int, stop: int) -> NumpyArray:
        sweep_count = self.frames.shape[1]
        first_frame, offset = divmod(start, sweep_count)
        frames = self.frames[first_frame : -(-stop // sweep_count)]
        sweeps = convert_to_complex(frames[..., self.points.start : self.points.stop])
        return sweeps.reshape(-1, len(self.points))[offset : offset + stop - start]

    def format_settings(self) -> str:
        rate = "an unknown rate" if self.packet_rate is None else f"{self.packet_rate:.4g} Hz"
        return (
            f"{self.name} has {len(self.points)} range bins from {self.range_start:.4g} m "
            f"in steps of {self.range_step:.4g} m, at {rate}"
        )


def open_sensors(
    file: Any, selection: Selection, default_antenna: Antenna | None
) -> Recording[PacketReader]:
    """Return one sensor of the open HDF5 `file`, or all of them as antennas in order of ID."""
    if isinstance(selection.antenna, int):
        raise UserError(
            f"has sensors, which --sensor selects by ID; antenna must be {ALL_ANTENNAS!r} or "
            f"unspecified, not {selection.antenna}"
        )
    if selection.sensor is not None or ALL_ANTENNAS not in (selection.antenna, default_antenna):
        return _join_sessions(_open_sessions(file, selection.sensor, selection.subsweep))
    sensor_ids = {
        sensor_id for group in _list_sessions(file).values() for sensor_id in _list_subsweeps(group)
    }
    return _join_sensors(
        {
            sensor_id: _open_sessions(file, sensor_id, selection.subsweep)
            for sensor_id in sorted(sensor_ids)
        }
    )


def _join_sensors(sessions_by_sensor: dict[int, list[_Session]]) -> Recording[PacketReader]:
    _check_same_settings(
        [
            replace(sessions[0], name=f"sensor {sensor_id}")
            for sensor_id, sessions in sessions_by_sensor.items()
        ],
        "sensors",
    )
    recordings = [_join_sessions(sessions) for sessions in sessions_by_sensor.values()]
    first_recording = recordings[0]
    if len({(len(recording.cir), recording.session_starts) for recording in recordings}) > 1:
        raise UserError("its sensors differ in sweep count; select one with --sensor")

    def read_packets(start: int, stop: int) -> NumpyArray:
        return interleave_antennas(
            np.stack([recording.cir[start:stop] for recording in recordings])
        )

    packet_count, bin_count = first_recording.cir.shape
    shape = (packet_count, bin_count * len(recordings))
    return replace(
        first_recording,
        cir=PacketReader(shape, first_recording.cir.dtype, read_packets),
        gaps=tuple(gap for recording in recordings for gap in recording.gaps),
        antenna_count=len(recordings),
    )


def _list_sessions(file: Any) -> dict[str, Any]:
    """Return the HDF5 group of each session by name, in order."""
    if "sessions" not in file:
        if "session" not in file:
            raise UserError(f"has no session, only: {', '.join(file) or 'nothing'}")
        return {"session": file["session"]}
    names = sorted(file["sessions"], key=lambda name: (len(name), name))
    return {name: file["sessions"][name] for name in names}


def _open_sessions(file: Any, sensor: int | None, subsweep: int | None) -> list[_Session]:
    """Return the sessions that hold frames."""
    groups = _list_sessions(file)
    server_info = json.loads(file["server_info"][()]) if "server_info" in file else {}
    sessions = []
    for name, group in groups.items():
        try:
            selected = _select_subsweep(group, sensor, subsweep)
            if "result/frame" in selected.entry and len(selected.entry["result/frame"]):
                sessions.append(_open_session(name, selected, server_info.get("ticks_per_second")))
        except UserError as error:
            raise UserError(f"{name}: {error}" if len(groups) > 1 else str(error)) from None
    if not sessions:
        raise UserError("holds no frames")
    check_byte_count(sum(session.frames.nbytes for session in sessions))
    _check_same_settings(sessions, "sessions")
    return sessions


def _join_sessions(sessions: list[_Session]) -> Recording[PacketReader]:
    *starts, packet_count = accumulate((session.packet_count for session in sessions), initial=0)

    def read_packets(start: int, stop: int) -> NumpyArray:
        blocks = [
            session.read_packets(max(start - offset, 0), min(stop - offset, session.packet_count))
            for offset, session in zip(starts, sessions, strict=True)
            if start < offset + session.packet_count and offset < stop
        ]
        return np.concatenate(blocks) if len(blocks) > 1 else blocks[0]

    first_session = sessions[0]
    shape = (packet_count, len(first_session.points))
    return Recording(
        PacketReader(shape, get_complex_dtype(first_session.frames.dtype), read_packets),
        first_session.packet_rate,
        first_session.range_start,
        first_session.range_step,
        session_starts=tuple(starts),
        gaps=tuple(
            Gap(offset + gap.packet_index, gap.seconds)
            for offset, session in zip(starts, sessions, strict=True)
            for gap in session.gaps
        ),
        rate_tolerance=first_session.rate_tolerance,
    )


def _list_subsweeps(session: Any) -> dict[int, list[_Subsweep]]:
    """Return the subsweeps of each sensor ID, across all of its groups."""
    subsweeps_by_sensor: dict[int, list[_Subsweep]] = {}
    for group_index, group in enumerate(json.loads(session["session_config"][()])["groups"]):
        for entry_index, (sensor_id, config) in enumerate(group.items()):
            entry = session[f"group_{group_index}/entry_{entry_index}"]
            subsweeps_by_sensor.setdefault(int(sensor_id), []).extend(
                _Subsweep(entry, config, index) for index in range(len(config["subsweeps"]))
            )
    return subsweeps_by_sensor


def _select_subsweep(session: Any, sensor: int | None, subsweep: int | None) -> _Subsweep:
    """Return the only subsweep of `session` that matches `sensor` and `subsweep`, if not None."""
    choices = {
        (sensor_id, index): choice
        for sensor_id, subsweeps in _list_subsweeps(session).items()
        for index, choice in enumerate(subsweeps)
    }
    matches = [
        choice
        for (sensor_id, index), choice in choices.items()
        if sensor in (None, sensor_id) and subsweep in (None, index)
    ]
    if len(matches) == 1:
        return matches[0]
    requested = {"sensor": sensor, "subsweep": subsweep}
    selection = ", ".join(f"{key} {value}" for key, value in requested.items() if value is not None)
    problem = "holds several sensors or subsweeps" if matches else f"has no {selection}"
    descriptions = "; ".join(
        f"sensor {sensor_id}, subsweep {index} (from {_get_range(choice)[0]:.3g} m)"
        for (sensor_id, index), choice in choices.items()
    )
    raise UserError(
        f"{problem}; with --sensor and --subsweep, or those columns of a clip list, "
        f"choose one of: {descriptions}"
    )


def _get_range(subsweep: _Subsweep) -> tuple[float, float]:
    """Return the distance to the first point, and between points, in metres."""
    config = subsweep.sensor_config["subsweeps"][subsweep.index]
    base_step = json.loads(subsweep.entry["metadata"][()])["base_step_length_m"]
    return config["start_point"] * base_step, config["step_length"] * base_step


def _open_session(name: str, subsweep: _Subsweep, ticks_per_second: float | None) -> _Session:
    frames = subsweep.entry["result/frame"]
    config = subsweep.sensor_config
    _, sweep_count, total_point_count = frames.shape
    point_counts = [entry.get("num_points", total_point_count) for entry in config["subsweeps"]]
    if sum(point_counts) != total_point_count:
        raise UserError(
            f"its sweeps have {total_point_count} points, but it states {sum(point_counts)}"
        )
    first_point = sum(point_counts[: subsweep.index])
    points = range(first_point, first_point + point_counts[subsweep.index])

    metadata = json.loads(subsweep.entry["metadata"][()])
    sweep_rate = config["sweep_rate"] or metadata.get("max_sweep_rate")
    if sweep_rate is not None and not 0 < sweep_rate < math.inf:
        raise UserError(f"its sweep rate must be a positive number, not {sweep_rate}")
    if ticks_per_second and "result/tick" in subsweep.entry and len(frames) > 1:
        ticks = subsweep.entry["result/tick"][()].astype(np.int64)
        if len(ticks) != len(frames):
            raise UserError(f"has {len(ticks)} ticks for {len(frames)} frames")
        tick_deltas = np.diff(ticks)
        unwrapped_deltas = np.where(tick_deltas < 0, tick_deltas % _TICK_MODULUS, tick_deltas)
        intervals = unwrapped_deltas / ticks_per_second
    else:
        frame_rate = config.get("frame_rate")
        intervals = np.full(len(frames) - 1, 1 / frame_rate) if frame_rate else np.empty(0)
    timing = _measure_timing(intervals, sweep_count, sweep_rate)
    range_start, range_step = _get_range(subsweep)
    return _Session(name, frames, points, range_start, range_step, *timing)


def _measure_timing(
    intervals: NumpyArray, sweep_count: int, sweep_rate: float | None
) -> tuple[float | None, float, tuple[Gap, ...]]:
    """Return the packet rate, its tolerance and the long gaps, from the seconds between frames.

    The rate is `sweep_rate`, that within a frame, wherever the intervals agree with it.
    """
    if not len(intervals):
        return sweep_rate, STATED_TOLERANCE, ()
    median_interval = np.median(intervals) or intervals.mean()
    if not median_interval > 0:
        raise UserError("its ticks do not advance, so its sweep rate is unknown")
    is_gap = (intervals / median_interval - 1) * sweep_count > _MAX_MISSING_SWEEPS
    mean_interval = float(intervals[~is_gap].mean())
    mean_rate = sweep_count / mean_interval
    gaps = tuple(
        Gap((int(index) + 1) * sweep_count, float(intervals[index]) - mean_interval)
        for index in np.flatnonzero(is_gap)
    )
    if sweep_rate is None or mean_rate > _MAX_DUTY_CYCLE * sweep_rate:
        return mean_rate, _MEASURED_TOLERANCE, gaps
    pause = mean_interval - sweep_count / sweep_rate
    if mean_rate >= _MIN_DUTY_CYCLE * sweep_rate and pause * sweep_rate <= _MAX_MISSING_SWEEPS:
        return sweep_rate, STATED_TOLERANCE, gaps
    if sweep_count == 1:  # each frame is a packet, so the pauses are uniform
        return mean_rate, _MEASURED_TOLERANCE, gaps
    raise UserError(
        f"has gaps of {1000 * pause:.4g} ms between frames of {sweep_count} sweeps: the sweep rate "
        f"is {sweep_rate:.5g} Hz within a frame, but {mean_rate:.4g} Hz by the ticks; "
        "record with a fixed sweep_rate and no frame_rate"
    )


def _check_same_settings(sessions: list[_Session], plural_noun: str) -> None:
    first_session = sessions[0]
    for session in sessions[1:]:
        tolerance = max(first_session.rate_tolerance, session.rate_tolerance)
        if not (
            len(session.points) == len(first_session.points)
            and math.isclose(
                session.range_start, first_session.range_start, rel_tol=STATED_TOLERANCE
            )
            and math.isclose(session.range_step, first_session.range_step, rel_tol=STATED_TOLERANCE)
            and math.isclose(
                session.packet_rate or 0, first_session.packet_rate or 0, rel_tol=tolerance
            )
        ):
            raise UserError(
                f"its {plural_noun} differ: {first_session.format_settings()}, "
                f"but {session.format_settings()}"
            )
