"""Converts a live snnTorch module to a float graph, and verifies the graph by running both."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from quant.importers.module_layers import add_neurons, extract_affine_map, get_spike_value
from quant.importers.readout import Observation, ReadoutMatcher
from quant.importers.tracing import NEURONS, Call, Tracer
from quant.ir.graph import FloatGraph, make_linear_layer
from quant.ir.input import InputLayout
from quant.ir.interpreter import run_layers
from quant.ir.layers import Dense, Readout
from quant.ir.network import NetworkMetadata
from quant.ir.samples import Samples
from quant.passes.pipeline import apply_passes
from quant.quantization.input_scale import infer_input_coding
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError

# Converts the module's input to (samples, steps, values).
type _InputAdapter = Callable[[Tensor], NumpyArray]

_NOISE_SCALES = 2.0 ** np.arange(13)
_MIN_TRIAL_COUNT = 7  # the example, and noise of up to 4 times full scale


def import_module(
    module: nn.Module,
    example: Tensor,
    readout: Readout | None = None,
    labels: tuple[str, ...] | None = None,
) -> tuple[FloatGraph, Samples]:
    """Return the graph after the passes, and `example` as its samples.

    `module` is not modified. If `readout` is None, it is inferred from what `forward` returns.
    """
    if not isinstance(module, nn.Module):
        raise UserError(f"module must be a torch.nn.Module, not {type(module).__name__}")
    example = _convert_example(example)
    tracer = Tracer(module, example)
    calls = tracer.run(example).calls
    stages, output_calls = _split_stages(calls)
    step_count = sum(call.name == stages[0][-1].name for call in calls)
    adapt_input = _select_input_adapter(example, stages[0], step_count)
    stream = adapt_input(example)

    layers: list[Dense] = []
    input_size = stream.shape[-1]
    spike_value = 1.0
    for stage in stages:
        weights, bias = extract_affine_map(stage, input_size)
        layer = make_linear_layer(stage[-1].name, weights * spike_value, bias, step_count)
        layers.append(add_neurons(layer, stage[-1]))
        input_size = len(weights)
        spike_value = get_spike_value(stage[-1])
    if output_layer := _build_output_layer(output_calls, input_size, spike_value, step_count):
        layers.append(output_layer)
        readout = Readout.MEMBRANE

    layout = InputLayout(stream.shape[1:])
    readout = _verify_layers(tracer, example, adapt_input, layout, layers, readout)
    if spike_value != 1 and readout is Readout.SPIKE_COUNT:
        raise UserError(
            f"{layers[-1].name}: graded_spikes_factor must be 1 where spikes are counted"
        )

    input_range, full_scale = infer_input_coding(stream)
    codes_per_unit = input_range[1] / full_scale
    weights = layers[0].weights / codes_per_unit
    layers[0] = replace(layers[0], weights=weights, input_range=input_range)
    about = NetworkMetadata(
        type(module).__name__,
        labels or tuple(map(str, range(layers[-1].neuron_count))),
        {"input": f"{input_range[0]} to {input_range[1]}, as in the example"},
        input_full_scale=full_scale,
    )
    graph = apply_passes(FloatGraph(layout, tuple(layers), about, readout))
    return graph, Samples("the example", stream * codes_per_unit)


def _convert_example(example: Any) -> Tensor:
    try:
        tensor = torch.as_tensor(example).detach().cpu().to_dense()
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"example must be one tensor or array of numbers: {error}") from None
    if tensor.ndim < 2 or not tensor.numel():
        raise UserError(f"example has shape {tuple(tensor.shape)}; it must be a batch of inputs")
    if tensor.is_complex() or not tensor.isfinite().all():
        raise UserError("example contains NaN, infinite or complex values")
    return tensor.double()


def _split_stages(calls: Sequence[Call]) -> tuple[list[list[Call]], list[Call]]:
    """Return each neuron's first call with the calls that feed it, and the calls after the last.

    Of the calls after the last neuron, only those that are made in every step are returned.
    """
    neuron_indices = [index for index, call in enumerate(calls) if isinstance(call.module, NEURONS)]
    if not neuron_indices:
        raise UserError("the module called no Leaky, Synaptic or RLeaky")
    call_names = [call.name for call in calls]
    step_count = call_names.count(call_names[neuron_indices[0]])
    trailing_calls = calls[neuron_indices[-1] + 1 :]
    output_calls = [call for call in trailing_calls if call_names.count(call.name) >= step_count]
    output_names = [call.name for call in output_calls]

    stages: dict[str, list[Call]] = {}
    for start, stop in zip([-1, *neuron_indices], neuron_indices, strict=False):
        name = call_names[stop]
        names = call_names[start + 1 : stop + 1]
        first_stage = stages.setdefault(name, list(calls[start + 1 : stop + 1]))
        first_names = [call.name for call in first_stage]
        # A step may omit what was computed before the loop, and follows the last step's output.
        if names not in (first_names, [name], [*output_names, name], [*output_names, *first_names]):
            raise UserError(
                f"{name} is used twice in a step, or behind different modules in different "
                f"steps: first {', '.join(first_names[:-1]) or 'none'}, and then "
                f"{', '.join(names[:-1]) or 'none'}"
            )
    for name in stages:
        if call_names.count(name) != step_count:
            extra_name = max(stages, key=call_names.count)
            raise UserError(f"{extra_name} is used twice in a step, or {name} not in every step")
    return list(stages.values()), output_calls


def _build_output_layer(
    calls: Sequence[Call], input_size: int, spike_value: float, step_count: int
) -> Dense | None:
    """Return the linear map after the last neuron as a layer, or None if it is the identity."""
    if not calls:
        return None
    weights, bias = extract_affine_map(calls, input_size)
    if np.array_equal(weights, np.eye(input_size)) and not bias.any():
        return None
    return make_linear_layer(calls[-1].name, weights * spike_value, bias, step_count)


def _select_input_adapter(example: Tensor, stage: Sequence[Call], step_count: int) -> _InputAdapter:
    """Find the step axis of `example` by comparing it with the input of the first `stage`."""
    first_call = stage[0]
    first_input = first_call.input.flatten()

    def is_first_input(x: Tensor) -> bool:
        return x.numel() == first_input.numel() and torch.equal(x.flatten(), first_input)

    def flatten_values(x: Tensor) -> NumpyArray:
        return x.reshape(*x.shape[:2], -1).numpy()

    if example.ndim > 2:
        # The first modules may take all steps at once, and a later one then takes one step.
        is_split = step_count == 1 or any(
            source.output.numel() == step_count * sink.input.numel()
            for source, sink in pairwise(stage)
        )
        is_whole = is_split and is_first_input(example)
        if len(example) == step_count and (is_first_input(example[0]) or is_whole):
            return lambda x: flatten_values(x.transpose(0, 1))
        if example.shape[1] == step_count and (is_first_input(example[:, 0]) or is_whole):
            return flatten_values
    if is_first_input(example):  # the same input in every step
        return lambda x: flatten_values(x[:, None]).repeat(step_count, axis=1)
    raise UserError(
        f"{first_call.name} does not get the example as it is, a step at a time; give an example "
        "of shape (steps, batch, ...), and do any encoding outside the module"
    )


def _verify_layers(
    tracer: Tracer,
    example: Tensor,
    adapt_input: _InputAdapter,
    layout: InputLayout,
    layers: list[Dense],
    requested_readout: Readout | None,
) -> Readout:
    """Compare `layers` with the module, and return the readout that `forward` computes.

    The inputs are `example`, then noise of growing amplitude until each layer has fired and reset.
    """
    indices = range(len(layers))
    matcher = ReadoutMatcher()
    silent_names = [layer.name for layer in layers]
    for trial_count, x in enumerate(_iter_trial_inputs(example), 1):
        execution = tracer.run(x)
        stream = adapt_input(x)
        trace = run_layers(layout, layers, stream, spikes=indices, membranes=indices)
        calls_by_name: dict[str, list[Call]] = {}
        for call in execution.calls:
            calls_by_name.setdefault(call.name, []).append(call)
        for layer, spikes, membranes in zip(layers, trace.spikes, trace.membranes, strict=True):
            assert spikes is not None and membranes is not None
            if not _calls_match(calls_by_name.get(layer.name, []), spikes, membranes):
                raise UserError(_describe_mismatch(layer.name, tracer))
            if layer.name in silent_names and spikes[:, : max(1, layer.step_count - 1)].any():
                silent_names.remove(layer.name)
        observation = _build_observation(execution.returned, calls_by_name, layers[-1], stream)
        matcher.add_observation(observation)
        if trial_count >= _MIN_TRIAL_COUNT and not silent_names:
            break
    readout = matcher.select_readout(requested_readout, layers[-1].name)
    if readout is Readout.MEMBRANE and layers[-1].name in silent_names:
        silent_names.remove(layers[-1].name)
    if silent_names:
        raise UserError(
            f"{silent_names[0]} never fires, however strong the input: its weights are too small "
            "for its threshold. If its membrane potential is the output, pass readout='membrane'"
        )
    return readout


def _iter_trial_inputs(example: Tensor) -> Iterator[Tensor]:
    yield example
    generator = torch.Generator().manual_seed(0)
    peak = example.abs().max().item() or 1.0
    for scale in _NOISE_SCALES * max(1.0, peak):
        for offset in (0, 0.5):
            noise = torch.rand(example.shape, generator=generator, dtype=torch.float64)
            yield scale * (noise - offset)


def _calls_match(calls: Sequence[Call], spikes: NumpyArray, membranes: NumpyArray) -> bool:
    """Return whether one layer's `calls`, one per step, gave `spikes` and `membranes`."""
    if sum(call.membrane.numel() for call in calls) != membranes.size:
        return False
    module_membranes = torch.stack([call.membrane for call in calls], dim=1).numpy()
    if not np.allclose(module_membranes.ravel(), membranes.ravel(), rtol=1e-7, atol=1e-7):
        return False
    module_spikes = torch.stack([call.output != 0 for call in calls], dim=1).numpy()
    is_neuron = isinstance(calls[0].module, NEURONS)
    return not is_neuron or np.array_equal(module_spikes.ravel(), spikes.ravel())


def _describe_mismatch(layer_name: str, tracer: Tracer) -> str:
    class_name = type(tracer.module).__name__
    cause = "a skip connection, a scale factor, a functional call or state of its own"
    if parameter_names := tracer.list_untraced_parameters():
        cause = f"a functional use of the parameter {parameter_names[0]}"
    return (
        f"{layer_name} does not behave as its submodules specify: the imported membrane "
        f"potentials differ from the module's. {class_name}.forward may contain {cause}"
    )


def _build_observation(
    returned: Any, calls_by_name: dict[str, list[Call]], last_layer: Dense, stream: NumpyArray
) -> Observation:
    sample_count, step_count, _ = stream.shape

    def stack_steps(tensors: Sequence[Tensor]) -> NumpyArray:
        return torch.stack(list(tensors), dim=1).double().numpy().reshape(*stream.shape[:2], -1)

    output_signals = {}
    intermediate_signals = [stream]
    for name, calls in calls_by_name.items():
        shapes = {call.output.shape for call in calls}
        if len(calls) != step_count or len(shapes) > 1 or calls[0].output.numel() % sample_count:
            continue
        outputs = stack_steps([call.output for call in calls])
        membranes = stack_steps([call.membrane for call in calls])
        is_neuron = isinstance(calls[0].module, NEURONS)
        if name == last_layer.name:
            output_signals[Readout.MEMBRANE] = membranes
            if is_neuron:
                output_signals[Readout.SPIKE_COUNT] = outputs
        elif is_neuron:
            intermediate_signals += [outputs, membranes]
        if is_neuron:
            intermediate_signals.append(stack_steps([call.input for call in calls]))
        if currents := [
            call.synaptic_current for call in calls if call.synaptic_current is not None
        ]:
            intermediate_signals.append(stack_steps(currents))
    return Observation(returned, output_signals, intermediate_signals)
