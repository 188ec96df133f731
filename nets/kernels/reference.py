"""One forward pass of a cell, kept for many backward passes."""

import copy
from typing import TYPE_CHECKING, Protocol

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from .base import Cell

State = tuple[Tensor, ...]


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

    def __init__(self, cell: "Cell", x: Tensor) -> None:
        self._step = _Step(copy.deepcopy(cell).requires_grad_())
        self._x = x.detach()
        self._history: list[State] = []
        with torch.enable_grad():
            state = self._initial = self._step.cell.initial_state(self._x)
            for x_t in self._x.unbind(1):
                # Fresh views, so that no part of the state counts as a function of another.
                state = tuple(part.view_as(part) for part in self._step(x_t, state))
                self._history.append(state)
            self._parts = list(zip(*self._history, strict=True))
            stacked = [torch.stack(part, 1) for part in self._parts]
        self._hidden = stacked[0]
        self.states = tuple(part.detach() for part in stacked)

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
        def pairing(weights: dict[str, Tensor], x: Tensor, entering: State, adjoints: State) -> Tensor:
            named = {f"cell.{name}": weight for name, weight in weights.items()}
            leaving = torch.func.functional_call(self._step, named, (x, entering))
            return torch.stack([(a * part).sum() for a, part in zip(adjoints, leaving, strict=True)]).sum()

        entering = tuple(
            torch.cat([first.detach()[:, None], part[:, :-1]], 1)
            for first, part in zip(self._initial, self.states, strict=True)
        )
        weights = {name: parameter.detach() for name, parameter in parameters.items()}
        each = torch.func.vmap(torch.func.grad(pairing), in_dims=(None, 0, 0, 0))
        return each(weights, self._x, entering, self.adjoints(d_hidden))


class _Step(nn.Module):
    """A cell's step as a module's forward, which is what `torch.func` can call."""

    def __init__(self, cell: "Cell") -> None:
        super().__init__()
        self.cell = cell

    def forward(self, x: Tensor, state: State) -> State:
        return self.cell.step(x, state)
