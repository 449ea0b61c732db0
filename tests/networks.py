"""Integer networks and plans for tests."""

import math
from dataclasses import replace

import numpy as np

from quant.ir.input import InputLayout
from quant.ir.interpreter import extract_columns, run_layers
from quant.ir.layers import BINARY_RANGE, CODE_RANGE, SIGNED_RANGE, Conv, Dense, Readout, Reset
from quant.ir.network import Network, NetworkMetadata
from quant.ir.samples import get_code_dtype
from quant.packing.weight_image import Folding, TableLayout, compute_required_weight_bits
from rtl.plan import DenseParallelism, FoldedPlan, UnrolledPlan, list_row_counts, split_layers
from sensing.settings import PreprocessingConfig

_CANDIDATE_VALUES = 2_000_000
_MAX_CANDIDATE_COUNT = 5000

# Pairs of `reset` and `reset_delay` that cover every reset mechanism.
RESET_MODES = [
    (Reset.SUBTRACT, True),
    (Reset.SUBTRACT, False),
    (Reset.ZERO, True),
    (Reset.ZERO, False),
    (Reset.NONE, True),
    (Reset.SKIP, True),
    (Reset.SUBTRACT_ONCE, False),
]


def make_layer(kind, name, weights, bias=0, threshold=0, leak=0, **settings):
    weights = np.array(weights, np.int64)
    arrays = {"bias": bias, "threshold": threshold, "leak": leak}
    arrays = {
        key: np.resize(np.array(value, np.int64), len(weights)) for key, value in arrays.items()
    }
    return kind(name=name, weights=weights, **arrays, **settings)


def make_network(layout, *layers):
    labels = tuple(f"class {index}" for index in range(layers[-1].neuron_count))
    return Network(layout, layers, NetworkMetadata("a test", labels))


def chain_dense_layers(*layers):
    return make_network(InputLayout((layers[0].step_count, layers[0].input_count)), *layers)


def make_random_case(seed, *, sample_count=4, full_size=False, all_features=False):
    """Return a random network, and `sample_count` inputs on which every layer is active.

    `full_size` selects the shape of the paper's network. `all_features` adds the features that it
    does not use: other resets and input ranges, synaptic currents, recurrence, encoder steps and
    membrane readout. Tests depend on their seeds, so the order of the random draws must not change.
    """
    rng = np.random.default_rng(seed)

    def choose(*options):
        return options[rng.integers(len(options))]

    def make_random_layer(kind, name, neuron_count, fan_in, **settings):
        weight_limit = 32 if full_size else 2 ** (choose(2, 3, 5, 6, 8, 11) - 1)
        shift = choose(1, 4, 10, 12)
        unity = 1 << shift
        leaks = [
            0,
            unity,
            unity - 1,
            rng.integers(unity + 1),
            rng.integers(unity + 1, size=neuron_count),
        ]
        weights = rng.integers(-weight_limit, weight_limit, (neuron_count, fan_in))
        weights[0, 0] = weight_limit - 1  # every layer must depend on its input
        layer = make_layer(
            kind,
            name,
            weights,
            threshold=choose(0, weight_limit, rng.integers(4 * weight_limit, size=neuron_count)),
            leak=leaks[(seed + len(layers)) % len(leaks)],
            leak_shift=shift,
            reset=choose(Reset.SUBTRACT, Reset.SUBTRACT, Reset.ZERO, Reset.NONE),
            reset_delay=choose(True, True, False),
            **settings,
        )
        if not all_features:
            return layer
        reset = choose(layer.reset, Reset.SKIP, Reset.SUBTRACT_ONCE)
        reset_delay = {Reset.SKIP: True, Reset.SUBTRACT_ONCE: False}.get(reset, layer.reset_delay)
        extras = {"reset": reset, "reset_delay": reset_delay}
        if kind is Dense and choose(0, 1):
            extras["synaptic_leak"] = np.resize(choose(*leaks), neuron_count).astype(np.int64)
        if kind is Dense and layer.state_set_count == 1 and choose(0, 1, 1):
            extras["recurrent"] = rng.integers(
                -weight_limit, weight_limit, (neuron_count, neuron_count)
            )
        return replace(layer, **extras)

    layers = []
    low = 0
    step_count = 29 if full_size else choose(2, 5, 9)
    if (seed % 4 == 3 or (all_features and seed % 4)) and not full_size:
        layout = InputLayout((step_count, choose(1, 7, 12, 24)))
        high = 1
        input_count = layout.shape[1]
        state_set_count = 1
        first_dense_settings = {}
        if all_features:
            low, high = (BINARY_RANGE, SIGNED_RANGE, CODE_RANGE)[seed % 3]
            first_dense_settings["input_range"] = (low, high)
    else:
        channel_count = choose(1, 2, 3)
        window_count = choose(1, 2)
        row_count = choose(1, 3)
        length = choose(2, 6, 7, 16)
        neuron_counts = [choose(3, 8), choose(1, 2, 3)][choose(0, 0, 1) :]
        kernels = (1, 3, 3, 5, 9)
        if full_size:
            channel_count, window_count, row_count, length = 2, 8, 10, 64
            neuron_counts = [64, 2]
            kernels = (3,)
        layout = InputLayout(
            (channel_count, step_count * window_count, row_count, length),
            (*range(0, row_count, 2),),
        )
        high = 255
        for neuron_count in neuron_counts:
            kernel = choose(*kernels)
            settings = {
                "kernel": kernel,
                "length": length,
                "input_range": BINARY_RANGE if layers else CODE_RANGE,
            }
            conv_set_count = step_count * window_count * len(layout.rows)
            if all_features:
                settings["step_count"] = next(
                    divisor for divisor in (2, 3, 5) if step_count * window_count % divisor == 0
                )
                conv_set_count //= settings["step_count"]
            layers.append(
                make_random_layer(
                    Conv,
                    f"conv{len(layers)}",
                    neuron_count,
                    kernel * channel_count,
                    state_set_count=conv_set_count,
                    **settings,
                )
            )
            channel_count = neuron_count
        interleave = channel_count if full_size else choose(channel_count, channel_count, 1)
        input_count = len(layout.rows) * length * channel_count // interleave
        state_set_count = window_count * interleave
        first_dense_settings = {
            "interleave": interleave,
            "pool": 1 if input_count % 2 else choose(1, 2),
        }
    for neuron_count in (
        [64, 128] if full_size else [choose(1, 4, 6, 12) for _ in range(choose(1, 1, 2))]
    ):
        fan_in = input_count // first_dense_settings.get("pool", 1)
        layers.append(
            make_random_layer(
                Dense,
                f"dense{len(layers)}",
                neuron_count,
                fan_in,
                state_set_count=state_set_count,
                step_count=step_count,
                **first_dense_settings,
            )
        )
        input_count = neuron_count
        first_dense_settings = {}
    layers.append(
        make_random_layer(
            Dense,
            "out",
            4 if full_size else choose(1, 2, 5),
            input_count * state_set_count,
            step_count=step_count,
        )
    )

    codes = rng.integers(low, high + 1, (sample_count, *layout.shape), get_code_dtype((low, high)))
    network = make_network(layout, *calibrate_biases(layout, layers, codes))
    if all_features and seed % 2:
        network = replace(network, readout=Readout.MEMBRANE)
    return network, codes


def find_near_threshold_samples(network, samples_per_neuron, seed):
    """Return the `samples_per_neuron` random samples nearest to each first-layer threshold.

    The sums are wide, so unselected samples would not exercise the low bits of the comparison.
    """
    low, high = network.sample_range
    first_layer = network.layers[0]
    shape = (_CANDIDATE_VALUES // math.prod(network.layout.shape), *network.layout.shape)
    rng = np.random.default_rng(seed)
    codes = rng.integers(low, high + 1, shape, get_code_dtype((low, high)))[:_MAX_CANDIDATE_COUNT]
    (membranes,) = run_layers(network.layout, [first_layer], codes, membranes=[0]).membranes
    distances = np.abs(membranes - first_layer.threshold - 0.5).reshape(
        len(codes), -1, first_layer.neuron_count
    )
    return codes[distances.min(axis=1).argsort(axis=0, kind="stable")[:samples_per_neuron].ravel()]


def calibrate_biases(layout, layers, codes):
    """Return `layers` with biases at which about a third of the sums exceed the threshold."""
    stream = layout.flatten_samples(codes)
    calibrated = []
    for layer in layers:
        sums = extract_columns(layer, stream, np.float64) @ layer.weights.T
        quantile = np.quantile(sums, 0.67, axis=0).astype(np.int64)
        for bias in (
            layer.threshold - quantile,
            layer.threshold - quantile + 1,
            -quantile,
            -quantile + 1,
        ):
            candidate = replace(layer, bias=bias)
            spikes = run_layers(
                layout, [*calibrated, candidate], codes, spikes=[len(calibrated)]
            ).spikes[-1]
            if 0.02 < spikes.mean() < 0.9:
                break
        stream = spikes
        calibrated.append(candidate)
    return calibrated


def make_random_plan(network, seed, *, folded=False):
    rng = np.random.default_rng(seed)

    def choose_divisor(number):
        return int(
            rng.choice([candidate for candidate in range(1, number + 1) if number % candidate == 0])
        )

    if folded:
        convs, dense = split_layers(network)
        bits = (
            max(map(compute_required_weight_bits, layers), default=2) for layers in (convs, dense)
        )
        tables = (
            TableLayout(choose_divisor(layer.neuron_count), int(rng.integers(1, 6)))
            for layer in convs
        )
        return FoldedPlan(Folding(*bits, tuple(tables)))
    accumulator_counts = [
        choose_divisor(layer.neuron_count) for layer in network.layers if isinstance(layer, Dense)
    ]
    parallelism = (
        *(DenseParallelism(count, choose_divisor(count)) for count in accumulator_counts[:-1]),
        DenseParallelism(accumulator_counts[-1]),
    )
    return UnrolledPlan(parallelism, list_row_counts(network)[-1 if seed % 4 < 3 else 0])


def make_sensing_network(**settings):
    """Return a small network whose preprocessing is a `PreprocessingConfig` with `settings`."""
    defaults = {"packets": 8, "window_hop": 4, "rows": 3, "windows": 4, "bins": 5}
    preprocessing = PreprocessingConfig(**defaults | settings)
    _, window_count, row_count, length = shape = preprocessing.shape
    layout = InputLayout(shape, (*range(0, row_count, 2),))
    rng = np.random.default_rng(0)
    state_set_count = window_count * len(layout.rows)
    input_count = 3 * length * len(layout.rows)
    conv = {
        "kernel": 3,
        "length": length,
        "state_set_count": state_set_count,
        "input_range": CODE_RANGE,
    }
    dense = {"threshold": 9, "leak": 3, "leak_shift": 2, "step_count": window_count}
    layers = [
        make_layer(Conv, "conv", rng.integers(-9, 9, (3, 6)), **conv),
        make_layer(Dense, "hidden", rng.integers(-9, 9, (8, input_count)), **dense),
        make_layer(Dense, "out", rng.integers(-9, 9, (3, 8)), **dense),
    ]
    network = make_network(
        layout, *calibrate_biases(layout, layers, rng.integers(0, 256, (9, *shape)))
    )
    return replace(network, about=replace(network.about, preprocessing=preprocessing))
