"""The output and options of `spikegate run`."""

import json
from pathlib import Path

import numpy as np
import pytest

from quant import golden
from quant.ir import serialization
from tests.recordings import write_clip_list
from tests.sensing.a121_files import write_a121
from tests.spikegate.inference_inputs import CIR, CODES, IDENTITY, NETWORK, NETWORK_PATH


def run_json(command, *arguments, network=NETWORK_PATH):
    completed = command("run", *arguments, "--network", network, "--json")
    assert not completed.error
    return [json.loads(line) for line in completed.out.splitlines()]


def test_sample_without_output_spikes_is_undecided(command):
    serialization.save_network(IDENTITY, Path("n.npz"))
    np.savez("s.npz", x=np.array([[[0, 0]]]))
    assert run_json(command, "s.npz", network="n.npz") == [
        {"sample": 0, "class": None, "label": "undecided", "counts": [0, 0], "undecided": True}
        | {"file": "s.npz", "start": None, "stop": None}
    ]


@pytest.mark.parametrize(
    ("options", "starts"), [((), [30, 110, 190]), (("--front-end",), [30, 190])]
)
def test_results_include_packet_range(options, starts, command):
    np.save("a.npy", CIR)
    Path("c.csv").write_text("file,start,stop\na.npy,0,20\na.npy,30,400\n")
    records = run_json(command, "c.csv", *options)
    assert [(record["file"], record["start"], record["stop"]) for record in records] == [
        ("a.npy", start, start + 176) for start in starts
    ]
    text = command("run", "c.csv", *options, "--network", NETWORK_PATH, "--limit", 1).out
    assert text.endswith("a.npy packets 30 to 206\n") and text.count("\n") == 1


@pytest.mark.parametrize("options", [(), ("--front-end",)])
def test_subsweep_option_and_unknown_label(options, command):
    write_a121("a.h5", [np.hstack([0 * CIR, CIR])], point_counts=(4, 4))
    for subsweep, label in enumerate(["no activity", "closer"]):
        assert run_json(command, "a.h5", "--subsweep", subsweep, *options)[0]["label"] == label
    Path("c.csv").write_text("file,label,subsweep\na.h5,nearer,1\n")
    error = command("run", "c.csv", *options, "--network", NETWORK_PATH).error
    assert "the label 'nearer' of a.h5 is not one of the network's: away, closer" in error


def test_outputs_replace_only_files_of_the_same_kind(command, tmp_path):
    clips = write_clip_list(tmp_path, clip_count=1, group_count=1)
    np.savez("samples.npz", x=CODES)
    np.savez("results.npz", output=np.ones((1, 2, 3)))
    Path("notes.vcd").write_text("notes")
    for options, message in (
        (("--spikes", "away1.npy"), "is an input"),
        (("--spikes", "samples.npz"), "is not a spikes file"),
        (("--spikes", "results.npz"), "is not a spikes file"),
        (("--on", "rtl", "--waves", "notes.vcd"), "is not a waveform file"),
    ):
        assert message in command("run", clips, "--network", NETWORK_PATH, *options).error
    for _ in range(2):
        run_json(command, "samples.npz", "--spikes", "spikes.npz")
    *hidden, output = golden.run(NETWORK, CODES, spikes=True).spikes
    for actual, expected in zip(
        np.load("spikes.npz").values(), [*hidden, output[:, :, 0]], strict=True
    ):
        np.testing.assert_array_equal(actual, expected.astype(np.uint8), strict=True)
