"""Batches as a function of the step alone, so that a resumed run sees what an uninterrupted one would."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch

from ...base import streams
from ...base.checks import check_count
from ..devices import to_device

Batch = tuple[torch.Tensor, ...]


def fresh_batches(
    draw: Callable[[np.random.Generator], tuple[np.ndarray, ...]],
    *,
    seed: int = 0,
    device: torch.device | str = "cpu",
) -> Callable[[int], Batch]:
    """New data at every step: `draw` gets that step's own generator, and returns the batch's arrays."""

    def batch(step: int) -> Batch:
        generator = streams.FRESH_BATCHES.generator(seed, step)
        return tuple(to_device(array, device) for array in draw(generator))

    return batch


def epoch_batches(
    *arrays: np.ndarray, batch_size: int, seed: int = 0, device: torch.device | str = "cpu"
) -> Callable[[int], Batch]:
    """A fixed set, in a new order every epoch. The last batch of an epoch holds what is left."""
    size = check_count("the number of training sequences", len(arrays[0]))
    per_epoch = -(-size // check_count("batch_size", batch_size))
    # Overlapping windows of a series are views, which would grow by their length if they were sent whole.
    whole = all(array.flags.c_contiguous for array in arrays)
    resident = [to_device(array, device) for array in arrays] if whole else None

    @lru_cache(maxsize=1)
    def order(epoch: int) -> np.ndarray:
        return streams.EPOCH_ORDER.generator(seed, epoch).permutation(size)

    def batch(step: int) -> Batch:
        epoch, position = divmod(step, per_epoch)
        rows = order(epoch)[position * batch_size : (position + 1) * batch_size]
        if resident is None:
            return tuple(to_device(array[rows], device) for array in arrays)
        index = to_device(rows, device)
        return tuple(tensor.index_select(0, index) for tensor in resident)

    return batch
