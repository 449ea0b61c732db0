"""The wheel contains every file that the commands need."""

import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from quant.ir import serialization
from tests.networks import make_random_case
from tests.recordings import write_clip_list

ROOT = Path(__file__).parents[1]
PACKAGES = ("boards", "model", "quant", "rtl", "sensing", "sim", "spikegate")


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    build_directory = tmp_path_factory.mktemp("wheel")
    wheel_path = next(WheelBuilder(str(ROOT)).build(directory=str(build_directory)))
    with zipfile.ZipFile(wheel_path) as wheel:
        wheel.extractall(build_directory / "site packages")
    return build_directory / "site packages"


@pytest.fixture
def run_python(site_directory, tmp_path):
    """Runs Python in the directory `tmp_path / "my work"`, with the wheel installed."""
    (tmp_path / "my work").mkdir()
    environment = os.environ | {
        # -S below omits the editable installation, which would supply what the wheel lacks.
        "PYTHONPATH": os.pathsep.join([str(site_directory), sysconfig.get_path("purelib")]),
        "PYTHONDONTWRITEBYTECODE": "1",
        "SPIKEGATE_CACHE": str(tmp_path / "a cache"),
    }

    def run(*arguments):
        process = subprocess.run(
            [sys.executable, "-S", *map(str, arguments)],
            cwd=tmp_path / "my work",
            env=environment,
            capture_output=True,
            text=True,
        )
        return process.stdout + process.stderr

    return run


def test_wheel_contains_every_source_file(site_directory):
    sources = {
        path.relative_to(ROOT)
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.*")
        if path.is_file() and not {"tests", "__pycache__"} & {*path.relative_to(ROOT).parts}
    }
    assert len(sources) > 150
    assert not {path for path in sources if not (site_directory / path).exists()}


@pytest.mark.slow
def test_commands_run_in_paths_with_spaces(site_directory, run_python, tmp_path):
    working_directory = tmp_path / "my work"
    installed_paths = set(site_directory.rglob("*"))
    serialization.save_network(make_random_case(3)[0], working_directory / "build/network.npz")
    (working_directory / "model.py").write_text("raise SystemExit('the wrong model.py')")
    assert "no such file" in run_python("-m", "spikegate", "evaluate", "har", "absent.csv")
    assert "Wrote" in run_python("-m", "rtl.build", "--ip")
    assert (
        "equal to the golden model" in (working_directory / "build/spikegate_axis.md").read_text()
    )
    assert set(site_directory.rglob("*")) == installed_paths


@pytest.mark.slow
def test_user_directories_without_init_stay_importable(run_python, tmp_path):
    working_directory = tmp_path / "my work"
    modules = [f"{package}.mynet" for package in PACKAGES if package != "spikegate"]
    modules += ["model.sweeps", "model.networks"]  # spikegate has these too
    for module in modules:
        path = working_directory / f"{module.replace('.', '/')}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"print('user {module}')")
    output = run_python("-c", f"import {', '.join(modules)}")
    assert output.splitlines() == [f"user {module}" for module in modules]

    options = (write_clip_list(working_directory), "--epochs", 1, "--copies", 0, "--hidden", "8,8")
    output = run_python("-m", "model.train", *options)
    assert "Wrote build/model.pt" in output and "user model" not in output
