"""DiagGate: a leaky unit with a learnt gate of its own."""

import torch
from torch import Tensor

from ..kernels.reference import State
from .base import Cell
from .transport import Transport


class DiagGate(Cell):
    """h ← (1-s)·h + s·tanh(W x + U h + b), with a gate s for each unit."""

    name = "diag"
    has_kernels = True
    blocks = ("candidate", "update")

    def step(self, x: Tensor, state: State) -> State:
        (h,) = state
        return (torch.lerp(h, self.candidate(x, h), self.gates(x, state)["update"]),)

    def transport(self, x: Tensor, previous: State, current: State) -> Transport:
        (h,) = previous
        update = self.gates(x, previous)["update"].expand_as(h)
        candidate, slope = self.candidate_slope(x, h)
        return Transport(1 - update, update * slope + (candidate - h) * self.gate_slope("update", update))
