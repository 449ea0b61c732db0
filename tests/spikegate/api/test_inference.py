"""The arguments and results of `run`, `run_raw` and `read_samples`."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch

import spikegate
from quant import golden
from quant.ir.layers import Readout
from sensing import fixed_point, preprocessing
from spikegate.support.errors import UserError
from tests.spikegate.inference_inputs import CIR, CODES, IDENTITY, NETWORK, WORDS


def get_counts(answers):
    return [list(answer.result.counts) for answer in answers]


@pytest.mark.parametrize(
    "samples",
    [
        CODES.tolist(),
        list(CODES),
        CODES / 255,
        torch.tensor(CODES),
        torch.tensor(CODES / 255, requires_grad=True),
        list(torch.tensor(CODES / 255, requires_grad=True)),
        CODES[0],
    ],
)
def test_run_accepts_array_like_input(samples):
    expected = golden.run(NETWORK, CODES).counts.tolist()
    is_single = len(samples[0]) != 2
    assert get_counts(spikegate.run(NETWORK, samples)) == expected[: 1 if is_single else 2]


@pytest.mark.parametrize(
    "recordings",
    [WORDS, [WORDS], WORDS[None], WORDS.tolist(), WORDS * 1.0, torch.tensor(WORDS), CIR, [CIR]],
)
def test_run_raw_accepts_array_like_input(recordings):
    codes, _ = fixed_point.run_front_end(
        WORDS, fixed_point.FrontEndConfig.from_preprocessing(NETWORK.about.preprocessing)
    )
    answers = list(spikegate.run_raw(NETWORK, recordings))
    assert get_counts(answers) == golden.run(NETWORK, codes).counts.tolist()
    assert [(answer.start, answer.stop) for answer in answers] == [(0, 176), (160, 336)]


@pytest.mark.parametrize("function", ["run", "run_raw"])
@pytest.mark.parametrize(
    "value",
    [None, 3, "absent.npy", [], {}, [[1], [1, 2]], [None], np.empty(0), CODES[:0], WORDS[:9]],
)
def test_invalid_input_raises_at_the_call(function, value):
    with pytest.raises(UserError):
        getattr(spikegate, function)(NETWORK, value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: spikegate.run(NETWORK, CODES // 128), "only integers from 0 to 1"),
        (lambda: spikegate.run(CODES, NETWORK), "network must be"),
        (lambda: spikegate.run(NETWORK, CODES, preset="tiny"), "preset must be one of"),
        (lambda: spikegate.run_raw(NETWORK, WORDS / 32768), "whole numbers"),
        (lambda: spikegate.run_raw(NETWORK, WORDS.astype(int) * 99), "-32768 to 32767"),
        (lambda: spikegate.run_raw(NETWORK, iter([])), "is empty"),
        (lambda: spikegate.run_raw(NETWORK, WORDS, "gpu"), "cannot run on 'gpu'"),
        (lambda: spikegate.run_raw(NETWORK, WORDS, "rtl", preset="small"), "front end.*'small'"),
        (lambda: spikegate.read_samples(CIR, NETWORK), "path must name a file"),
        (lambda: spikegate.read_samples("a.npy", NETWORK, limit=0), "limit must be"),
    ],
)
def test_errors_name_the_argument(call, message):
    with pytest.raises(UserError, match=message):
        call()


def test_only_a_spike_count_readout_without_spikes_has_no_class():
    codes = np.array([[[0, 0]], [[1, 1]], [[0, 1]]])
    assert [answer.winner for answer in spikegate.run(IDENTITY, codes)] == [None, 0, 1]
    assert [result.winner for result in golden.classify_samples(IDENTITY, codes)] == [None, 0, 1]
    membrane_network = replace(IDENTITY, readout=Readout.MEMBRANE)
    counts = np.array([[0, 0], [-3, -1], [5, 1]])
    idle = np.array([False, False, True])
    assert golden.select_classes(membrane_network.readout, counts, idle).tolist() == [0, 1, -1]


@pytest.mark.parametrize("is_raw", [False, True])
def test_reading_allocates_less_than_the_recording(is_raw, tmp_path, monkeypatch):
    monkeypatch.setattr(preprocessing, "_READ_VALUES", 1 << 12)
    monkeypatch.setattr("sensing.clutter._READ_VALUES", 1 << 12)
    monkeypatch.setattr("sensing.streams._MAX_BLOCK_VALUES", 1 << 10)
    monkeypatch.setattr("sensing.cache._BLOCK_BYTES", 1 << 12)
    cir = np.tile(CIR, (100, 1))
    np.save(path := tmp_path / "a.npy", cir)
    function = spikegate.run_raw if is_raw else spikegate.read_samples
    tracemalloc.start()
    try:
        next(function(NETWORK, path)) if is_raw else function(path, NETWORK)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < cir.nbytes / 2
