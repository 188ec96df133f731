"""What the kernels need to know of a cell, and the plain passes through its `step` that they must match."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import torch
from torch import Tensor, nn

State = tuple[Tensor, ...]


def run_steps(step: Callable[[Tensor, State], State], x: Tensor, state: State) -> list[State]:
    """The state after each step of `x` (batch, time, inputs)."""
    return [state := step(x_t, state) for x_t in x.unbind(1)]


def stacked(steps: list[State]) -> State:
    """Each part of the state as (batch, time, units)."""
    return tuple(torch.stack(part, 1) for part in zip(*steps, strict=True))


def aliases(state: State) -> State:
    """Fresh views, so that autograd counts no part of the state as a function of another."""
    return tuple(part.view_as(part) for part in state)


def entering(initial: State, states: State) -> State:
    """The state that enters each step, from those that leave them."""
    pairs = zip(initial, states, strict=True)
    return tuple(torch.cat([first[:, None], later[:, :-1]], 1) for first, later in pairs)


class PlainCell(nn.Module):
    """A cell's sizes, weights and step. `cells.Cell` fills them in, and adds the choice of a kernel."""

    name: ClassVar[str] = "cell"
    blocks: ClassVar[tuple[str, ...]] = ("candidate",)
    state_parts: ClassVar[int] = 1
    has_kernels: ClassVar[bool] = False
    """It counts only for the class that sets it, since a subclass may have changed the step."""

    input_size: int
    hidden_size: int
    retention: float
    fused: bool
    weight_ih: nn.Parameter
    weight_hh: nn.Parameter
    bias: nn.Parameter
    norm: nn.LayerNorm | None

    def block_sizes(self) -> list[int]:
        return [self.hidden_size] * len(self.blocks)

    def step(self, x: Tensor, state: State) -> State:
        """The state after one input. It has h first, and the part that carries the memory last."""
        raise NotImplementedError

    def initial_state(self, x: Tensor) -> State:
        return tuple(x.new_zeros(len(x), self.hidden_size) for _ in range(self.state_parts))

    def unroll(self, x: Tensor) -> Tensor:
        """h after each step, by a loop over `step`."""
        return torch.stack([state[0] for state in run_steps(self.step, x, self.initial_state(x))], 1)


@dataclass
class Steering:
    """What a compiled backward pass does with the adjoint on its way from each step to the one before.

    The tensors are contiguous, and laid out like the layer's states.

    Attributes
    ----------
    carried
        One number for each sequence and step. Where it is 0, nothing arrives from the next step.
    waiting
        What arrives from the next step is left here for the next pass, and what waited here goes on instead.
    adjoints
        Receives the total derivative for each state. The weights' gradients are then left out.
    directions
        Like the kernels' weights, after a leading axis. In place of the weights' gradients, the pass leaves each
        sequence's gradient along each of them in `projections`, as (batch, directions).
    """

    carried: Tensor | None = None
    waiting: State = ()
    adjoints: State = ()
    directions: Sequence[Tensor] = ()
    projections: Tensor | None = None


class Tape(Protocol):
    """A recorded pass. `d_hidden` (batch, time, units) is a loss's direct derivative with respect to each h.

    Changing the cell's weights afterwards does not change the tape.
    """

    @property
    def states(self) -> State:
        """Each part of the state after each step, as (batch, time, units)."""

    def gradients(self, d_hidden: Tensor, *, per_sequence: bool = False) -> dict[str, Tensor]:
        """The gradient for each of the cell's parameters, with a leading batch axis if `per_sequence`."""

    def adjoints(self, d_hidden: Tensor) -> State:
        """The total derivative with respect to each part of the state after each step.

        The parts count as separate variables, as the next step receives them: c's holds that step's h fixed.
        """


class ReferenceTape:
    """The tape of any cell, by autograd through its `step`."""

    def __init__(self, cell: PlainCell, x: Tensor) -> None:
        self._step = _Step(copy.deepcopy(cell).requires_grad_())
        self._x = x.detach()
        with torch.enable_grad():
            self._initial = self._step.cell.initial_state(self._x)
            self._history = run_steps(lambda *given: aliases(self._step(*given)), self._x, self._initial)
            self._parts = list(zip(*self._history, strict=True))
            states = stacked(self._history)
        self._hidden = states[0]
        self.states = tuple(part.detach() for part in states)

    def _backward(self, d_hidden: Tensor, sources: list[Tensor]) -> State:
        with torch.enable_grad():
            return torch.autograd.grad(
                self._hidden, sources, d_hidden, retain_graph=True, materialize_grads=True
            )

    def adjoints(self, d_hidden: Tensor) -> State:
        flat = self._backward(d_hidden, [step for part in self._parts for step in part])
        length = len(self._history)
        return tuple(
            torch.stack(flat[start : start + length], 1).detach() for start in range(0, len(flat), length)
        )

    def gradients(self, d_hidden: Tensor, *, per_sequence: bool = False) -> dict[str, Tensor]:
        parameters = dict(self._step.cell.named_parameters())
        if not per_sequence:
            return dict(zip(parameters, self._backward(d_hidden, list(parameters.values())), strict=True))

        # Given the adjoints, the steps are independent of each other, so time serves as the batch.
        def pairing(weights: dict[str, Tensor], x: Tensor, previous: State, adjoints: State) -> Tensor:
            named = {f"cell.{name}": weight for name, weight in weights.items()}
            leaving = torch.func.functional_call(self._step, named, (x, previous))
            return torch.stack([(a * part).sum() for a, part in zip(adjoints, leaving, strict=True)]).sum()

        previous = entering(tuple(part.detach() for part in self._initial), self.states)
        weights = {name: parameter.detach() for name, parameter in parameters.items()}
        each = torch.func.vmap(torch.func.grad(pairing), in_dims=(None, 0, 0, 0))
        return each(weights, self._x, previous, self.adjoints(d_hidden))


class _Step(nn.Module):
    """A cell's step as a module's forward, which is what `torch.func` can call."""

    def __init__(self, cell: PlainCell) -> None:
        super().__init__()
        self.cell = cell

    def forward(self, x: Tensor, state: State) -> State:
        return self.cell.step(x, state)
