"""The `python -m` entry points."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "module",
    [
        "quant.export",
        "rtl.build",
        "sim.run",
        "sim.board",
        "sim.install",
        "model.train",
        "spikegate",
    ],
)
def test_entry_points_start_without_heavy_imports(module):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", module, "--help"],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[3],
    )
    assert f"python -m {module}" in process.stdout
    assert not any(f" {name}\n" in process.stderr for name in ("numpy", "torch", "amaranth"))
