"""End-to-end tests through the commands, from recordings to classified samples."""

import json
from pathlib import Path

import numpy as np
import pytest

from quant.ir import serialization
from tests import gestures
from tests.model.helpers import CHECKPOINT_PATH
from tests.recordings import write_clip_list

ONE_EPOCH_OPTIONS = ("--epochs", 1, "--copies", 0)
FINETUNE_OPTIONS = ("--finetune", "build/network.npz", "--epochs", 1, "--copies", 4)


def run_inference(command, *arguments):
    result = command("run", *arguments, "--json")
    assert not result.error
    return [json.loads(line) for line in result.out.splitlines()]


def read_scores():
    return json.loads(Path("build/evaluation/scores.json").read_text())


def test_train_evaluate_export_run_and_finetune(command, tmp_path):
    clips = write_clip_list(tmp_path)
    options = ("--no-detector", "--epochs", 40, "--copies", 3, "--note", "a $toy$")
    assert not command("train", clips, *options).error
    assert not command("evaluate", "build/model.pt", clips).error
    scores = read_scores()
    assert scores["float"]["confusion"] == scores["integer"]["confusion"] == [[8, 0], [0, 8]]
    for name in ("confusion", "raster"):
        assert Path(f"build/evaluation/{name}.png").read_bytes().startswith(b"\x89PNG")

    export_output = command("export", "build/model.pt", "--calibrate", clips).out
    assert "a $toy$" in export_output and "Assumed" not in export_output
    export_error = command("export", "build/model.pt", "--windows", 9).error
    assert "trained with windows 5, not 9" in export_error

    results = run_inference(command, clips)
    assert [result["label"] for result in results] == (["closer"] * 8 + ["away"] * 8) * 3
    np.save("single_clip.npy", np.load("closer1.npy")[192:384])
    assert run_inference(command, "single_clip.npy")[0]["counts"] == results[1]["counts"]
    np.save("short.npy", np.load("closer1.npy")[:100])
    assert "shorter than a sample; a sample has 192" in command("run", "short.npy").error

    assert not command("train", clips, "--finetune", "build/network.npz", *ONE_EPOCH_OPTIONS).error
    original_network = serialization.load_network(Path("build/network.npz"))
    tuned_network = serialization.load_network(Path("build/tuned.npz"))
    assert tuned_network.fingerprint != original_network.fingerprint
    assert tuned_network.about.labels == original_network.about.labels


@pytest.mark.slow
def test_uncut_recordings_become_a_detector(command):
    labels = ("pull", "push", "wiggle")
    for seed, label in enumerate(labels):
        cir, _ = gestures.generate_gestures(label, 15, seed)
        gestures.save_recording(Path(f"data/{label}.npz"), cir)
    assert not command("segment", "data").error
    options = ("--split-by-time", "--epochs", 25, "--copies", 40)
    assert "Event rule" in command("train", "clips.csv", *options).out
    assert not command("evaluate", "build/model.pt", "clips.csv").error
    for key in ("events", "front_end_events"):
        scores = read_scores()["integer"][key]
        assert (scores["clips"], scores["f1"]) == (9, 1)

    cir = gestures.generate_background(6000, seed=9)
    for label, centre in zip(labels, (1000, 3000, 5000), strict=True):
        gestures.add_gesture(cir, label, centre)
    gestures.save_recording(Path("mixed.npz"), cir)
    assert not command("export", "build/model.pt").error
    assert tuple(event["label"] for event in run_inference(command, "mixed.npz")) == labels

    assert not command("train", "clips.csv", *options[:1], *FINETUNE_OPTIONS).error
    events = run_inference(command, "mixed.npz", "--network", "build/tuned.npz")
    assert tuple(event["label"] for event in events) == labels


@pytest.mark.slow
def test_default_network_classifies_unseen_simulated_subjects(command):
    assert not command("simulate", "people", "--subjects", 3, "--recordings", 1, "--seed", 77).error
    assert "never overwritten" in command("simulate", "people").error
    assert "trained on simulated data" in command("export").out
    labels = [result["label"] for result in run_inference(command, "people")]
    assert (np.array(labels) == ["hands", "running", "sitting", "walking"] * 3).sum() >= 11


@pytest.mark.slow
def test_gesture_network_classifies_real_recordings(command, reference):
    assert not command("evaluate", "gestures", reference / "gestures/clips.csv").error
    scores = read_scores()["integer"]
    assert np.sum(scores["confusion"]) == 186
    assert scores["macro_f1"] >= 0.95
    for events in (scores["events"], scores["front_end_events"]):
        assert events["f1"] >= 0.95
        assert events["unmatched_per_minute"] <= 0.5
        assert events["delay_packets"]["median"] <= 300


@pytest.mark.parametrize(
    ("command_name", "output", "existing_file", "message"),
    [
        ("train", "clips.csv", None, "is an input"),
        ("train", "away3.npy", None, "is an input"),
        ("train", "notes.pt", "notes.pt", "is not a readable checkpoint"),
        ("train", "m.pt", "m.pt.resume", "m.pt.resume: exists and is not"),
        ("train", "notes/m.pt", "notes", "is not a directory"),
        ("sweep", ".", "tables.md", "tables.md: exists and is not"),
        ("sweep", ".", "tau.png", "tau.png: exists and is not"),
        ("evaluate", ".", "scores.json", "scores.json: exists and is not"),
        ("evaluate", ".", "raster.png", "raster.png: exists and is not"),
    ],
)
def test_conflicting_output_modifies_no_file(
    command_name, output, existing_file, message, command, tmp_path
):
    def read_files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    clips = write_clip_list(tmp_path)
    if existing_file:
        Path(existing_file).write_text('{"user": 1}')
    original_files = read_files()
    if command_name == "evaluate":
        arguments = (CHECKPOINT_PATH, clips)
    else:
        arguments = (clips, *ONE_EPOCH_OPTIONS, "--hidden", "8,8")
    assert message in command(command_name, *arguments, "-o", output).error
    assert read_files() == original_files  # includes the sample cache: no work has started
