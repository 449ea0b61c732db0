"""Stored keys are stable, and errors in corrupt or malformed checkpoints name the field."""

import zipfile

import pytest
import torch

from model.training import checkpoint
from quant.importers import scae
from quant.importers.settings import Settings
from spikegate.support.errors import UserError
from tests.model.helpers import CHECKPOINT_PATH, DELETED, save_modified_record

READERS = (checkpoint.load_checkpoint, lambda path: scae.import_checkpoint(path, Settings()))


def iter_key_paths(record, prefix=()):
    for key, value in record.items():
        yield (*prefix, key)
        if isinstance(value, dict):
            yield from iter_key_paths(value, (*prefix, key))


def test_saving_preserves_every_stored_key_and_value(tmp_path):
    checkpoint.save_checkpoint(*checkpoint.load_checkpoint(CHECKPOINT_PATH), tmp_path / "m.pt")
    original = torch.load(CHECKPOINT_PATH)["spikegate"]
    saved = torch.load(tmp_path / "m.pt")["spikegate"]
    assert saved.pop("preprocessing").items() >= original.pop("preprocessing").items()
    assert saved == original | {"version": 2}


def test_type_error_names_the_field(tmp_path):
    record = torch.load(CHECKPOINT_PATH)
    for key_path in iter_key_paths(record["spikegate"], ("spikegate",)):
        path = save_modified_record(record, key_path, [None], tmp_path / "m.pt")
        for read_checkpoint in READERS:
            with pytest.raises(UserError, match=".".join(key_path)):
                read_checkpoint(path)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("architecture.kind", DELETED, "architecture.kind is missing"),
        ("architecture.kind", "mlp", "architecture.kind is invalid"),
        ("architecture.pool_stride", (0, 2), "pool_stride is invalid"),
        ("architecture.tau", float("nan"), "tau is invalid"),
        ("architecture.depth", 3, "unknown key 'depth'"),
        ("labels", ("a",), "labels must hold 2 distinct names"),
        ("labels", ("a", "a"), "labels must hold 2 distinct names"),
        ("preprocessing.windows", 11, "architecture.shape is"),
        ("training.split.test", DELETED, "split.test is missing"),
        ("version", 99, "needs a newer spikegate"),
    ],
)
@pytest.mark.parametrize("read_checkpoint", READERS)
def test_invalid_value_error_names_the_field(key, value, message, read_checkpoint, tmp_path):
    key_path = ("spikegate", *key.split("."))
    with pytest.raises(UserError, match=message):
        read_checkpoint(
            save_modified_record(torch.load(CHECKPOINT_PATH), key_path, value, tmp_path / "m.pt")
        )


@pytest.mark.parametrize("name", ["m.pt", "m.bin", "m", "m.safetensors"])
def test_crc_is_checked_for_any_suffix(name, tmp_path):
    contents = bytearray(CHECKPOINT_PATH.read_bytes())
    (tmp_path / name).write_bytes(contents)
    checkpoint.load_checkpoint(tmp_path / name)
    with zipfile.ZipFile(CHECKPOINT_PATH) as archive:
        tensors = [archive.read(member) for member in archive.namelist() if "/data/" in member]
    contents[contents.index(max(tensors, key=len))] ^= 1
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(UserError, match="fails its CRC check"):
        checkpoint.load_checkpoint(tmp_path / name)
