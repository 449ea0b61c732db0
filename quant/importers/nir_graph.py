"""Converts a NIR file to a float graph, by forward Euler steps of its neurons' equations."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import nir
import numpy as np

from quant.importers.settings import Stepping
from quant.ir.graph import FloatGraph, make_linear_layer, select_reset
from quant.ir.input import InputLayout
from quant.ir.layers import BINARY_RANGE, Dense, Readout, Reset
from quant.ir.limits import check_layer_size
from quant.ir.network import NetworkMetadata
from quant.passes.pipeline import apply_passes
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError, wrap_read_errors

_MAX_GB = 1
_RESETS = {"zero": Reset.ZERO, "subtract": Reset.SUBTRACT_ONCE}
_NEURONS = (nir.IF, nir.LIF, nir.CubaLIF, nir.LI)
_IDENTITY_NODES = (nir.Input, nir.Output, nir.Flatten)


def import_nir(
    path: Path,
    stepping: Stepping,
    input_range: tuple[int, int] = BINARY_RANGE,
    labels: tuple[str, ...] | None = None,
    *,
    reset_delay: bool | None = None,
) -> FloatGraph:
    """Return the graph of the NIR file at `path`, after the passes.

    The largest code of `input_range` represents an input of 1. With `reset_delay`, neurons reset
    one step after a spike, as snnTorch's do by default.
    """
    options = {"--dt": stepping.dt, "--reset": stepping.reset, "--steps": stepping.steps}
    if missing := [option for option, value in options.items() if value is None]:
        raise UserError(f"{path}: NIR does not store {', '.join(missing)}; specify them")
    if (
        stepping.reset not in _RESETS
        or not 0 < (stepping.dt or 0) < math.inf
        or (stepping.steps or 0) < 1
    ):
        raise UserError("--reset must be zero or subtract, and --dt and --steps must be above 0")
    with wrap_read_errors(path, "a NIR file", _MAX_GB):
        try:
            with h5py.File(path) as file:
                graph = nir.dict2NIRNode(
                    _disable_type_check(nir.serialization.hdf2dict(file["node"]))
                )
        except (ValueError, AssertionError) as error:
            raise UserError(f"not a valid NIR graph: {error}") from None
        builder = _GraphBuilder(graph, stepping, input_range, bool(reset_delay))
        layers, readout = builder.build_layers()
    names = labels or tuple(map(str, range(layers[-1].neuron_count)))
    assumed = {"input": "spikes" if input_range == BINARY_RANGE else "values from 0 to 1"}
    if reset_delay is None:
        assumed["reset delay"] = "none; a graph from snnTorch's default neurons needs --reset-delay"
    silence_cause = f"--dt {stepping.dt:g} may be shorter than the step it was trained with"
    if any(isinstance(node, nir.IF) for node in builder.nodes.values()):
        silence_cause += "; IF neurons with r = 1, as Sinabs writes them, need --dt 1"
    layout = InputLayout((layers[0].step_count, layers[0].input_count))
    about = NetworkMetadata(path.name, names, assumed)
    return apply_passes(FloatGraph(layout, layers, about, readout, silence_cause))


def _disable_type_check(node: dict[str, Any]) -> dict[str, Any]:
    """Return `node` with NIR's type check disabled in it and in its subgraphs.

    The check fails on scalar parameters, and `nir.read` disables it only at the top level.
    """
    if "nodes" not in node:
        return node
    nodes = {name: _disable_type_check(child) for name, child in node["nodes"].items()}
    return node | {"nodes": nodes, "type_check": False}


@dataclass(frozen=True)
class _AffineSignal:
    """`constant` plus the sum of `terms[name] @ output` over neuron nodes and the input."""

    terms: dict[str, NumpyArray]
    constant: NumpyArray

    def apply_affine(self, weights: NumpyArray, bias: NumpyArray | float = 0.0) -> _AffineSignal:
        terms = {name: weights @ matrix for name, matrix in self.terms.items()}
        return _AffineSignal(terms, weights @ self.constant + bias)


class _GraphBuilder:
    """Composes the linear nodes between origins, which are the Input and the neuron nodes."""

    def __init__(
        self, graph: Any, stepping: Any, input_range: tuple[int, int], reset_delay: bool
    ) -> None:
        self.stepping = stepping
        self.input_range = input_range
        self.reset_delay = reset_delay
        self.nodes: dict[str, Any] = {}
        self.sources: dict[str, list[str]] = {}
        self.input_name, self.output_name = self._flatten_graph(graph, "")
        self.sizes = {
            self.input_name: math.prod(self.nodes[self.input_name].input_type["input"].tolist())
        }

    def _flatten_graph(self, graph: Any, prefix: str) -> tuple[str, str]:
        """Add the nodes of `graph` and its subgraphs. Return the names of its Input and Output."""
        endpoints = {}
        for key, node in sorted(graph.nodes.items()):
            name = prefix + key
            if isinstance(node, nir.NIRGraph):
                endpoints[key] = self._flatten_graph(node, f"{name}.")
            elif isinstance(node, (nir.Linear, nir.Affine, nir.Scale, *_NEURONS, *_IDENTITY_NODES)):
                self.nodes[name] = node
                self.sources[name] = []
                endpoints[key] = (name, name)
            else:
                raise UserError(f"node {name}: {type(node).__name__} is not supported")
        for edge in graph.edges:
            # An edge may name a node within a subgraph.
            (_, source), (target, _) = (endpoints.get(key, (prefix + key,) * 2) for key in edge)
            if missing_names := [name for name in (source, target) if name not in self.nodes]:
                raise UserError(f"an edge names node {missing_names[0]}, which does not exist")
            self.sources[target].append(source)
        ports = [
            [key for key in endpoints if isinstance(graph.nodes[key], kind)]
            for kind in (nir.Input, nir.Output)
        ]
        if list(map(len, ports)) != [1, 1]:
            raise UserError(f"the graph {prefix[:-1]} must have one Input and one Output")
        return prefix + ports[0][0], prefix + ports[1][0]

    def _order_nodes(self) -> list[str]:
        """Return the names of the Input, the neuron nodes and the Output, in chain order."""
        order = [self.output_name]
        while order[0] != self.input_name:
            predecessors = self._find_origins(order[0], ()) - {order[0]}
            if len(predecessors) != 1 or predecessors & {*order}:
                raise UserError(
                    f"node {order[0]} is fed by {', '.join(sorted(predecessors)) or 'nothing'}; "
                    "a layer can take only the previous layer and itself as input"
                )
            order.insert(0, predecessors.pop())
        if unused := [
            name
            for name, node in self.nodes.items()
            if isinstance(node, _NEURONS) and name not in order
        ]:
            raise UserError(f"node {unused[0]} does not lead to the Output")
        return order

    def build_layers(self) -> tuple[tuple[Dense, ...], Readout]:
        order = self._order_nodes()
        layers = []
        for previous_name, name in pairwise(order[:-1]):
            if isinstance(self.nodes[name], nir.LI) and name != order[-2]:
                raise UserError(f"node {name}: an LI emits no spikes, so it must come last")
            layers.append(self._build_layer(name, previous_name))
        if not layers:
            raise UserError("holds no neurons")
        output = self._compute_input(self.output_name)
        has_membrane_readout = isinstance(self.nodes[order[-2]], nir.LI)
        weights = output.terms[order[-2]]
        if output.constant.any() or not np.array_equal(weights, np.eye(len(weights))):
            if has_membrane_readout:
                raise UserError(f"node {order[-2]}: an LI must lead directly to the Output")
            layers.append(
                make_linear_layer(self.output_name, weights, output.constant, self.stepping.steps)
            )
            has_membrane_readout = True
        first_layer = replace(
            layers[0], weights=layers[0].weights / self.input_range[1], input_range=self.input_range
        )
        readout = Readout.MEMBRANE if has_membrane_readout else Readout.SPIKE_COUNT
        return (first_layer, *layers[1:]), readout

    def _is_origin(self, name: str) -> bool:
        return name == self.input_name or isinstance(self.nodes[name], _NEURONS)

    def _find_origins(self, name: str, visited: tuple[str, ...]) -> set[str]:
        """Return the origins that feed node `name` through linear nodes only."""
        if name in visited:
            raise UserError(f"node {name} is in a loop that holds no neuron")
        if not self.sources[name]:
            raise UserError(f"node {name} has no input")
        origin_sets = (
            {source} if self._is_origin(source) else self._find_origins(source, (*visited, name))
            for source in self.sources[name]
        )
        return set().union(*origin_sets)

    def _get_output_size(self, name: str) -> int:
        """Infer the size from the preceding weights, since neuron parameters may be scalars."""
        if name in self.sizes:
            return self.sizes[name]
        if weight_shape := np.shape(getattr(self.nodes[name], "weight", 0)):
            return weight_shape[0]
        forward_sources = (
            source
            for source in self.sources[name]
            if not self._is_origin(source) or source in self.sizes
        )
        return max(map(self._get_output_size, forward_sources), default=0)

    def _compute_input(self, name: str) -> _AffineSignal:
        signals = [self._compute_output(source) for source in self.sources[name]]
        if len({len(signal.constant) for signal in signals}) > 1:
            raise UserError(f"node {name}: its inputs differ in size")
        origins = {origin for signal in signals for origin in signal.terms}
        terms = {
            origin: np.sum(
                [signal.terms[origin] for signal in signals if origin in signal.terms], axis=0
            )
            for origin in origins
        }
        return _AffineSignal(terms, np.sum([signal.constant for signal in signals], axis=0))

    def _compute_output(self, name: str) -> _AffineSignal:
        if self._is_origin(name):
            check_layer_size(name, self.sizes[name], self.sizes[name])
            return _AffineSignal({name: np.eye(self.sizes[name])}, np.zeros(self.sizes[name]))
        node = self.nodes[name]
        signal = self._compute_input(name)
        size = len(signal.constant)
        if isinstance(node, _IDENTITY_NODES):
            return signal
        if isinstance(node, nir.Scale):
            return signal.apply_affine(np.diag(self._read_vector(name, "scale", size)))
        weights = np.asarray(node.weight, np.float64)
        if weights.ndim != 2 or weights.shape[1] != size or not np.isfinite(weights).all():
            raise UserError(f"node {name}: its weight must be finite, of shape (neurons, {size})")
        return signal.apply_affine(weights, self._read_vector(name, "bias", len(weights)))

    def _read_vector(self, name: str, field_name: str, size: int) -> NumpyArray:
        """Return `size` values of `field_name` of node `name`, or zeros if it has no such field."""
        values = np.ravel(getattr(self.nodes[name], field_name, 0.0)).astype(np.float64)
        if len(values) not in (1, size) or not np.isfinite(values).all():
            raise UserError(f"node {name}: {field_name} must be {size} finite values, or one")
        return np.resize(values, size)

    def _build_layer(self, name: str, previous_name: str) -> Dense:
        node = self.nodes[name]
        dt = self.stepping.dt
        size = self.sizes[name] = self._get_output_size(name)
        signal = self._compute_input(name)
        if isinstance(node, nir.LI) and name in signal.terms:
            raise UserError(f"node {name}: an LI emits no spikes, so it cannot feed itself")

        def read_field(key: str) -> NumpyArray:
            return self._read_vector(name, key, size)

        def compute_rate(key: str) -> NumpyArray:
            # Time constants are stored in 32 bits, so one that equals dt may fall just below it.
            if (read_field(key) < dt * (1 - 1e-6)).any():
                raise UserError(f"node {name}: {key} is shorter than --dt")
            return (dt / read_field(key)).clip(max=1)

        is_cuba = isinstance(node, nir.CubaLIF)
        decay_rate = (
            np.zeros(size)
            if isinstance(node, nir.IF)
            else compute_rate("tau_mem" if is_cuba else "tau")
        )
        gain = read_field("r") * (dt if isinstance(node, nir.IF) else decay_rate)
        if is_cuba:
            gain *= compute_rate("tau_syn") * read_field("w_in")
        for key in ("v_reset", "v_leak") if is_cuba else ("v_reset",):
            if read_field(key).any():
                raise UserError(f"node {name}: a {key} other than 0 is not supported")
        if read_field("v_threshold").min() < 0:
            raise UserError(f"node {name}: a negative v_threshold is not supported")
        signal = signal.apply_affine(np.diag(gain), decay_rate * read_field("v_leak"))
        layer = Dense(
            name=name,
            weights=signal.terms[previous_name],
            bias=signal.constant,
            threshold=read_field("v_threshold"),
            leak=1 - decay_rate,
            reset=Reset.NONE if isinstance(node, nir.LI) else _RESETS[self.stepping.reset],
            reset_delay=False,
            synaptic_leak=1 - compute_rate("tau_syn") if is_cuba else None,
            recurrent=signal.terms.get(name),
            step_count=self.stepping.steps,
        )
        if self.reset_delay and not isinstance(node, nir.LI):
            layer = replace(layer, reset_delay=True)
            layer = replace(layer, reset=select_reset(layer, self.stepping.reset))
        return layer
