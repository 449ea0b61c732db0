"""Oversized files are refused before they are read, and oversized networks on construction."""

import struct
from pathlib import Path

import h5py
import numpy as np
import pytest

import spikegate
from quant.ir.layers import Dense
from spikegate.support.errors import UserError
from tests.networks import chain_dense_layers, make_layer, make_sensing_network


def read_samples(path):
    spikegate.read_samples(path, make_sensing_network())


@pytest.mark.parametrize(
    ("name", "reader", "limit_gb"),
    [
        ("m.pt", spikegate.export, 2),
        ("n.npz", spikegate.load, 1),
        ("x.npz", read_samples, 16),
        ("r.mat", read_samples, 16),
        ("c.csv", read_samples, 0.1),
    ],
)
def test_oversized_files_are_refused(name, reader, limit_gb, tmp_path):
    with (tmp_path / name).open("wb") as file:
        file.truncate(int(limit_gb * 1.1e9))  # a sparse file
    with pytest.raises(UserError, match=f"{name}: holds .* GB, and the limit is {limit_gb} GB"):
        reader(tmp_path / name)


def test_limit_applies_to_uncompressed_size(tmp_path):
    np.savez_compressed(archive := Path(tmp_path, "n.npz"), a=[0])
    contents = bytearray(archive.read_bytes())
    struct.pack_into("<I", contents, contents.index(b"PK\1\2") + 24, 3 * 10**9)
    archive.write_bytes(contents)
    with pytest.raises(UserError, match="holds 3 GB"):
        spikegate.load(archive)
    with h5py.File(tmp_path / "r.mat", "w") as file:
        file.create_dataset("FRAMES/CIR", (500, 10**7), complex, chunks=True)
    with pytest.raises(UserError, match="holds 80 GB"):
        read_samples(tmp_path / "r.mat")


def test_oversized_networks_are_refused():
    with pytest.raises(UserError, match="d: 16,385 is over the limit of 16,384 weights a neuron"):
        chain_dense_layers(make_layer(Dense, "d", np.ones((1, 2**14 + 1))))
    with pytest.raises(UserError, match="neuron updates a sample"):
        chain_dense_layers(make_layer(Dense, "d", np.ones((10_000, 1)), step_count=60_000))
