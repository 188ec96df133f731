"""ConstGate: a leaky unit whose leak is fixed."""

import torch
from torch import Tensor

from ..kernels.reference import State
from .base import Cell
from .transport import Transport


class ConstGate(Cell):
    """h ← (1-s)·h + s·tanh(W x + U h + b), with s = 1 - retention fixed."""

    name = "const"
    has_kernels = True

    def gates(self, x: Tensor, state: State) -> dict[str, Tensor]:
        return {"update": torch.full_like(state[0], 1 - self.retention)}

    def step(self, x: Tensor, state: State) -> State:
        (h,) = state
        return (torch.lerp(h, self.candidate(x, h), 1 - self.retention),)

    def transport(self, x: Tensor, previous: State, current: State) -> Transport:
        (h,) = previous
        _, slope = self.candidate_slope(x, h)
        return Transport(torch.full_like(h, self.retention), (1 - self.retention) * slope)
