"""`spikegate train` preserves existing files, and reports invalid data and options in one line."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from quant.ir import serialization
from tests.model.helpers import CHECKPOINT_PATH
from tests.recordings import write_clip_list

ONE_EPOCH_OPTIONS = ("--epochs", 1, "--copies", 0)
SMALL_MODEL_OPTIONS = (*ONE_EPOCH_OPTIONS, "--hidden", "8,8")
NETWORK_PATH = CHECKPOINT_PATH.with_name("convolutional.npz")


def test_replaced_checkpoints_are_numbered_backups(command, tmp_path):
    clips = write_clip_list(tmp_path)
    versions = []
    for seed in range(3):
        result = command("train", clips, *SMALL_MODEL_OPTIONS, "--seed", seed, "-o", "m.pt")
        versions.append(Path("m.pt").read_bytes())
    assert "backup m.2.pt" in result.out
    assert [Path(name).read_bytes() for name in ("m.1.pt", "m.2.pt", "m.pt")] == versions
    assert len(set(versions)) == 3


def test_finetuning_preserves_its_input_and_previous_output(command, tmp_path):
    for name in ("n.npz", "t.npz"):
        shutil.copy(NETWORK_PATH, name)
    arguments = (
        "train",
        write_clip_list(tmp_path),
        *ONE_EPOCH_OPTIONS,
        "--finetune",
        "n.npz",
        "-o",
    )
    assert "is an input" in command(*arguments, "n.npz").error
    assert "backup t.1.npz" in command(*arguments, "t.npz").out
    assert Path("t.1.npz").read_bytes() == Path("n.npz").read_bytes()
    assert serialization.load_network("t.npz").about.tuning_groups == ("1",)


@pytest.mark.parametrize("alias", ["away1.npy", "sub/../away1.npy", "link.npy", "copy.npy"])
def test_same_clip_in_two_splits_is_rejected(alias, command, tmp_path):
    clips = write_clip_list(tmp_path)
    Path("sub").mkdir()
    Path("link.npy").symlink_to("away1.npy")
    shutil.copy("away1.npy", "copy.npy")
    clips.write_text(clips.read_text() + f"{alias},away,3,100,292\n")
    error = command("train", clips, *SMALL_MODEL_OPTIONS).error
    assert "same clip is in two splits" in error and f"{alias} (packets 100 to 292)" in error


def test_adjacent_clips_may_be_in_two_splits(command, tmp_path):
    clips = write_clip_list(tmp_path)
    clips.write_text(clips.read_text().replace("away,1,0,192", "away,3,0,192"))
    assert not command("train", clips, *SMALL_MODEL_OPTIONS).error


def test_label_typo_in_the_test_group_is_rejected(command, tmp_path):
    clips = write_clip_list(tmp_path)
    clips.write_text(clips.read_text().replace("away,3,0,", "awya,3,0,"))
    assert "no sample of awya" in command("train", clips, *SMALL_MODEL_OPTIONS).error


def test_one_file_per_gesture_is_trained_and_evaluated(command, tmp_path):
    write_clip_list(tmp_path)
    rows = ["file,label,group"]
    for index, path in enumerate(sorted(Path().glob("*.npy"))):
        np.save(path, np.load(path)[: 400 - 20 * index])
        rows.append(f"{path},{path.stem[:-1]},{path.stem[-1]}")
    Path("clips.csv").write_text("\n".join(rows))
    result = command("train", "clips.csv", "--epochs", 1, "--hidden", "8,8")
    assert not result.error and "Skipped" not in result.err
    assert "epoch 1: loss" in result.err
    assert "2 training samples of (2, 8, 4, 64)" in result.err
    assert "on 2 samples" in command("evaluate", "build/model.pt", "clips.csv").err


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *((option, "nan") for option in ("--learning-rate", "--clamp", "--tau", "--reconstruct")),
        *((option, "inf") for option in ("--count-scale", "--spike-penalty", "--clamp")),
        *((option, 0) for option in ("--learning-rate", "--hidden", "--windows", "--epochs")),
        *((option, 10**30) for option in ("--seed", "--copies", "--packets", "--batch")),
        ("--hidden", "100000,100000"),
        ("--hidden", f"{2**31 - 1},{2**31 - 1}"),
    ],
)
def test_out_of_range_option_is_named_in_one_line(option, value, command, tmp_path):
    result = command("train", write_clip_list(tmp_path), *ONE_EPOCH_OPTIONS, option, value)
    (line,) = (result.error if isinstance(result.error, str) else result.err).splitlines()
    assert result.error and option in line


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--arch", "mlp"), "unknown model 'mlp'"),
        (("--steps", 2), "5 windows do not divide into 2 steps"),
        (("--hidden", "a"), "--hidden cannot take 'a'"),
        (("--rows", 9), "preprocessing needs 9"),
        (("--windows", 50), "16 clips are shorter than a sample"),
    ],
)
def test_invalid_options_are_rejected(options, message, command, tmp_path):
    assert message in command("train", write_clip_list(tmp_path), *options).error


def raise_cuda_error(*_):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.\nGPU 0 has")


@pytest.mark.parametrize("allocate", [lambda *_: torch.empty(2**60), raise_cuda_error])
def test_out_of_memory_is_reported_in_one_line(allocate, command, tmp_path, monkeypatch):
    monkeypatch.setattr("model.training.loop.compute_loss", allocate)
    (line,) = command("train", write_clip_list(tmp_path), *SMALL_MODEL_OPTIONS).error.splitlines()
    assert "out of memory" in line and "--batch" in line


def test_divergence_writes_no_checkpoint(command, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "model.training.loop.compute_loss", lambda output, *_: output.scores.sum() * np.nan
    )
    assert (
        "diverged in epoch 1"
        in command("train", write_clip_list(tmp_path), *SMALL_MODEL_OPTIONS).error
    )
    assert not Path("build/model.pt").exists()
