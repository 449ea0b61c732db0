import math
from dataclasses import dataclass

import pytest

from spikegate.support.errors import UserError
from spikegate.support.schema import (
    Field,
    FiniteFloat,
    PositiveInteger,
    Schema,
    read_format_version,
)


@dataclass(frozen=True)
class Neuron:
    decay: float


@dataclass(frozen=True)
class Layer:
    neuron_count: int
    neuron: Neuron | None
    name: str | None = None


LAYER_SCHEMA = Schema(
    Layer,
    Field("neurons", PositiveInteger, attribute="neuron_count"),
    Field("neuron", Schema(Neuron, Field("decay", FiniteFloat)), nullable=True),
    Field("name", str, optional=True),
)


@pytest.mark.parametrize(
    ("layer", "stored"),
    [
        (Layer(3, Neuron(0.5), "a"), {"neurons": 3, "neuron": {"decay": 0.5}, "name": "a"}),
        (Layer(3, None), {"neurons": 3, "neuron": None}),
    ],
)
def test_round_trip_uses_the_stored_keys_in_order(layer, stored):
    assert list(LAYER_SCHEMA.encode(layer).items()) == list(stored.items())
    assert LAYER_SCHEMA.decode(stored, "layer") == layer


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ([], "layer must be a mapping, not list"),
        ({"neurons": 3}, "layer.neuron is missing"),
        ({"neurons": 3, "neuron": None, "size": 1}, "layer has the unknown key 'size'"),
        ({"neurons": 0, "neuron": None}, "layer.neurons is invalid"),
        ({"neurons": 2**31, "neuron": None}, "layer.neurons is invalid"),
        ({"neurons": True, "neuron": None}, "layer.neurons is invalid"),
        ({"neurons": None, "neuron": None}, "layer.neurons is invalid"),
        ({"neurons": 3, "neuron": {"decay": math.nan}}, "layer.neuron.decay is invalid"),
    ],
)
def test_invalid_record_names_the_field(stored, message):
    with pytest.raises(UserError, match=message):
        LAYER_SCHEMA.decode(stored, "layer")


@pytest.mark.parametrize("version", [1, 2])
def test_supported_version_is_returned(version):
    assert read_format_version({"version": version}, "header", latest_version=2) == version


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({}, "header.version is missing"),
        ({"version": "1"}, "header.version is invalid"),
        ({"version": 3}, "version 3 needs a newer spikegate"),
    ],
)
def test_unsupported_version_is_refused(stored, message):
    with pytest.raises(UserError, match=message):
        read_format_version(stored, "header", latest_version=2)
