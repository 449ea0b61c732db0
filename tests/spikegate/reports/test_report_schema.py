"""The keys of `report.json`, and the other outputs of a typed report."""

import json

import pytest

import spikegate
from rtl.backends.timing import PathSegment, Timing
from rtl.planning.selection import select_plan
from spikegate.api.report_samples import select_report_samples
from spikegate.cli.build_summary import print_asic_report
from spikegate.reports.build_report import (
    AsicReport,
    AsicStage,
    BuildInputs,
    CoreSummary,
    Energy,
    EnergyReport,
    SampleEnergy,
)
from spikegate.reports.html import render_page
from spikegate.reports.report_schema import decode_fpga_report, encode_report
from tests.networks import make_random_case

NETWORK = make_random_case(3)[0]
COMMON_KEYS = {
    *("clock_mhz", "fmax_mhz", "critical_path", "layers", "plan", "verification", "core_sha256"),
    *("network", "samples", "files"),
}
ENERGY_KEYS = {"energy_uj", "energy_by_kind_uj", "pj_per_operation", "pj_per_dense_operation"}


@pytest.fixture
def asic_report():
    energy = Energy(1.5, {"logic": 1.0, "leakage": 0.5}, 2.25, None)
    return AsicReport(
        inputs=BuildInputs("m.pt", "0123", "s.npz"),
        core=CoreSummary(select_plan(NETWORK), "ab" * 32, "not verified"),
        library_name="cells",
        area_mm2=0.5,
        macro_area_mm2=0.25,
        cell_count=100,
        clock_mhz=125.0,
        timing=Timing(152.8, (PathSegment("a", 1.0),)),
        energy=EnergyReport(
            total=energy,
            stages=(AsicStage("dense0", 0.5, energy),),
            samples=(SampleEnergy(0.75, 1.5),),
            mean_cycle_count=40.0,
            leakage_uw=3.0,
            clock_slowed_uj=7.0,
            clock_running_uj=9.0,
        ),
        file_names=("top.v",),
    )


def test_fpga_report_keys_and_round_trip(fake_fpga_tools, tmp_path):
    fake_fpga_tools.fmax_mhz = 130.126
    stored = spikegate.build(NETWORK, "ulx3s", tmp_path, verify=False)
    assert stored == json.loads((tmp_path / "report.json").read_text())
    assert stored.keys() == COMMON_KEYS | {
        *("board", "lut4", "ff", "bram", "dsp", "seed"),
        *("verilog_sha256", "bitstream_sha256", "request_sha256"),
    }
    assert stored["layers"] == [{"name": "dense0", "lut4": 1, "ff": 2, "bram": 3}]
    assert stored["fmax_mhz"] == 130.13
    assert stored["critical_path"] == [{"cell": "<a>", "ns": 1}, {"cell": "b", "ns": 6}]
    for contents in (stored, stored | {"spram": 0}):
        assert encode_report(decode_fpga_report(contents)) == contents


def test_asic_report_keys(asic_report):
    stored = encode_report(asic_report)
    assert stored.keys() == COMMON_KEYS | ENERGY_KEYS | {
        *("library", "area_mm2", "macros_mm2", "cells", "cycles", "leakage_uw"),
        *("real_time_uj", "by_sample"),
    }
    assert stored["layers"][0].keys() == ENERGY_KEYS | {"name", "area_mm2"}
    assert stored["real_time_uj"] == {"clock_slowed": 7.0, "clock_running": 9.0}
    assert stored["by_sample"] == [{"sparsity": 0.75, "energy_uj": 1.5}]


def test_asic_report_is_rendered_and_printed(asic_report, capsys):
    page = render_page(NETWORK, select_report_samples(NETWORK, None), asic_report).decode()
    print_asic_report(asic_report)
    for text in (page, capsys.readouterr().out):
        for expected in ("Fmax is 152.8 MHz", "dense0", "total", "2.25", "leakage", "s.npz"):
            assert expected in text
