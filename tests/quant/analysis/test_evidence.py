"""Export refuses a network whose output does not respond to its input."""

import nir
import numpy as np
import pytest
import torch

import spikegate
from spikegate.support.errors import UserError
from tests.nir_files import write_nir_graph
from tests.quant.linear_module import INPUT_SIZE, make_module


def test_output_that_is_silent_on_the_users_samples_is_refused():
    with pytest.raises(UserError, match=r"never fires on the example: .* Leaky 1 peaks at"):
        spikegate.export_module(make_module(4, threshold=3.0), torch.zeros(10, 64, INPUT_SIZE))


@pytest.mark.parametrize(
    ("output_node", "symptom"),
    [
        (nir.IF(np.ones(2), np.ones(2)), "never fires"),
        (nir.LI(np.ones(2), np.ones(2), np.ones(2)), "is constant"),
    ],
)
def test_nir_graph_with_the_wrong_time_step_is_refused(output_node, symptom, tmp_path):
    weights = np.random.default_rng(0).uniform(0, 0.5, (2, 6))
    nodes = {"a": nir.Linear(weights), "n": nir.IF(np.ones(2), np.ones(2)), "m": output_node}
    path = write_nir_graph(tmp_path / "g.nir", "input>a a>n n>m m>output", **nodes)
    with pytest.raises(UserError, match=f"output {symptom} .* of n peaks .* need --dt 1"):
        spikegate.export(path, stepping=spikegate.Stepping(1e-4, "zero", 30))
