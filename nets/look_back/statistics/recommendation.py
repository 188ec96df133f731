"""The shortest history whose loss is within a tolerance of the best."""

from collections.abc import Sequence

import numpy as np

from ....base.status import Status
from ....base.types import Array
from ....records.lookback import RecommendedLength
from .blocks import Blocks

_NEAR_THE_END = 0.76


def recommend(
    histories: Sequence[int], losses: Array, blocks: Blocks, tolerance: float, generator: np.random.Generator
) -> RecommendedLength:
    """From `losses` (histories, windows). The interval repeats the whole choice on resampled blocks.

    The lowest of several noisy losses is too low, which would favour whichever history was lucky. The
    resamples measure that luck: how much better the winner of each looks there than on all the windows.
    """
    curve, resamples = losses.mean(axis=1), blocks.resampled(losses, generator)
    tiny = np.finfo(float).tiny
    excess = np.log((resamples + tiny) / (curve + tiny))
    luck = np.mean(excess[:, curve.argmin()] - excess[np.arange(len(excess)), resamples.argmin(axis=1)])

    def shortest(curves: Array) -> np.ndarray:
        limit = curves.min(axis=-1, keepdims=True) * (1 + tolerance) * np.exp(max(luck, 0))
        return np.take(histories, (curves <= limit).argmax(axis=-1))

    length, tail = int(shortest(curve)), (1 - blocks.confidence) / 2
    low, high = np.quantile(shortest(resamples), [tail, 1 - tail], method="nearest")
    if length > max(_NEAR_THE_END * histories[-1], histories[0]):
        return RecommendedLength(length, min(int(low), length), None, Status.AT_LEAST)
    return RecommendedLength(length, min(int(low), length), max(int(high), length), Status.RESOLVED)
