"""The names that `import spikegate` provides, at run time and to a type checker."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import spikegate

ROOT = Path(__file__).parents[2]


def test_every_exported_name_resolves():
    assert set(spikegate.__all__) == spikegate._DEFINITIONS.keys() <= set(dir(spikegate))
    assert all(callable(getattr(spikegate, name)) for name in spikegate.__all__)
    assert not hasattr(spikegate, "absent")


@pytest.mark.parametrize("package", ["boards", "quant", "rtl", "sensing", "sim", "spikegate"])
def test_packages_are_marked_as_typed(package):
    assert (ROOT / package / "py.typed").is_file()


@pytest.mark.slow
def test_mypy_sees_the_signatures(tmp_path):
    lines = [
        "import spikegate",
        *(f"reveal_type(spikegate.{name})" for name in spikegate.__all__),
        'network = spikegate.load("network.npz")',
        "reveal_type(next(spikegate.run(network, [0])).winner)",
        'spikegate.build(network, "ulx3s", "build", seed="1")',
        "spikegate.absent",
    ]
    (tmp_path / "client.py").write_text("\n".join(lines))
    # On PYTHONPATH, the packages count as installed, so mypy requires their py.typed markers.
    process = subprocess.run(
        [sys.executable, "-m", "mypy", "client.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    *signatures, winner_type = re.findall(r'Revealed type is "(.*)"', process.stdout)
    assert len(signatures) == len(spikegate.__all__)
    assert all(signature.startswith("def (") for signature in signatures), process.stdout
    assert winner_type.replace("builtins.", "") == "int | None"
    error_codes = re.findall(r"error: .*\[([a-z-]+)\]$", process.stdout, re.MULTILINE)
    assert error_codes == ["arg-type", "attr-defined"], process.stdout
