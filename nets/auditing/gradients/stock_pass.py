"""The passes of a model whose `nn.LSTM` and `nn.GRU` layers run on the compiled kernels, and the rest by autograd."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from ...adapter.batches import SideInputs
from ...adapter.layers import RecurrentLayer, torch_layer
from ...adapter.model import ModelAdapter
from ...adapter.preserving import twice_differentiable
from ...adapter.unrolling import Modules, Trace
from ...kernels.reference import State, Steering
from ...kernels.stock import CompiledLayers, has_stock_layers
from .passes import AutogradPass, Directions, Parameters, unflatten

if TYPE_CHECKING:
    from ...kernels.cpu.stock_layer import StockLayer

_TOLERANCE = 1e-3
_MOST_PROJECTED_UNITS = 128
"""Beyond this, a gradient for each sequence outgrows the cache, and forward derivatives are faster."""


@dataclass(frozen=True)
class _Followed:
    """A layer's call. Packing sorts the sequences: `rows` has the layer's row for each, and `order` the reverse."""

    layer: RecurrentLayer
    call: "StockLayer"
    order: Any
    rows: Any

    def by_sequence(self, steps: Tensor) -> Tensor:
        """From the layer's (time, batch, ...) to the audit's (batch, time, ...)."""
        return steps.detach().transpose(0, 1)[self.rows]


class StockPass(AutogradPass):
    """Follows the model's recurrent `modules` through one call.

    The pass is `compiled` if any layer ran on the kernels, and `steerable` if each of the modules' did, once. It then
    also `has_traces`, unless the model overwrote a layer's output.
    """

    def __init__(
        self,
        adapter: ModelAdapter,
        parameters: Parameters,
        modules: Modules,
        inputs: Tensor,
        lengths: Tensor | None,
        side: SideInputs | None = None,
    ) -> None:
        self._followed: list[_Followed] = []
        stock = {name: module for name, module in modules.items() if isinstance(module, nn.LSTM | nn.GRU)}
        with ExitStack() as hooks, CompiledLayers(record=True) as mode:
            for name, module in stock.items():
                hooks.enter_context(module.register_forward_pre_hook(lambda *_: mode.layers.clear()))
                hooks.enter_context(
                    module.register_forward_hook(partial(self._follow, name, mode), prepend=True)
                )
            super().__init__(adapter, parameters, inputs, lengths, side)
        self.compiled = bool(self._followed or mode.layers)
        names = [each.layer.name for each in self._followed]
        once = len(set(names)) == len(names) == sum(module.num_layers for module in stock.values())
        intact = not any(each.call.states[0]._version for each in self._followed)
        if not once:
            self._followed = []
        self.steerable = bool(self._followed) and len(stock) == len(modules)
        self.has_traces = self.steerable and intact

    def _follow(self, name: str, mode: CompiledLayers, module: nn.RNNBase, _: Any, result: Any) -> None:
        order: Any = slice(None)
        rows = order
        if isinstance(packed := result[0], PackedSequence) and packed.sorted_indices is not None:
            order, rows = packed.sorted_indices, packed.unsorted_indices
        for index, call in enumerate(mode.layers[: module.num_layers]):
            self._followed.append(_Followed(torch_layer(name, module, index), call, order, rows))

    @cached_property
    def traces(self) -> list[Trace]:
        return [
            Trace(
                each.layer,
                each.by_sequence(each.call.inputs).contiguous(),
                tuple(part.detach()[each.rows] for part in each.call.initial),
                tuple(each.by_sequence(part).contiguous() for part in each.call.states),
            )
            for each in self._followed
        ]

    def adjoints(self, weights: Tensor) -> list[State]:
        """The total derivative with respect to each layer's state after each step."""
        found = [tuple(map(torch.zeros_like, each.call.states)) for each in self._followed]
        self._backward(self._followed, [Steering(adjoints=adjoints) for adjoints in found], weights)
        return [
            tuple(map(each.by_sequence, parts)) for each, parts in zip(self._followed, found, strict=True)
        ]

    def cut(self, carried: Tensor) -> None:
        """From now on, let no adjoint return from the next step where `carried` (batch, time) is 0."""
        for each in self._followed:
            each.call.steer(Steering(carried=carried[each.order, : len(each.call.inputs)].T.contiguous()))

    def delay(self) -> list[Tensor]:
        """From now on, move adjoints one step back in each pass. Gives those that wait."""
        waiting = [tuple(map(torch.zeros_like, each.call.states)) for each in self._followed]
        for each, parts in zip(self._followed, waiting, strict=True):
            each.call.steer(Steering(waiting=parts))
        return [part for parts in waiting for part in parts]

    def projected(self, directions: Directions, weights: Tensor) -> Tensor:
        """The kernels project their own weights' gradients in one pass, which leaves autograd the other weights."""
        places: dict[Tensor, int] = {parameter: place for place, parameter in enumerate(self._parameters)}
        small = (each for each in self._followed if each.call.initial[0].shape[1] <= _MOST_PROJECTED_UNITS)
        own = [each for each in small if all(weight in places for weight in each.call.weights)]
        if not own:
            return super().projected(directions, weights)
        done = {weight for each in own for weight in each.call.weights}
        # Only the layers' own pieces are kept, since the rest may be a large embedding.
        pieces = [
            {weight: parts[places[weight]] for weight in done}
            for parts in (unflatten(direction, self._parameters) for direction in directions)
        ]
        steerings = [
            Steering(directions=each.call.arranged([[of[w] for w in each.call.weights] for of in pieces]))
            for each in own
        ]
        self._backward(own, steerings, weights)
        found = torch.zeros(len(weights), len(pieces), dtype=weights.dtype, device=weights.device)
        for each, steering in zip(own, steerings, strict=True):
            if steering.projections is not None:
                found += steering.projections[each.rows]
        for column, slope in enumerate(self._slopes(directions, without=done)):
            found[:, column] += (weights * slope).sum((1, 2))
        return found

    def _backward(self, followed: list[_Followed], steerings: list[Steering], weights: Tensor) -> None:
        """One backward pass through these layers, for what their `steerings` collect."""
        for each, steering in zip(followed, steerings, strict=True):
            each.call.steer(steering)
        starts = [each.call.initial[0] for each in followed]
        torch.autograd.grad(self.outputs, starts, weights, retain_graph=True, allow_unused=True)
        for each in followed:
            each.call.steer(Steering())


def runs_on_kernels(adapter: ModelAdapter, parameters: Parameters, modules: Modules) -> bool:
    """Whether a `StockPass` gives the model's own outputs, gradient and each sequence's share of it, on a batch."""
    if adapter.device.type != "cpu" or adapter.dtype != torch.float32 or not has_stock_layers(adapter.model):
        return False
    plain = AutogradPass(adapter, parameters, adapter.example, None)
    generator = torch.Generator().manual_seed(0)
    weights = torch.randn(plain.outputs.shape, generator=generator, device="cpu").to(plain.outputs)
    weights[1:] = 0
    gradient = plain.gradient(weights)
    shares = weights.new_zeros(len(weights), 1)
    shares[0] = gradient.abs().sum()
    try:
        with twice_differentiable(adapter.model):
            run = StockPass(adapter, parameters, modules, adapter.example, None)
        if not run.compiled:
            return False
        along = run.along([gradient.sign()], weights, [weights])[0]
        found = run.outputs.detach(), run.gradient(weights), run.projected([gradient.sign()], weights), along
    except (RuntimeError, ValueError, TypeError, IndexError):
        return False
    pairs = zip(found, (plain.outputs.detach(), gradient, shares, shares), strict=True)
    return all((ours - theirs).abs().max() <= _TOLERANCE * theirs.abs().max() for ours, theirs in pairs)
