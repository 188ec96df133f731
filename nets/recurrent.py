"""A user's own step function as a recurrent module whose state the audit can reach."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..base.checks import check_count
from .kernels.reference import run_steps


class Recurrent(nn.Module):
    """Run ``state = step(x_t, state)`` from a zero state: (batch, time, inputs) -> (batch, time, units).

    Parameters
    ----------
    step : callable
        A function or a module, such as `torch.nn.LSTMCell`. The state is one tensor (batch, units), or a
        tuple of them, of which the first is the output.
    state_size : int or tuple of int
        The number of units, or one number for each part of the state.
    parameters : iterable of Parameter
        The weights that `step` uses, unless it or the enclosing model already holds them.

    Examples
    --------
    >>> import torch
    >>> leak = torch.nn.Parameter(torch.full((3,), 0.9))
    >>> cell = Recurrent(lambda x, h: leak * h + x, state_size=3, parameters=[leak])
    >>> torch.nn.Sequential(cell, torch.nn.Linear(3, 1))(torch.ones(2, 10, 3)).shape
    torch.Size([2, 10, 1])
    """

    def __init__(
        self,
        step: Callable[[Tensor, Any], Any],
        *,
        state_size: int | Sequence[int],
        parameters: Iterable[nn.Parameter] = (),
    ) -> None:
        super().__init__()
        if not callable(step):
            raise ValueError(f"step must be a function of (x_t, state), got a {type(step).__name__}")
        self.function = step
        self.weights = nn.ParameterList(parameters)
        self._single = not isinstance(state_size, Sequence)
        sizes = state_size if isinstance(state_size, Sequence) else [state_size]
        self._sizes = [check_count("state_size", size) for size in sizes]

    def initial_state(self, x: Tensor) -> tuple[Tensor, ...]:
        return tuple(x.new_zeros(len(x), size) for size in self._sizes)

    def step(self, x: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return (self.function(x, state[0]),) if self._single else tuple(self.function(x, state))

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([state[0] for state in run_steps(self.step, x, self.initial_state(x))], 1)
