"""One forward pass over a batch, kept for many backward passes: by autograd, or on a built-in cell's tape.

`weights` always has the shape of the outputs, and a gradient is that of Σ weights·outputs, as one flat vector.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import torch
from torch import Tensor, nn

from ...adapter.batches import SideInputs
from ...adapter.layers import CellLayer
from ...adapter.model import ModelAdapter
from ...adapter.preserving import twice_differentiable
from ...adapter.unrolling import Modules, Trace, Tracer, unrolled
from ...kernels.reference import State, Steering
from ...net import RecurrentNet

Parameters = dict[str, nn.Parameter]
Directions = Sequence[Tensor]


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    dense = (tensor.to_dense() for tensor in tensors)
    return torch.cat(
        [(torch.view_as_real(t.resolve_conj()) if t.is_complex() else t).flatten() for t in dense]
    )


def project(gradients: Iterable[Tensor], directions: Iterable[Tensor]) -> Tensor:
    """Each of the `gradients` (batch, parameters) along its own direction, as (batch, directions)."""
    # Sums along rows, unlike matrix products, come out the same for any number of threads.
    pairs = zip(gradients, directions, strict=True)
    return torch.stack([(gradient * direction).sum(1) for gradient, direction in pairs], 1)


def unflatten(vector: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    pieces = vector.split([tensor.numel() * (1 + tensor.is_complex()) for tensor in like])
    # Copies, since `view_as_complex` refuses a piece that starts at an odd place in the vector.
    return [
        (torch.complex(piece[::2], piece[1::2]) if tensor.is_complex() else piece.clone())
        .view_as(tensor)
        .to(tensor.dtype)
        for piece, tensor in zip(pieces, like, strict=True)
    ]


class AutogradPass:
    """The gradients of any model, by autograd."""

    def __init__(
        self,
        adapter: ModelAdapter,
        parameters: Parameters,
        inputs: Tensor,
        lengths: Tensor | None,
        side: SideInputs | None = None,
    ) -> None:
        self._parameters = list(parameters.values())
        self.outputs = adapter.outputs(inputs, lengths, side)

    def gradient(self, weights: Tensor) -> Tensor:
        return flatten(
            torch.autograd.grad(
                self.outputs, self._parameters, weights, retain_graph=True, materialize_grads=True
            )
        ).detach()

    def projected(self, directions: Directions, weights: Tensor) -> Tensor:
        """Each sequence's gradient along each direction, as (batch, directions)."""
        if len(self.outputs) == 1:
            return project(repeat(self.gradient(weights)[None], len(directions)), directions)
        return torch.stack([(weights * slope).sum((1, 2)) for slope in self._slopes(directions)], 1)

    def along(self, directions: Directions, shared: Tensor, own: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
        """`projected` for two sets of weights: `shared` serves every direction, and `own` each in turn."""
        if len(self.outputs) == 1:
            each = (self.gradient(weights)[None] for weights in own)
            return self.projected(directions, shared), project(each, directions)
        dots = [
            torch.stack([(shared * slope).sum((1, 2)), (weights * slope).sum((1, 2))])
            for weights, slope in zip(own, self._slopes(directions), strict=True)
        ]
        stacked = torch.stack(dots, 2)
        return stacked[0], stacked[1]

    def _slopes(self, directions: Directions, without: Collection[Tensor] = frozenset()) -> Iterator[Tensor]:
        """The derivative of the outputs along each direction, with the parameters `without` held fixed."""
        # The backward pass is linear in its weights, so differentiating it gives forward derivatives. That
        # works on modules that forward mode does not.
        dummy = torch.zeros_like(self.outputs, requires_grad=True)
        places = [i for i, parameter in enumerate(self._parameters) if parameter not in without]
        sources = [self._parameters[i] for i in places]
        gradients = (
            torch.autograd.grad(self.outputs, sources, dummy, create_graph=True, allow_unused=True)
            if sources
            else ()
        )
        live = {
            i: part
            for i, part in zip(places, gradients, strict=True)
            if part is not None and part.requires_grad
        }
        for direction in directions:
            if without and not live:
                yield torch.zeros_like(dummy)
                continue
            parts = unflatten(direction, self._parameters)
            yield torch.autograd.grad(
                list(live.values()), dummy, [parts[i] for i in live], retain_graph=True
            )[0]


def has_forward_derivatives(adapter: ModelAdapter, parameters: Parameters) -> bool:
    """Whether `projected` agrees with the plain gradient on a batch. A custom backward pass may break it."""
    generator = torch.Generator().manual_seed(0)
    with twice_differentiable(adapter.model):
        run = AutogradPass(adapter, parameters, adapter.example, None)
        weights = torch.randn(run.outputs.shape, generator=generator, device="cpu").to(run.outputs)
        gradient = run.gradient(weights)
        try:
            found = run.projected([gradient.sign()], weights).sum()
        except RuntimeError:
            return False
    return bool(torch.isclose(found, gradient.abs().sum(), rtol=1e-3, atol=0))


class TracedPass:
    """Gives the states of any model's recurrent `modules`."""

    def __init__(
        self,
        adapter: ModelAdapter,
        modules: Modules,
        inputs: Tensor,
        lengths: Tensor,
        side: SideInputs | None = None,
    ) -> None:
        self._tracer = Tracer()
        with unrolled(modules, self._tracer):
            self.outputs = adapter.outputs(inputs, lengths, side)
        self.traces = self._tracer.traces

    def adjoints(self, weights: Tensor) -> list[State]:
        return self._tracer.adjoints(self.outputs, weights)


class TapePass:
    """The gradients and the states of a net from `make_net`, by its compiled kernels.

    The CPU's kernels make it `steerable`: it can then `retake`, `cut` and `delay`.
    """

    @staticmethod
    def serves(model: nn.Module) -> bool:
        if type(model) is not RecurrentNet or type(model.readout) is not nn.Linear:
            return False
        altered = any(
            m._forward_hooks or m._forward_pre_hooks or "forward" in vars(m) for m in model.modules()
        )
        return model.fused and not altered and not nn.utils.parametrize.is_parametrized(model.cell)

    @torch.no_grad()
    def __init__(self, net: RecurrentNet, parameters: Parameters, inputs: Tensor) -> None:
        self._net, self._parameters, self._readout = net, parameters, net.readout.weight.detach()
        self._x = inputs.to(self._readout.dtype)
        self._tape: Any = net.cell.record(self._x)
        self._hidden = self._tape.states[0]
        self._steered: dict[str, Steering] = {}
        self._last: tuple[Tensor, ...] = self._readout, self._readout
        self.steerable = hasattr(self._tape, "projections")

    @cached_property
    def outputs(self) -> Tensor:
        with torch.no_grad():
            return self._net.readout(self._hidden)

    @cached_property
    def traces(self) -> list[Trace]:
        cell = self._net.cell
        return [Trace(CellLayer("cell", cell), self._x, cell.initial_state(self._x), self._tape.states)]

    def retake(self, inputs: Tensor, ends: Tensor) -> None:
        """Become the pass on other `inputs`, for the first `ends` steps of each sequence. Only if `steerable`."""
        x = inputs.to(self._x.dtype)
        differs, place = (x != self._x).flatten(1).max(1)
        starts = torch.where(differs, place // x.shape[2], x.shape[1])
        self._tape.retake(x, torch.stack([starts, ends], 1))
        self._x = x
        vars(self).pop("outputs", None)
        vars(self).pop("traces", None)

    def cut(self, carried: Tensor) -> None:
        """From now on, let no adjoint return from the next step where `carried` (batch, time) is 0."""
        self._steered = {"steering": Steering(carried=carried)}

    def delay(self) -> list[Tensor]:
        """From now on, move adjoints one step back in each pass. Gives those that wait."""
        waiting = tuple(map(torch.zeros_like, self._tape.states))
        self._steered = {"steering": Steering(waiting=waiting)}
        return list(waiting)

    def adjoints(self, weights: Tensor) -> list[State]:
        return [self._tape.adjoints(self._d_hidden(weights))]

    def gradient(self, weights: Tensor) -> Tensor:
        return torch.cat([part.flatten() for part in self._gradients(weights, per_sequence=False)])

    def sequence_gradients(self, weights: Tensor) -> Tensor:
        """Each sequence's own gradient, as (batch, parameters)."""
        return torch.cat([part.flatten(1) for part in self._gradients(weights, per_sequence=True)], 1)

    def projected(self, directions: Directions, weights: Tensor) -> Tensor:
        if not self.steerable:
            return project(repeat(self.sequence_gradients(weights), len(directions)), directions)
        sizes = [parameter.numel() for parameter in self._parameters.values()]
        pieces = dict(zip(self._parameters, torch.stack(list(directions)).split(sizes, 1), strict=True))
        found = weights.new_zeros(len(weights), len(directions))
        for name, gradient in self._readout_gradients(weights).items():
            if name in pieces:
                found += project(repeat(gradient.flatten(1), len(directions)), pieces.pop(name))
        if pieces:
            of_cell = {
                name.removeprefix("cell."): piece.unflatten(1, self._parameters[name].shape)
                for name, piece in pieces.items()
            }
            found += self._tape.projections(self._d_hidden(weights), of_cell)
        return found

    def along(self, directions: Directions, shared: Tensor, own: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
        each = [
            self.projected([direction], weights) for direction, weights in zip(directions, own, strict=True)
        ]
        return self.projected(directions, shared), torch.cat(each, 1)

    def _d_hidden(self, weights: Tensor) -> Tensor:
        """The last one is kept, since probes and truncation use the same weights again and again."""
        if weights is not self._last[0]:
            single = len(self._readout) == 1
            self._last = weights, weights * self._readout[0] if single else weights @ self._readout
        return self._last[1]

    def _readout_gradients(self, weights: Tensor) -> dict[str, Tensor]:
        return {"readout.weight": weights.transpose(1, 2) @ self._hidden, "readout.bias": weights.sum(1)}

    def _gradients(self, weights: Tensor, *, per_sequence: bool) -> list[Tensor]:
        found = self._readout_gradients(weights)
        if not per_sequence:
            found = {name: part.sum(0) for name, part in found.items()}
        if any(name not in found for name in self._parameters):
            cell = self._tape.gradients(self._d_hidden(weights), per_sequence=per_sequence, **self._steered)
            found |= {f"cell.{name}": part for name, part in cell.items()}
        return [found[name] for name in self._parameters]
