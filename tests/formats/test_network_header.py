"""Every malformed field of a network file's header is refused with a `UserError`."""

import json
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest

import spikegate
from quant.ir import serialization
from spikegate.support.errors import UserError

FIXTURE = Path(__file__).with_name("version1") / "convolutional.npz"
MISSING = object()
OPTIONAL_KEYS = ("noise_floor", "clamped_fraction")
WRONG_TYPES = ([[None]], {"x": None})
OTHER_VALUES = (None, True, -1, 0, 10**30, 0.5, float("nan"), "text", [], [1], {})


def read_archive(path):
    members = dict(np.load(path))
    return json.loads(members.pop("spikegate").item()), members


def write_archive(path, header, members):
    np.savez(path, **members, spikegate=np.array(json.dumps(header).encode()))
    return path


def iter_key_paths(value, prefix=()):
    children = value.items() if isinstance(value, dict) else enumerate(value[:1])
    for key, child in children:
        yield (*prefix, key)
        if isinstance(child, (dict, list)):
            yield from iter_key_paths(child, (*prefix, key))


def replace_field(header, key_path, value):
    parent = modified = deepcopy(header)
    for key in key_path[:-1]:
        parent = parent[key]
    if value is MISSING:
        del parent[key_path[-1]]
    else:
        parent[key_path[-1]] = value
    return modified


@pytest.fixture
def current_archive(tmp_path):
    serialization.save_network(spikegate.load(FIXTURE), tmp_path / "current.npz")
    return read_archive(tmp_path / "current.npz")


def test_missing_or_mistyped_field_is_named(current_archive, tmp_path):
    header, members = current_archive
    key_paths = [path for path in iter_key_paths(header) if isinstance(path[-1], str)]
    assert len(key_paths) > 45
    for key_path in key_paths:
        for value in (*WRONG_TYPES, *([] if key_path[-1] in OPTIONAL_KEYS else [MISSING])):
            path = write_archive(
                tmp_path / "n.npz", replace_field(header, key_path, value), members
            )
            with pytest.raises(UserError, match=f"field header.*{key_path[-1]}"):
                spikegate.load(path)


def test_any_field_value_gives_a_usable_network_or_a_named_cause(current_archive, tmp_path):
    header, members = current_archive
    fingerprints, messages = set(), set()
    for key_path in iter_key_paths(header):
        for value in OTHER_VALUES:
            path = write_archive(
                tmp_path / "n.npz", replace_field(header, key_path, value), members
            )
            try:
                fingerprints.add(spikegate.load(path).fingerprint)
            except UserError as error:
                messages.add(str(error))
    assert fingerprints == {header["fingerprint"]}
    assert [message for message in messages if "damaged" in message or "\n" in message] == []


def test_version_1_integer_labels_and_empty_evidence_are_migrated(tmp_path):
    header, members = read_archive(FIXTURE)
    header["about"]["labels"] = [7, 8]
    network = spikegate.load(write_archive(tmp_path / "n.npz", header, members))
    assert network.about.labels == ("7", "8")
    assert (network.distance.clear_samples, network.distance.class_agreement) == (0, None)
