"""The weighted mean of the probes' slopes at each lag. Probes of one sequence count as one observation."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from ....base.types import Array
from .measurements import PairedSignal


class SlopeSums:
    """Collects probes. `floor` is the size of a slope that rounding alone gives, for the caller to fill in."""

    def __init__(self, lag_count: int) -> None:
        self.floor = np.zeros(lag_count)
        self._probes: dict[int, list[Array]] = defaultdict(list)

    def add(self, row: int, sequences: NDArray[np.int64], slopes: Array, weights: Array) -> None:
        self._probes[row].append(np.stack([sequences, weights * slopes, weights]))

    def signal(self) -> PairedSignal:
        mean, error, size = np.zeros((3, len(self.floor)))
        count = np.full(len(self.floor), 2)
        for row, parts in self._probes.items():
            sequences, weighted, weights = np.hstack(parts)
            owners = np.unique(sequences, return_inverse=True)[1]
            total, count[row] = weights.sum(), owners.max() + 1
            mean[row], size[row] = weighted.sum() / total, np.abs(weighted).sum() / total
            residuals = np.bincount(owners, weighted - mean[row] * weights)
            error[row] = np.sqrt(residuals @ residuals * count[row] / (count[row] - 1)) / total
        return PairedSignal(mean, error, count - 1, self.floor.copy(), vanishes=size <= 2 * self.floor)
