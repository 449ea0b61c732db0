"""`spikegate evaluate` scores the classes that `run` reports, and identifies held-out data."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from tests.model.helpers import CHECKPOINT_PATH, save_non_spiking_checkpoint
from tests.recordings import generate_noise, write_clip_list


def read_scores():
    return json.loads(Path("build/evaluation/scores.json").read_text())


def test_scores_match_run_including_no_activity(command, tmp_path):
    clips = write_clip_list(tmp_path)
    np.save("away3.npy", np.concatenate([generate_noise(384, 4) / 10, np.load("away3.npy")[384:]]))
    result = command("evaluate", CHECKPOINT_PATH, clips)
    assert not result.error and "no activity" in result.out
    assert not command("export", CHECKPOINT_PATH).error
    header, *rows = clips.read_text().splitlines()
    Path("away.csv").write_text("\n".join([header, *(row for row in rows if "away3" in row)]))
    lines = command("run", "away.csv", "--json").out.splitlines()
    label_counts = Counter(json.loads(line)["label"] for line in lines)
    assert label_counts["no activity"] == 2
    for scores in read_scores().values():
        assert scores["no_activity"] == [2, 0] and scores["held_out"] is True
        assert scores["macro_f1"] < 1
    assert read_scores()["integer"]["confusion"][0] == [
        label_counts["away"],
        label_counts["closer"],
        label_counts["undecided"],
        2,
    ]


def test_sample_without_output_spike_is_undecided(command, tmp_path):
    clips = write_clip_list(tmp_path)
    assert not command("evaluate", save_non_spiking_checkpoint("m.pt"), clips).error
    scores = read_scores()["float"]
    assert (scores["undecided"], scores["macro_f1"]) == ([8, 8], 0)
    assert scores["confusion"] == [[0, 0, 8, 0], [0, 0, 8, 0]]


@pytest.mark.parametrize(
    ("old_text", "new_text", "options", "message"),
    [
        ("", "", ("--groups", "3,9"), "no group '9'"),
        (",3,", ",4,", (), "no group '3'"),
        ("away,3,0,", "awya,3,0,", (), "does not know the label 'awya'"),
        ("away3.npy", "away1.npy", (), "shares packets with the train split"),
        ("away3.npy", "away2.npy", (), "shares packets with the validate split"),
    ],
)
def test_invalid_clip_list_is_rejected(old_text, new_text, options, message, command, tmp_path):
    clips = write_clip_list(tmp_path)
    clips.write_text(clips.read_text().replace(old_text, new_text))
    assert message in command("evaluate", CHECKPOINT_PATH, clips, *options).error


@pytest.mark.parametrize("options", [("--groups", 2), ("--groups", "1,3")])
def test_validation_and_training_scores_are_marked(options, command, tmp_path):
    result = command("evaluate", CHECKPOINT_PATH, write_clip_list(tmp_path), *options)
    assert "Not a test score" in result.out
    assert read_scores()["integer"]["held_out"] is False


def test_training_clips_are_detected_in_another_clip_list(command, tmp_path):
    assert not command("train", write_clip_list(tmp_path), "--epochs", 1, "--copies", 0).error
    shutil.copy("away1.npy", "renamed.npy")
    Path("new.csv").write_text("file,label,group\nrenamed.npy,away,3\ncloser3.npy,closer,3\n")
    assert "renamed.npy in group 3" in command("evaluate", "build/model.pt", "new.csv").error


def test_finetuning_groups_count_as_training(command, tmp_path):
    clips = write_clip_list(tmp_path)
    network = CHECKPOINT_PATH.with_name("convolutional.npz")
    options = ("--epochs", 1, "--copies", 0, "--test", 1, "--validate", 2)
    assert not command("train", clips, "--finetune", network, *options).error
    output = command("evaluate", CHECKPOINT_PATH, clips, "--network", "build/tuned.npz").out
    assert "Not a test score" in output


def test_figure_of_another_program_is_backed_up(command, tmp_path):
    Figure().savefig("confusion.png")
    contents = Path("confusion.png").read_bytes()
    for _ in range(2):
        assert not command("evaluate", CHECKPOINT_PATH, write_clip_list(tmp_path), "-o", ".").error
    assert [path.read_bytes() for path in Path().glob("*.[0-9].png")] == [contents]
