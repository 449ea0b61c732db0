"""`spikegate export`, and the errors of the commands that read its output."""

import json
from pathlib import Path

import numpy as np
import pytest

from quant import golden
from quant.ir import serialization
from tests.checkpoints import (
    SMALL,
    compute_counts,
    generate_inputs,
    make_active_model,
    save_state_dict,
)
from tests.networks import make_random_case

SIZE_OPTIONS = ("--windows", 24, "--rows", 4, "--packets", 16)
CODES = generate_inputs(SMALL)
NETWORK_PATH = Path("build/network.npz")


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """Return a directory with the checkpoint m.pt and the samples s.npz."""
    directory = tmp_path_factory.mktemp("inputs")
    model = make_active_model()
    save_state_dict(model, directory / "m.pt")
    np.savez(directory / "s.npz", x=CODES / 255, counts=compute_counts(model, CODES))
    return directory


@pytest.fixture(autouse=True)
def copy_inputs(input_directory, tmp_path):
    for path in input_directory.iterdir():
        path.copy_into(tmp_path)


def test_export_then_run(command):
    exported = command("export", "m.pt", *SIZE_OPTIONS, "--labels", "[b]a, b,c", "--check", "s.npz")
    network = serialization.load_network(NETWORK_PATH)
    assert not exported.error
    for text in ("Assumed encoder steps: 1", "fc_hidden", "on s.npz", network.fingerprint):
        assert text in exported.out

    completed = command("run", "s.npz", "s.npz", "--json", "--limit", 14, "--spikes", "spikes.npz")
    trace = golden.run(network, np.concatenate([CODES, CODES[:2]]), spikes=True)
    assert [json.loads(line) for line in completed.out.splitlines()] == [
        {
            "sample": index,
            "class": counts.argmax(),
            "label": ("[b]a", "b", "c")[counts.argmax()],
            "counts": counts.tolist(),
            "undecided": (counts == counts.max()).sum() > 1,
            "file": "s.npz",
            "start": None,
            "stop": None,
        }
        for index, counts in enumerate(trace.counts)
    ]
    assert "m.pt" in completed.err and network.fingerprint in completed.err
    saved = np.load("spikes.npz")
    assert list(saved) == ["enc_conv1", "enc_conv2", "fc_in", "fc_hidden", "output"]
    np.testing.assert_array_equal(saved["output"], trace.spikes[-1][:, :, 0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("export", "absent.pt"), "absent.pt: no such file"),
        (("export", "cut.pt"), "cut.pt: truncated"),
        (("export", "s.npz"), "not a PyTorch checkpoint"),
        (("export", "text"), "not a PyTorch checkpoint"),
        (
            ("export", "m.pt", *SIZE_OPTIONS, "--check", "s.npz", "--encoder-steps", 2),
            "counts differ",
        ),
        (
            ("export", "m.pt", *SIZE_OPTIONS, "--check", "s.npz", "--no-reset-delay"),
            "counts differ",
        ),
        (("export", "m.pt", *SIZE_OPTIONS, "--labels", "a,b"), "2 labels for 3 classes"),
        (("export", "m.pt", *SIZE_OPTIONS, "--pool-kernel", "2,1,4"), "takes 1,ROWS,PACKETS"),
        (("export", "m.pt", *SIZE_OPTIONS, "--conv-bits", 1), "2 to 16 bits"),
        (("export", "m.pt", *SIZE_OPTIONS, "-o", "m.pt"), "would be overwritten"),
        (("export", "m.pt", *SIZE_OPTIONS, "-o", "s.npz"), "is not a network file"),
        (("export", "m.pt", *SIZE_OPTIONS, "--labels", "a,b,a"), "'a' is given twice"),
        (("export", "m.pt", *SIZE_OPTIONS, "--dense-bits", 2), "--waive-limits"),
        (("export", "m.pt", *SIZE_OPTIONS, "-o", "build"), "is a directory"),
        (("export", "m.pt", *SIZE_OPTIONS, "-o", "text/net.npz"), "text"),
        (("run", "s.npz"), "the network takes"),
        (("run", "s.npz", "--network", "m.pt"), "not a network file"),
        (("export", "m.pt", *SIZE_OPTIONS, "--dt", 1), "are for NIR files"),
        (("build",), "one of --board, --ip and --asic"),
        (("build", "--asic"), "--asic and --liberty must be given together"),
        (("build", "--board", "ulx3s", "net.npz"), "a network goes after --network"),
        (
            ("export", "m.pt", *SIZE_OPTIONS, "--windows", 10**9),
            "over the limit of 16,777,216 values",
        ),
        (("build", "--board", "ulx3s", "--front-end"), "feeds a convolutional encoder"),
        (("build", "--board", "arty"), "no board 'arty'"),
        (("build", "--board", "ulx3s", "--clock", 120), "cannot make 120 MHz"),
    ],
)
def test_invalid_arguments_modify_no_file(arguments, message, command):
    Path("cut.pt").write_bytes(Path("m.pt").read_bytes()[:5000])
    Path("text").write_text("hello\n")
    serialization.save_network(make_random_case(3)[0], NETWORK_PATH)
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    error = command(*arguments).error
    assert message in error and "\n" not in error
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
