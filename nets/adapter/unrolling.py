"""Running a model with its recurrent modules unrolled by our own steps, so that their states can be reached.

The gradient at the output of a fused module such as `nn.LSTM` misses the recurrent path. So each such module's
`forward` is replaced for the length of one call, while the hooks that reparametrise its weights still run.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from ..cells import Cell
from ..kernels.reference import State, aliases, entering, stacked
from ..recurrent import Recurrent
from .layers import CellLayer, RecurrentLayer, torch_layer
from .model import ModelAdapter
from .model_checks import differ, looks_ahead, mixes_sequences

Scan = Callable[[RecurrentLayer, Tensor, State], State]
"""Runs a layer over inputs (batch, time, inputs) from a state, and gives each part as (batch, time, units)."""

Modules = dict[str, nn.Module]

UNROLLABLE = nn.RNNBase, Cell, Recurrent


@dataclass(frozen=True)
class Trace:
    """A layer's inputs and states over one batch, as (batch, time, ...) and outside any graph."""

    layer: RecurrentLayer
    inputs: Tensor
    initial: State
    states: State

    @property
    def previous(self) -> State:
        """The state that enters each step."""
        return entering(self.initial, self.states)


class Tracer:
    """A scan, step by step, that keeps each layer's trace.

    `steps[i][t]` is the state of layer i after step t, inside the graph, and `carried[i][t]` is the same state
    on its way to the next step alone.
    """

    def __init__(self) -> None:
        self.traces: list[Trace] = []
        self.steps: list[list[State]] = []
        self.carried: list[list[State]] = []

    def __call__(self, layer: RecurrentLayer, x: Tensor, initial: State) -> State:
        steps, carried = [], []
        # A fixed recurrence on a fixed input would otherwise stay outside the graph.
        state = tuple(part if part.requires_grad else part.detach().requires_grad_() for part in initial)
        for x_t in x.unbind(1):
            steps.append(aliases(layer.step(x_t, state)))
            state = aliases(steps[-1])
            carried.append(state)
        states = stacked(steps)
        self.traces.append(Trace(layer, x.detach().clone(), _detached(initial), _detached(states)))
        self.steps.append(steps)
        self.carried.append(carried)
        return states

    def adjoints(self, outputs: Tensor, weights: Tensor) -> list[State]:
        """The total derivative of Σ weights·outputs with respect to each layer's state after each step."""
        sources = [part for steps in self.steps for state in steps for part in state]
        flat = iter(torch.autograd.grad(outputs, sources, weights, retain_graph=True, materialize_grads=True))
        nested = [[tuple(next(flat) for _ in state) for state in steps] for steps in self.steps]
        return [_detached(stacked(steps)) for steps in nested]


@contextmanager
def unrolled(modules: Modules, scan: Scan) -> Iterator[None]:
    with ExitStack() as stack:
        for name, module in modules.items():
            forward = _torch_forward if isinstance(module, nn.RNNBase) else _step_forward
            stack.callback(vars(module).pop, "forward")
            vars(module)["forward"] = partial(forward, name, module, scan)
        yield


def find_recurrences(adapter: ModelAdapter) -> tuple[Modules, list[str]]:
    """The recurrent modules that we can unroll faithfully, and a note on each that we can't."""
    modules: Modules = {}
    notes = []
    for path, module in adapter.model.named_modules():
        name = path or type(module).__name__
        if isinstance(module, UNROLLABLE):
            if obstacle := _obstacle(adapter, {name: module}):
                notes.append(f"The state of {name} was not analysed: {obstacle}.")
            else:
                modules[name] = module
    if not modules and not notes:
        notes.append(
            "No recurrent module was found, so the model was audited as a black box, without gates, time "
            "scales or truncation. To get those for a custom cell, run its step through nets.Recurrent."
        )
    return modules, notes


@torch.no_grad()
def _obstacle(adapter: ModelAdapter, modules: Modules) -> str | None:
    def run(inputs: Tensor) -> tuple[Tensor, list[Trace]]:
        with unrolled(modules, tracer := Tracer()):
            return adapter.outputs(inputs), tracer.traces

    def states(inputs: Tensor) -> Tensor:
        return run(inputs)[1][0].states[0]

    try:
        outputs, traces = run(adapter.example)
    except (RuntimeError, TypeError, ValueError, AttributeError, IndexError) as error:
        return f"it is called in a way that can't be unrolled ({error})"
    if len({trace.layer.name for trace in traces}) != len(traces) or not traces:
        return "it is not called exactly once for a sequence"
    if differ(adapter.outputs(adapter.example), outputs):
        return "unrolling its steps did not reproduce its output"
    if (
        traces[0].inputs.shape[:2] != adapter.example.shape[:2]
        or looks_ahead(states, adapter.example)
        or mixes_sequences(states, adapter.example)
    ):
        return "its steps are not those of the input"
    return None


def _step_forward(name: str, module: Any, scan: Scan, x: Tensor) -> Tensor:
    layer = (
        CellLayer(name, module) if isinstance(module, Cell) else RecurrentLayer(name, "custom", module.step)
    )
    return scan(layer, x, module.initial_state(x))[0].clone()


def _torch_forward(name: str, module: Any, scan: Scan, input: Any, hx: Any = None) -> tuple[Any, Any]:
    """What the `forward` of `nn.RNN`, `nn.GRU` and `nn.LSTM` does in evaluation mode, under its names."""
    if isinstance(input, PackedSequence):
        x, lengths = pad_packed_sequence(input, batch_first=True)
    else:
        x = input if module.batch_first else input.transpose(0, 1)
        lengths = torch.full((len(x),), x.shape[1], device="cpu")
    is_lstm = module.mode == "LSTM"
    if hx is None:
        sizes = (module.proj_size or module.hidden_size, module.hidden_size)[: 1 + is_lstm]
        hx = tuple(x.new_zeros(module.num_layers, len(x), size) for size in sizes)
    elif not is_lstm:
        hx = (hx,)
    finals = []
    for index in range(module.num_layers):
        states = scan(torch_layer(name, module, index), x, tuple(part[index] for part in hx))
        finals.append([part[torch.arange(len(x), device="cpu"), lengths - 1] for part in states])
        x = states[0]
    final = tuple(torch.stack(part) for part in zip(*finals, strict=True))
    output: Any
    if isinstance(input, PackedSequence):
        order = slice(None) if input.sorted_indices is None else input.sorted_indices.cpu()
        data = pack_padded_sequence(x[order], lengths[order], batch_first=True).data
        output = PackedSequence(data, input.batch_sizes, input.sorted_indices, input.unsorted_indices)
    else:
        output = (x if module.batch_first else x.transpose(0, 1)).clone(memory_format=torch.contiguous_format)
    return output, final if is_lstm else final[0]


def trains_recurrent_weights(adapter: ModelAdapter, modules: Modules, parameters: list[nn.Parameter]) -> bool:
    """Whether some trained weight acts on a state: without input, its gradient vanishes just when that does."""
    with unrolled(modules, tracer := Tracer()):
        adapter.outputs(adapter.example)
    generator = torch.Generator().manual_seed(0)

    def moved(trace: Trace, size: float) -> list[bool]:
        state = tuple(
            size * torch.rand(part.shape, generator=generator, device="cpu").to(part)
            for part in trace.initial
        )
        after = torch.cat(trace.layer.step(torch.zeros_like(trace.inputs[:, 0]), state), -1)
        if not after.requires_grad:
            return [False] * len(parameters)
        gradients = torch.autograd.grad(after.sum(), parameters, retain_graph=True, allow_unused=True)
        return [gradient is not None and bool(gradient.any()) for gradient in gradients]

    return any(
        with_state and not without
        for trace in tracer.traces
        for with_state, without in zip(moved(trace, 1), moved(trace, 0), strict=True)
    )


def _detached(state: State) -> State:
    return tuple(part.detach() for part in state)
