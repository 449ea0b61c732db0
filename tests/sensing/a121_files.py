"""Writes small files in the Acconeer A121 format."""

import json

import h5py
import numpy as np


def convert_to_records(values, dtype):
    """Return complex `values` as the (real, imag) records of an HDF5 file."""
    records = np.empty(values.shape, [("real", dtype), ("imag", dtype)])
    records["real"] = values.real
    records["imag"] = values.imag
    return records


def write_a121(
    path,
    sessions,
    *,
    sensors=(1,),
    point_counts=None,
    sweep_rate=1000.0,
    sweep_count=16,
    intervals=17_400,
    is_legacy=False,
):
    """Write each array of `sessions`, times the sensor ID, with `intervals` in microseconds."""
    with h5py.File(path, "w") as file:
        file["server_info"] = json.dumps({"ticks_per_second": 1_000_000})
        for session_index, cir in enumerate(sessions):
            name = "session" if is_legacy else f"sessions/session_{session_index}"
            session = file.create_group(name)
            subsweeps = [
                {"start_point": 20 * (index + 1), "step_length": 12, "num_points": count}
                for index, count in enumerate(point_counts or [cir.shape[1]])
            ]
            config = {"sweep_rate": sweep_rate, "subsweeps": subsweeps}
            session["session_config"] = json.dumps({"groups": [dict.fromkeys(sensors, config)]})
            frames = cir.reshape(-1, sweep_count, cir.shape[1])
            for entry_index, sensor in enumerate(sensors):
                entry = session.create_group(f"group_0/entry_{entry_index}")
                metadata = {"base_step_length_m": 0.0025, "max_sweep_rate": 11_500}
                entry["metadata"] = json.dumps(metadata)
                entry["result/frame"] = convert_to_records(sensor * frames, "i2")
                entry["result/tick"] = np.cumsum(np.broadcast_to(intervals, len(frames)))
        if not is_legacy:
            file["session"] = h5py.SoftLink("/sessions/session_0")
    return path
