"""Runs a copy of a user's module, and records each submodule's input and output."""

import copy
import inspect
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import snntorch
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from spikegate.support.errors import UserError

NEURONS = (snntorch.Leaky, snntorch.Synaptic, snntorch.RLeaky)
_LINEAR = (
    *(nn.Linear, nn.Conv1d, nn.BatchNorm1d, nn.AvgPool1d, nn.AdaptiveAvgPool1d),
    *(nn.Flatten, nn.Unflatten, nn.Identity, nn.Dropout, nn.Dropout1d),
)
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.DataParallel)
_LIBRARY_PREFIXES = ("snntorch.", "torch.nn.")


@dataclass(frozen=True)
class Call:
    name: str
    module: nn.Module
    input: Tensor
    output: Tensor
    membrane: Tensor  # of a neuron; otherwise the output
    synaptic_current: Tensor | None = None


@dataclass(frozen=True)
class Execution:
    """One run of the module on one input."""

    calls: list[Call]
    returned: Any  # by `forward`; a list with one entry per step if the tracer did the loop

    @property
    def max_calls_per_neuron(self) -> int:
        call_counts = Counter(call.name for call in self.calls if isinstance(call.module, NEURONS))
        return max(call_counts.values(), default=0)


class _ForwardError(UserError):
    """The user's `forward` raised an exception."""


class _DetachOnCopy(TorchFunctionMode):
    """Lets `deepcopy` copy tensors that are part of an autograd graph, wherever they are held."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


class Tracer:
    """Traces a copy of `module` in eval mode and in float64, so that rounding affects no spike.

    `is_single_step` is true if `forward` computes one step and keeps the state between calls.
    `run` then calls it once for each index of the input's first axis.
    """

    def __init__(self, module: nn.Module, example: Tensor) -> None:
        try:
            with _DetachOnCopy():
                self.module = copy.deepcopy(_remove_wrappers(module)).cpu().double().eval()
        except Exception as error:  # raised by any attribute of the user's class
            raise UserError(f"{type(module).__name__} cannot be copied: {error}") from error
        self._calls: list[Call] = []
        self._neurons = [
            submodule for submodule in self.module.modules() if isinstance(submodule, NEURONS)
        ]
        self._traced_parameter_ids: set[int] = set()
        self._register_hooks("", self.module)
        self.is_single_step = self._detect_single_step(example)

    def run(self, x: Tensor) -> Execution:
        """Run all steps of `x`, starting from cleared state."""
        if self.is_single_step:
            return self._execute(list(x))
        execution = self._execute([x])
        return Execution(execution.calls, execution.returned[0])

    def list_untraced_parameters(self) -> list[str]:
        """Return the names of the parameters that belong to no supported submodule."""
        parameters = self.module.named_parameters()
        return [name for name, value in parameters if id(value) not in self._traced_parameter_ids]

    def _detect_single_step(self, example: Tensor) -> bool:
        class_name = type(self.module).__name__
        try:
            whole = self._execute([example])
        except _ForwardError as whole_error:
            try:
                if self._execute([example[0]]).max_calls_per_neuron <= 1:
                    return True
            except _ForwardError:
                if isinstance(self.module, nn.Sequential):
                    raise
            raise whole_error from whole_error.__cause__
        if whole.max_calls_per_neuron != 1:
            return False
        first_neuron = next(call for call in whole.calls if isinstance(call.module, NEURONS))
        # `forward` may contain a loop that the example runs for a single step.
        may_loop = first_neuron.input.ndim == 2 and example.ndim > 2 and 1 in example.shape[:2]
        if may_loop and not self._accepts_single_step(example):
            return False
        if self._keeps_state(example):
            if example.ndim < 3:
                raise UserError(
                    f"{class_name}.forward computes one step, so the example needs the shape "
                    f"(steps, batch, inputs), not {tuple(example.shape)}"
                )
            return True
        last_neuron = next(call for call in whole.calls[::-1] if isinstance(call.module, NEURONS))
        has_state_argument = len(inspect.signature(self.module.forward).parameters) > 1
        if has_state_argument or last_neuron.input.ndim > 2:
            raise UserError(
                f"{class_name}.forward computes one step and keeps no state between calls; "
                "export a module whose forward loops over the steps"
            )
        return False

    def _accepts_single_step(self, example: Tensor) -> bool:
        """Return whether `forward` passes `example[0]` to every neuron once, as a batch."""
        try:
            execution = self._execute([example[0]])
        except _ForwardError:
            return False
        has_batch_axis = all(call.input.ndim > 1 for call in execution.calls)
        return has_batch_axis and execution.max_calls_per_neuron == 1

    def _keeps_state(self, x: Tensor) -> bool:
        """Return whether `forward` leaves a neuron's state in place until it calls that neuron."""
        if isinstance(self.module, nn.Sequential):
            return True
        noise = torch.rand(x.shape, generator=torch.Generator().manual_seed(0), dtype=x.dtype)
        calls = self._execute([noise, noise]).calls
        first_run, second_run = calls[: len(calls) // 2], calls[len(calls) // 2 :]
        pairs = zip(first_run, second_run, strict=False)
        return any(not torch.equal(first.membrane, second.membrane) for first, second in pairs)

    @torch.no_grad()
    def _execute(self, inputs: list[Tensor]) -> Execution:
        """Clear the state, then call the module once for each of `inputs`."""
        self._calls = []
        for neuron in self._neurons:
            neuron.reset_mem()
        try:
            with _register_instances(self._neurons):
                returned = [self.module(x.clone()) for x in inputs]
        except UserError, MemoryError:
            raise
        except Exception as error:  # raised by the user's code
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise _ForwardError(f"the module does not run on the example: {cause}") from error
        return Execution(self._calls, returned)

    def _register_hooks(self, name: str, module: nn.Module) -> None:
        label = f"{type(module).__name__} {name}".strip() if name.isdecimal() or not name else name
        if isinstance(module, torch.jit.ScriptModule):
            raise UserError(f"{label}: TorchScript is not supported; export the original module")
        if isinstance(module, (*NEURONS, *_LINEAR)):
            self._traced_parameter_ids.update(map(id, module.parameters()))
            for submodule in module.modules():
                submodule.register_forward_pre_hook(_cast_to_float64, with_kwargs=True)
            module.register_forward_hook(partial(self._record_call, label), with_kwargs=True)
        elif _is_container(module):
            for key, child in module.named_children():
                self._register_hooks(f"{name}.{key}" if name else key, child)
        else:
            module.register_forward_pre_hook(partial(_refuse_call, label))

    def _record_call(self, name: str, module: Any, args: Any, kwargs: Any, result: Any) -> None:
        first_argument = args[0] if args else kwargs.get("input", kwargs.get("input_"))
        output = result[0] if isinstance(result, tuple) else result
        membrane = module.mem if isinstance(module, NEURONS) else output
        current = module.syn.clone() if isinstance(module, snntorch.Synaptic) else None
        self._calls.append(
            Call(name, module, first_argument.clone(), output.clone(), membrane.clone(), current)
        )


def _remove_wrappers(module: nn.Module) -> nn.Module:
    """Return the module inside `DataParallel`, `DistributedDataParallel` and `torch.compile`."""
    if isinstance(module, (nn.DataParallel, nn.parallel.DistributedDataParallel)):
        return _remove_wrappers(module.module)
    original = dict(module.named_children()).get("_orig_mod")
    return module if original is None else _remove_wrappers(original)


def _is_container(module: nn.Module) -> bool:
    """A library's layer is one unit even where it has submodules, as `SLSTM` has."""
    if isinstance(module, _CONTAINERS):
        return True
    is_library_layer = type(module).__module__.startswith(_LIBRARY_PREFIXES)
    if is_library_layer or isinstance(module, snntorch.SpikingNeuron):
        return False
    return bool([*module.children()])


def _refuse_call(name: str, module: nn.Module, _args: Any) -> None:
    raise UserError(f"{name}: {type(module).__name__} is not supported")


def _cast_to_float64(_module: nn.Module, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """snnTorch's spikes are float32, whatever the type of their membrane potential."""

    def cast(value: Any) -> Any:
        return value.double() if torch.is_tensor(value) else value

    return tuple(map(cast, args)), {key: cast(value) for key, value in kwargs.items()}


@contextmanager
def _register_instances(neurons: list[Any]) -> Iterator[None]:
    """Make `snntorch.utils.reset` act on `neurons`, and not on the user's original ones."""
    instances = snntorch.SpikingNeuron.instances
    original_instances = list(instances)
    instances[:] = neurons
    try:
        yield
    finally:
        instances[:] = original_instances
