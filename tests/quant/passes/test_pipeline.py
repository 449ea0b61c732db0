"""The output of every importer goes through the passes."""

from dataclasses import replace

import nir
import numpy as np
import pytest
import snntorch
import torch

from quant.importers.module import import_module
from quant.importers.nir_graph import import_nir
from quant.importers.scae import import_checkpoint
from quant.importers.settings import Stepping
from quant.passes import pipeline
from tests.checkpoints import SMALL, get_import_settings, make_active_model, save_state_dict
from tests.nir_files import write_nir_graph


def import_example_checkpoint(directory):
    path = save_state_dict(make_active_model(), directory / "m.pt")
    return import_checkpoint(path, get_import_settings(SMALL))


def import_example_nir(directory):
    nodes = {"a": nir.Linear(np.ones((2, 3))), "n": nir.IF(np.ones(2), np.ones(2))}
    path = write_nir_graph(directory / "g.nir", "input>a a>n n>output", **nodes)
    return import_nir(path, Stepping(1.0, "zero", 4))


def import_example_module(_directory):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(3, 2), snntorch.Leaky(0.9, init_hidden=True))
    return import_module(module, torch.ones(4, 2, 3))[0]


@pytest.mark.parametrize(
    "import_graph", [import_example_checkpoint, import_example_nir, import_example_module]
)
def test_added_pass_applies_to_every_importer(import_graph, tmp_path, monkeypatch):
    def mark_graph(graph):
        return replace(graph, silence_cause="marked")

    monkeypatch.setattr(pipeline, "PASSES", (*pipeline.PASSES, mark_graph))
    graph = import_graph(tmp_path)
    assert graph.silence_cause == "marked"
    assert not graph.batch_norms and not graph.poolings
