"""A cell's own step, run a fixed number of steps at a time, so that two CUDA graphs serve any length."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from ..reference import PlainCell, State, aliases, run_steps
from ..weights import Tensors, weights_of, with_weights

STEPS = 32

Function = Callable[..., Tensors]
Shapes = list[tuple[int, ...]]


class ChunkedSteps:
    """The `Engine` for any size and precision, for batches of up to `batch` sequences.

    `prepare(function, shapes)` returns what to call in place of a function of tensors with those shapes. The
    backward pass works each chunk out again from the state that entered it, so nothing that it needs lives in a
    graph. Padding comes after the last step and the last sequence, where its adjoint is zero.
    """

    def __init__(self, cell: PlainCell, batch: int, prepare: Callable[[Function, Shapes], Function]) -> None:
        self._cell, self._batch = with_weights(cell, ()), batch
        x, hidden = (batch, STEPS, cell.input_size), (batch, STEPS, cell.hidden_size)
        state: Shapes = [(batch, cell.hidden_size)] * cell.state_parts
        weights = [tuple(weight.shape) for weight in weights_of(cell)]
        self._ahead = prepare(partial(_ahead, self._cell), [x, *state, *weights])
        self._back = prepare(partial(_back, self._cell), [x, hidden, *state, *state, *weights])

    def forward(self, x: Tensor, weights: Tensors, *, keep: bool) -> tuple[State, Tensors]:
        pieces = self._split(x)
        state, chunks = self._cell.initial_state(pieces[0]), []
        for piece in pieces:
            chunks.append(self._ahead(piece, *state, *weights))
            state = tuple(part[:, -1] for part in chunks[-1])
        states = _join(chunks, x)
        return states, [functional.pad(part[:, :-1], (0, 0, 1, 0)) for part in states if keep]

    def adjoints(self, x: Tensor, weights: Tensors, saved: Tensors, d_hidden: Tensor) -> State:
        entering = [self._pad(part[:, ::STEPS], 0).unbind(1) for part in saved]
        carried: Tensors = [torch.zeros_like(part[0]) for part in entering]
        chunks = []
        for given in reversed(list(zip(self._split(x), self._split(d_hidden), *entering, strict=True))):
            found = self._back(*given, *carried, *weights)
            carried = found[: len(saved)]
            chunks.append(found[len(saved) :])
        return _join(chunks[::-1], x)

    def gradients(
        self,
        x: Tensor,
        weights: Tensors,
        saved: Tensors,
        d_hidden: Tensor,
        *,
        per_sequence: bool,
        for_x: bool,
    ) -> tuple[Tensor | None, Tensors]:
        # Given the adjoints, the steps are independent of each other, so one wide step stands for them all.
        def pairing(weights: Tensors, x: Tensor, entering: State, adjoints: State) -> Tensor:
            leaving = with_weights(self._cell, weights).step(x, entering)
            return torch.stack([(a * part).sum() for a, part in zip(adjoints, leaving, strict=True)]).sum()

        known = tuple(saved), self.adjoints(x, weights, saved, d_hidden)
        if per_sequence:
            each = torch.func.vmap(torch.func.grad(pairing, (0, 1)), in_dims=(None, 0, 0, 0))
            found, d_x = each(tuple(weights), x, *known)
        else:
            with torch.enable_grad():
                x, *weights = (source.detach().requires_grad_() for source in (x, *weights))
                d_x, *found = torch.autograd.grad(pairing(weights, x, *known), [x, *weights])
        return d_x if for_x else None, found

    def _split(self, sequences: Tensor) -> Tensors:
        return self._pad(sequences, -sequences.shape[1] % STEPS).split(STEPS, 1)

    def _pad(self, sequences: Tensor, steps: int) -> Tensor:
        return functional.pad(sequences, (0, 0, 0, steps, 0, self._batch - len(sequences)))


def _join(chunks: list[Tensors], x: Tensor) -> State:
    """Each part's chunks in one tensor, without the padding."""
    batch, length, _ = x.shape
    return tuple(
        torch.cat([piece[:batch, : length - index * STEPS] for index, piece in enumerate(pieces)], 1)
        for pieces in zip(*chunks, strict=True)
    )


def _history(cell: PlainCell, x: Tensor, state: Tensors, weights: Tensors) -> list[State]:
    """Each part of the state, as its values after each step."""
    step = with_weights(cell, weights).step
    return list(zip(*run_steps(lambda *given: aliases(step(*given)), x, tuple(state)), strict=True))


def _ahead(cell: PlainCell, x: Tensor, *rest: Tensor) -> Tensors:
    """From the entering state and the weights, the state after each step."""
    count = cell.state_parts
    return [torch.stack(part, 1) for part in _history(cell, x, rest[:count], rest[count:])]


def _back(cell: PlainCell, x: Tensor, d_hidden: Tensor, *rest: Tensor) -> Tensors:
    """From the entering state, what later steps pass back and the weights: what to pass on, then the adjoints."""
    count = cell.state_parts
    with torch.enable_grad():
        entering = [part.detach().requires_grad_() for part in rest[:count]]
        parts = _history(cell, x, entering, rest[2 * count :])
        found = torch.autograd.grad(
            [*parts[0], *(part[-1] for part in parts)],
            [*entering, *(step for part in parts for step in part)],
            [*d_hidden.unbind(1), *rest[count : 2 * count]],
        )
    adjoints = [torch.stack(found[start : start + STEPS], 1) for start in range(count, len(found), STEPS)]
    return [*found[:count], *adjoints]
