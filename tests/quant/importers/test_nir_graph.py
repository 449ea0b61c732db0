"""An imported NIR graph matches its equations, or is refused with the cause."""

import nir
import numpy as np
import pytest
import snntorch
import torch

import spikegate
from quant.importers.nir_graph import import_nir
from quant.importers.settings import Stepping
from spikegate.support.errors import UserError
from tests.modules import compute_snntorch_counts
from tests.nir_files import DT, evaluate_nir_graph, write_nir_graph

STEP_COUNT = 30
STEPPING = Stepping(DT, "zero", STEP_COUNT)
CHAIN = "input>a a>n n>output"


def make_neuron(kind, size, rng, **changes):
    values = {
        "r": rng.uniform(1, 3, size) / (DT * 4 if kind is nir.IF else 1),
        **dict.fromkeys(
            {nir.IF: [], nir.CubaLIF: ["tau_mem"]}.get(kind, ["tau"]),
            rng.uniform(1, 9, size) * DT,
        ),
    }
    if kind is nir.CubaLIF:
        values |= {"tau_syn": rng.uniform(1, 4, size) * DT, "w_in": rng.uniform(1, 2, size)}
    if kind is not nir.IF:
        values["v_leak"] = rng.normal(0, 0.3, size) * (kind is not nir.CubaLIF)
    if kind is not nir.LI:
        values["v_threshold"] = rng.uniform(0.3, 1, size)
    return kind(**values | changes)


def make_affine(neuron_count, input_count, rng):
    return nir.Affine(
        rng.normal(0.3, 0.6, (neuron_count, input_count)), rng.normal(0, 0.1, neuron_count)
    )


def assert_matches_equations(path, stepping):
    graph = import_nir(path, stepping)
    x = np.random.default_rng(0).random((4, *graph.layout.shape)) < 0.3
    expected = [evaluate_nir_graph(path, sample, stepping.dt, stepping.reset) for sample in x]
    assert np.any(expected)
    np.testing.assert_allclose(graph.run(x).counts, expected, atol=1e-9)


@pytest.mark.parametrize("reset", ["zero", "subtract"])
@pytest.mark.parametrize("last", [nir.LIF, nir.LI, None])
@pytest.mark.parametrize("first", [nir.IF, nir.LIF, nir.CubaLIF])
def test_float_graph_matches_nir_equations(first, last, reset, tmp_path):
    rng = np.random.default_rng(1)
    nodes = {
        "flat": nir.Flatten({"input": np.array([6])}, 0),
        "a": make_affine(5, 6, rng),
        "n": make_neuron(first, 5, rng),
        "back": nir.Linear(rng.normal(0, 0.5, (5, 5))),
        "b": make_affine(3, 5, rng),
    } | ({"m": make_neuron(last, 3, rng)} if last else {})
    edges = "input>flat flat>a a>n n>back back>n n>b " + ("b>m m>output" if last else "b>output")
    path = write_nir_graph(tmp_path / "g.nir", edges, **nodes)
    assert_matches_equations(path, Stepping(DT, reset, STEP_COUNT))


def test_scalar_parameters_and_subgraphs(tmp_path):
    rng = np.random.default_rng(0)
    weights = make_affine(5, 6, rng)
    scalar = nir.LIF(*map(np.float64, (3 * DT, 2.0, 0.0, 0.5, 0.0)))
    ports = {"input": nir.Input(np.array([5])), "output": nir.Output(np.array([5]))}
    inner = nir.NIRGraph(ports | {"n": scalar}, [("input", "n"), ("n", "output")], type_check=False)
    x = rng.random((3, STEP_COUNT, 6)) < 0.3
    expected = [
        evaluate_nir_graph(
            write_nir_graph(tmp_path / "a.nir", CHAIN, a=weights, n=scalar), sample, DT, "zero"
        )
        for sample in x
    ]
    for name, node in (("plain", scalar), ("nested", inner)):
        graph = import_nir(
            write_nir_graph(tmp_path / f"{name}.nir", CHAIN, a=weights, n=node), STEPPING
        )
        np.testing.assert_array_equal(graph.run(x).counts, expected)


RNG = np.random.default_rng(0)
LIF = make_neuron(nir.LIF, 2, RNG)


@pytest.mark.parametrize(
    ("edges", "nodes", "message"),
    [
        (CHAIN, {"n": nir.Delay(np.ones(2))}, "node n: Delay is not supported"),
        (CHAIN, {"n": make_neuron(nir.LIF, 3, RNG)}, "node n: tau must be 2 finite values"),
        (CHAIN, {"n": make_neuron(nir.LIF, 2, RNG, tau=np.full(2, DT / 2))}, "shorter than --dt"),
        (CHAIN, {"n": make_neuron(nir.LIF, 2, RNG, v_reset=np.ones(2))}, "v_reset other than 0"),
        (CHAIN, {"n": LIF, "a": nir.Linear(np.full((2, 2), np.nan))}, "node a: its weight"),
        (CHAIN + " input>output", {"n": LIF}, "node output is fed by input, n"),
        (CHAIN + " a>a", {"n": LIF}, "loop that holds no neuron"),
        (CHAIN + " a>m", {"n": LIF, "m": LIF}, "node m does not lead to the Output"),
        (CHAIN + " n>missing", {"n": LIF}, "missing"),
        (
            "input>a a>n n>m m>output",
            {"n": make_neuron(nir.LI, 2, RNG), "m": LIF},
            "must come last",
        ),
    ],
)
def test_unsupported_graph_is_refused(edges, nodes, message, tmp_path):
    with pytest.raises(UserError, match=message):
        import_nir(
            write_nir_graph(tmp_path / "g.nir", edges, **{"a": make_affine(2, 2, RNG)} | nodes),
            STEPPING,
        )


def test_stepping_options_are_required(tmp_path):
    with pytest.raises(UserError, match="does not store --reset, --steps"):
        import_nir(tmp_path / "g.nir", Stepping(DT))


def test_files_from_other_frameworks(reference):
    stepping = Stepping(1e-4, "zero", 256)
    assert_matches_equations(reference / "nir/braille_noDelay_bias_zero.nir", stepping)
    for name, message in (
        ("cnn_sinabs", "node 0: Conv2d"),
        ("braille_noDelay_bias_zero_subgraph", "node lif1.lif, which does not exist"),
    ):
        with pytest.raises(UserError, match=message):
            import_nir(reference / f"nir/{name}.nir", stepping)


@pytest.mark.parametrize("reset", ["zero", "subtract"])
@pytest.mark.parametrize("kind", ["Leaky", "Synaptic", "RLeaky"])
def test_reset_delay_reproduces_snntorch(kind, reset, tmp_path):
    torch.manual_seed(0)
    linear = torch.nn.Linear(6, 3, bias=False)
    linear.weight.data.uniform_(0, 0.8)
    options = {"Synaptic": {"alpha": 0.5}, "RLeaky": {"linear_features": 3}}.get(kind, {})
    module = getattr(snntorch, kind)(beta=0.5, reset_mechanism=reset, init_hidden=True, **options)
    # A decay of 0.5 is a time constant of 2 steps, and a gain of 2 cancels the Euler factor.
    tau = np.full(3, 2 * DT)
    gain = np.full(3, 2.0)
    zeros, ones = np.zeros(3), np.ones(3)
    nodes = {"a": nir.Linear(linear.weight.detach().numpy()), "n": nir.LIF(tau, gain, zeros, ones)}
    edges = CHAIN
    if kind == "Synaptic":
        nodes["n"] = nir.CubaLIF(tau, tau, gain, zeros, ones, w_in=gain)
    if kind == "RLeaky":
        nodes["back"] = nir.Affine(
            *(parameter.detach().numpy() for parameter in module.recurrent.parameters())
        )
        edges += " n>back back>n"
    path = write_nir_graph(tmp_path / "g.nir", edges, **nodes)
    stepping = Stepping(DT, reset, STEP_COUNT)

    x = torch.rand(STEP_COUNT, 20, 6).round()
    expected = compute_snntorch_counts(torch.nn.Sequential(linear, module), x)
    samples = x.transpose(0, 1)
    delayed = import_nir(path, stepping, reset_delay=True).run(samples.numpy()).counts
    np.testing.assert_array_equal(delayed, expected)
    settings = spikegate.Settings(reset_delay=True)
    assert spikegate.export(path, stepping=stepping, settings=settings).layers[0].reset_delay
