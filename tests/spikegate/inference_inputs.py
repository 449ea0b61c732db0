"""The networks and inputs that the tests of `run` and `run_raw` share."""

from pathlib import Path

import numpy as np

import spikegate
from quant.ir.layers import Dense
from sensing import fixed_point
from tests.networks import chain_dense_layers, make_layer
from tests.recordings import generate_noise

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "formats/version1"
NETWORK_PATH = FIXTURE_DIRECTORY / "convolutional.npz"
NETWORK = spikegate.load(NETWORK_PATH)
CODES = np.load(FIXTURE_DIRECTORY / "inputs.npz")["convolutional"][:2]
CIR = (
    generate_noise(400, 4) / 10 + np.outer(np.exp(0.9j * np.arange(400)), [0, 200, 0, 0])
).round()
WORDS = fixed_point.digitize_recording(CIR, NETWORK.about.preprocessing)
IDENTITY = chain_dense_layers(make_layer(Dense, "d", np.eye(2, dtype=int)))
