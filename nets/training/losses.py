"""Squared error over the targets that are present."""

from collections.abc import Callable

import torch

from ..precision import widened
from .batches import Batch

Model = Callable[[torch.Tensor], torch.Tensor]


def squared_error(model: Model, batch: Batch) -> torch.Tensor:
    """The mean squared error of a batch of (inputs, targets). NaN targets are left out."""
    total, count = _summed(model, *batch)
    return total / count.clamp(min=1)


def held_out_error(
    model: torch.nn.Module, inputs: torch.Tensor, targets: torch.Tensor, *, batch_size: int = 256
) -> torch.Tensor:
    """The same error over a whole set, `batch_size` sequences at a time."""
    parts = [
        _summed(model, *batch)
        for batch in zip(inputs.split(batch_size), targets.split(batch_size), strict=True)
    ]
    totals, counts = (torch.stack(part) for part in zip(*parts, strict=True))
    return widened(totals).sum() / widened(counts).sum().clamp(min=1)


def _summed(model: Model, inputs: torch.Tensor, targets: torch.Tensor) -> tuple[torch.Tensor, ...]:
    outputs = model(inputs)
    if outputs.shape != targets.shape:
        raise ValueError(
            f"the targets must have the outputs' shape {tuple(outputs.shape)}, got {tuple(targets.shape)}"
        )
    # Selecting by a mask would make the host wait for the device to count it.
    missing = targets.isnan()
    return (outputs - targets).masked_fill(missing, 0).square().sum(), (~missing).sum()
