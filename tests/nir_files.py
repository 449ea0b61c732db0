"""NIR graphs for tests, and a direct, unoptimized evaluation of their equations."""

import nir
import numpy as np

DT = 1e-3


def write_nir_graph(path, edges, **nodes):
    """Write `nodes` to `path`. `edges` has the form "input>a a>output"."""
    size = nodes["a"].weight.shape[1]
    nodes = {"input": nir.Input(np.array([size])), "output": nir.Output(np.array([1])), **nodes}
    pairs = [tuple(edge.split(">")) for edge in edges.split()]
    nir.write(path, nir.NIRGraph(nodes, pairs, type_check=False))
    return path


def evaluate_nir_graph(path, x, dt, reset):
    """Return the output summed over `x`, (steps, inputs). A cycle carries the previous spikes."""
    graph = nir.read(path, type_check=False)
    spikes, voltage, current = {}, {}, {}
    total = 0

    def evaluate_node(name, visited):
        node = graph.nodes[name]
        if isinstance(node, nir.Input):
            return step_input
        if name in visited:
            return spikes.get(name, np.zeros_like(node.r))
        node_input = sum(
            evaluate_node(source, (*visited, name))
            for source, target in graph.edges
            if target == name
        )
        if isinstance(node, (nir.Linear, nir.Affine)):
            return node.weight.astype(float) @ node_input + getattr(node, "bias", 0)
        if isinstance(node, (nir.Output, nir.Flatten)):
            return node_input
        v = voltage.get(name, 0)
        if isinstance(node, nir.CubaLIF):
            i = current.get(name, 0)
            node_input = current[name] = i + dt * (-i + node.w_in * node_input) / node.tau_syn
        if isinstance(node, nir.IF):
            v = v + dt * node.r * node_input
        else:
            tau = node.tau_mem if isinstance(node, nir.CubaLIF) else node.tau
            v = v + dt * (node.v_leak - v + node.r * node_input) / tau
        if isinstance(node, nir.LI):
            voltage[name] = v
            return v
        spikes[name] = (v > node.v_threshold).astype(float)
        voltage[name] = v - spikes[name] * (v if reset == "zero" else node.v_threshold)
        return spikes[name]

    for step_input in x:  # noqa: B007 (`evaluate_node` reads it)
        total = total + evaluate_node("output", ())
    return total
