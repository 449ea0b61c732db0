"""Checkpoints are read in their common layouts, without running pickled code."""

import re
from unittest.mock import patch

import numpy as np
import pytest
import safetensors.torch
import torch

from quant.importers import scae
from quant.importers.settings import Settings
from spikegate.support.errors import UserError
from tests.checkpoints import (
    SMALL,
    compute_counts,
    generate_inputs,
    get_import_settings,
    make_active_model,
)


def save_with_cuda_tags(state, path):
    with patch("torch.serialization.location_tag", return_value="cuda:0"):
        torch.save(state, path)
    assert b"cuda:0" in path.read_bytes()


def make_renaming_saver(old, new):
    return lambda state, path: torch.save(
        {re.sub(old, new, key): value for key, value in state.items()}, path
    )


def make_nesting_saver(key):
    return lambda state, path: torch.save({"epoch": 3, key: state}, path)


SAVERS = {
    **{
        f"{key}.pth": make_nesting_saver(key) for key in ("state_dict", "model", "model_state_dict")
    },
    "parallel.pt": make_renaming_saver("^", "module._orig_mod."),
    "partly compiled.pt": make_renaming_saver("^snn", "snn._orig_mod"),
    "cuda.pt": save_with_cuda_tags,
    "mem.ckpt": lambda state, path: torch.save(state | {"snn.lif_in.mem": torch.ones(4)}, path),
    "double.pt": lambda state, path: torch.save(
        {key: value.double() for key, value in state.items()}, path
    ),
    "m.safetensors": safetensors.torch.save_file,
}


@pytest.mark.parametrize("name", SAVERS)
def test_common_checkpoint_layouts_are_read(name, tmp_path):
    model, codes = make_active_model(), generate_inputs(SMALL)
    SAVERS[name](model.state_dict(), tmp_path / name)
    graph = scae.import_checkpoint(tmp_path / name, get_import_settings(SMALL))
    np.testing.assert_array_equal(graph.run(codes).counts, compute_counts(model, codes))


def test_legacy_format_is_refused(tmp_path):
    torch.save({"a": torch.ones(1)}, tmp_path / "m.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(UserError, match=r"before PyTorch 1\.6"):
        scae.import_checkpoint(tmp_path / "m.pt", Settings())


class FileCreatingPickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return (open, (str(self.path), "w"))


def test_pickled_code_never_runs(tmp_path):
    torch.save({"model": FileCreatingPickle(tmp_path / "marker")}, tmp_path / "m.pt")
    with pytest.raises(UserError, match=r"torch.save\(model.state_dict"):
        scae.import_checkpoint(tmp_path / "m.pt", Settings())
    assert not (tmp_path / "marker").exists()
