"""The long short-term memory cell."""

import torch
from torch import Tensor

from ..kernels.reference import State
from .base import Cell
from .transport import Transport


class LSTM(Cell):
    """c ← f·c + i·tanh(W x + U h + b), then h ← o·tanh(c)."""

    name = "lstm"
    has_kernels = True
    blocks = ("candidate", "forget", "input", "output")
    state_parts = 2

    def step(self, x: Tensor, state: State) -> State:
        h, c = state
        gates = self.gates(x, state)
        c = gates["forget"] * c + gates["input"] * self.candidate(x, h)
        return gates["output"] * torch.tanh(c), c

    def transport(self, x: Tensor, previous: State, current: State) -> Transport:
        h, c = previous
        forget, write, output = self.gates(x, previous).values()
        candidate, slope = self.candidate_slope(x, h)
        coupling = (
            c * self.gate_slope("forget", forget)
            + candidate * self.gate_slope("input", write)
            + write * slope
        )
        return Transport.through_exit(forget, coupling, output * (1 - torch.tanh(current[1]).square()))
