"""The mapping between reports and the keys of `report.json`. Renaming a field changes no key."""

from typing import Any

from rtl.backends.fpga.flow import ResourceUsage, StageResources
from rtl.backends.timing import PathSegment, Timing
from spikegate.reports.build_report import AsicReport, BuildInputs, CoreSummary, Energy, FpgaReport
from spikegate.reports.plan_schema import decode_plan, encode_plan


def encode_report(report: FpgaReport | AsicReport) -> dict[str, Any]:
    """Return the contents of `report.json`."""
    inputs = report.inputs
    return {
        **(_encode_fpga(report) if isinstance(report, FpgaReport) else _encode_asic(report)),
        "network": {"source": inputs.network_source, "fingerprint": inputs.network_fingerprint},
        "samples": inputs.sample_set_name,
        "files": list(report.file_names),
    }


def decode_fpga_report(stored: dict[str, Any]) -> FpgaReport:
    """Invert `encode_report` for an FPGA build."""
    network = stored["network"]
    critical_path = (PathSegment(entry["cell"], entry["ns"]) for entry in stored["critical_path"])
    return FpgaReport(
        inputs=BuildInputs(network["source"], network["fingerprint"], stored["samples"]),
        core=CoreSummary(
            decode_plan(stored["plan"]), stored["core_sha256"], stored["verification"]
        ),
        board_name=stored["board"],
        resources=ResourceUsage(
            stored["lut4"], stored["ff"], stored["bram"], stored["dsp"], stored.get("spram")
        ),
        stages=tuple(
            StageResources(entry["name"], entry["lut4"], entry["ff"], entry["bram"])
            for entry in stored["layers"]
        ),
        clock_mhz=stored["clock_mhz"],
        timing=Timing(stored["fmax_mhz"], tuple(critical_path)),
        seed=stored["seed"],
        verilog_sha256=stored["verilog_sha256"],
        bitstream_sha256=stored["bitstream_sha256"],
        request_sha256=stored["request_sha256"],
        file_names=tuple(stored["files"]),
    )


def _encode_fpga(report: FpgaReport) -> dict[str, Any]:
    resources = report.resources
    return {
        "board": report.board_name,
        "lut4": resources.lut4,
        "ff": resources.ff,
        "bram": resources.bram,
        "dsp": resources.dsp,
        **({} if resources.spram is None else {"spram": resources.spram}),
        "clock_mhz": report.clock_mhz,
        **_encode_timing(report.timing),
        "layers": [
            {"name": stage.name, "lut4": stage.lut4, "ff": stage.ff, "bram": stage.bram}
            for stage in report.stages
        ],
        "seed": report.seed,
        **_encode_core(report.core),
        "verilog_sha256": report.verilog_sha256,
        "bitstream_sha256": report.bitstream_sha256,
        "request_sha256": report.request_sha256,
    }


def _encode_asic(report: AsicReport) -> dict[str, Any]:
    energy = report.energy
    return {
        "library": report.library_name,
        "area_mm2": report.area_mm2,
        "macros_mm2": report.macro_area_mm2,
        "cells": report.cell_count,
        "clock_mhz": report.clock_mhz,
        **_encode_timing(report.timing),
        **_encode_energy(energy.total),
        "cycles": energy.mean_cycle_count,
        "leakage_uw": energy.leakage_uw,
        "real_time_uj": {
            "clock_slowed": energy.clock_slowed_uj,
            "clock_running": energy.clock_running_uj,
        },
        "by_sample": [
            {"sparsity": sample.sparsity, "energy_uj": sample.energy_uj}
            for sample in energy.samples
        ],
        "layers": [
            {"name": stage.name, "area_mm2": stage.area_mm2, **_encode_energy(stage.energy)}
            for stage in energy.stages
        ],
        **_encode_core(report.core),
    }


def _encode_core(core: CoreSummary) -> dict[str, Any]:
    return {
        "plan": encode_plan(core.plan),
        "verification": core.verification,
        "core_sha256": core.sha256,
    }


def _encode_timing(timing: Timing) -> dict[str, Any]:
    return {
        "fmax_mhz": timing.fmax_mhz,
        "critical_path": [{"cell": cell, "ns": ns} for cell, ns in timing.critical_path],
    }


def _encode_energy(energy: Energy) -> dict[str, Any]:
    return {
        "energy_uj": energy.total_uj,
        "energy_by_kind_uj": dict(energy.by_kind_uj),
        "pj_per_operation": energy.pj_per_operation,
        "pj_per_dense_operation": energy.pj_per_dense_operation,
    }
