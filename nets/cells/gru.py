"""The gated recurrent unit, with the reset gate applied before the recurrent matrix."""

import torch
from torch import Tensor

from ..kernels.reference import State
from .base import Cell
from .transport import Transport


class GRU(Cell):
    """h ← (1-z)·h + z·tanh(W x + U (r·h) + b).

    `torch.nn.GRU` is a different cell: it applies r after U, and its z is the share kept.
    """

    name = "gru"
    has_kernels = True
    blocks = ("candidate", "update", "reset")

    def step(self, x: Tensor, state: State) -> State:
        (h,) = state
        gates = self.gates(x, state)
        return (torch.lerp(h, self.candidate(x, gates["reset"] * h), gates["update"]),)

    def transport(self, x: Tensor, previous: State, current: State) -> Transport:
        (h,) = previous
        update, reset = self.gates(x, previous).values()
        candidate, slope = self.candidate_slope(x, reset * h)
        # The paper keeps a unit's path through its own reset gate, and not those through the other units'.
        slope = slope * (reset + h * self.gate_slope("reset", reset))
        rest = update * slope + (candidate - h) * self.gate_slope("update", update)
        # These two products belong to the published envelope, but are not terms of the Jacobian.
        extra = {"reset_product": reset, "mixed_product": (1 - update) * reset}
        return Transport(1 - update, rest, extra=extra)
