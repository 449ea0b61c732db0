"""`spikegate sweep` reuses completed runs, and writes the paper's tables and figures."""

from pathlib import Path

import pytest

from tests.recordings import write_clip_list

ONE_EPOCH_OPTIONS = ("--epochs", 1, "--copies", 0)


def read_modification_times(paths):
    return {path: path.stat().st_mtime_ns for path in paths}


@pytest.mark.parametrize(
    "cluster_options",
    [
        pytest.param((), id="in-process"),
        pytest.param(("--dask", "local"), id="dask", marks=pytest.mark.slow),
    ],
)
def test_completed_runs_are_reused(cluster_options, command, tmp_path):
    options = (*ONE_EPOCH_OPTIONS, "--seeds", 2, "--models", "cnn:4-4,delta")
    arguments = ("sweep", write_clip_list(tmp_path), *options)
    assert not command(*arguments, *cluster_options).error
    modification_times = read_modification_times(Path("build/sweep/runs").glob("*/*"))
    assert len(modification_times) == 2 * 4

    assert not command(*arguments, "--steps", "1,5", "--taus", "0.2,0.6").error
    assert read_modification_times(modification_times) == modification_times
    tables = Path("build/sweep/tables.md").read_text()
    for row in ("| Baseline CNN | 2 |", "| SCAE-SNN, steps 5 | 2 |", "| CAE-SNN, tau 0.6 | 2 |"):
        assert row in tables
    assert Path("build/sweep/steps.png").exists()
    assert Path("build/sweep/tau.png").exists()


def test_non_finite_tau_is_rejected(command, tmp_path):
    result = command("sweep", write_clip_list(tmp_path), *ONE_EPOCH_OPTIONS, "--taus", "nan")
    assert "tau is invalid" in result.error


def test_model_that_does_not_learn_is_reported(command, tmp_path, monkeypatch):
    monkeypatch.setattr("model.training.diagnosis.MIN_STEP_COUNT", 1)
    arguments = (write_clip_list(tmp_path), *ONE_EPOCH_OPTIONS, "--learning-rate", 1e-9)
    options = ("--hidden", 4, "--random-start", "--validate", "none")
    assert "not learning" in command("train", *arguments, *options, "--arch", "cnn").error
    assert (
        "Baseline CNN"
        in command("sweep", *arguments, *options, "--models", "cnn", "--seeds", 1).out
    )
