"""Passes over many variants of one batch, which differ from each other at a few steps."""

import torch
from torch import Tensor

from ....base.types import Array
from ...adapter.sequences import Batch
from ..preparation import PreparedAudit
from .passes import AutogradPass, Directions, TapePass


class Variants:
    """For gradients of Σ weights·outputs. Each pass may overwrite the one before.

    On a built-in cell's compiled tape, a variant costs only the steps from its first change to its last weight.
    """

    def __init__(self, setup: PreparedAudit, weights: Tensor) -> None:
        self._setup, self._weights = setup, weights
        self._tape: TapePass | None = None
        steps = torch.arange(1, weights.shape[1] + 1, device=weights.device)
        self._ends = (weights.any(2) * steps).amax(1)

    def forward(self, batch: Batch) -> AutogradPass | TapePass:
        if self._tape is not None:
            self._tape.retake(batch.inputs, self._ends)
            return self._tape
        run = self._setup.forward(batch)
        if isinstance(run, TapePass) and run.steerable:
            self._tape = run
        return run

    def projected(self, batch: Batch, directions: Directions) -> Array:
        """Each sequence's gradient along each direction, as (batch, directions)."""
        setup, weights = self._setup, self._weights
        if setup.on_tape:
            return self.forward(batch).projected(directions, weights).cpu().double().numpy()
        parts = [slice(None)] if setup.together else [slice(row, row + 1) for row in range(len(batch))]
        found = [setup.projecting(batch[rows]).projected(directions, weights[rows]) for rows in parts]
        return torch.cat(found).cpu().double().numpy()
