"""The shortest history whose loss is within a tolerance of the best."""

from collections.abc import Sequence

import numpy as np

from ....base.status import Status
from ....base.types import Array
from ....records.lookback import RecommendedLength
from .blocks import Blocks

_NEAR_THE_END = 0.76
_AT_WORST = 1.5


def recommend(
    histories: Sequence[int], losses: Array, blocks: Blocks, tolerance: float, generator: np.random.Generator
) -> RecommendedLength:
    """From `losses` (histories, windows). The interval is that of the shortest history within `tolerance`.

    Too short an input costs accuracy, and too long a one only time. So the history must also be within 1.5
    tolerances with confidence, over resamples of the blocks. The first history needs no such proof unless the best
    clearly beats it, since otherwise nothing shows that the series has a memory.
    """
    curve, resamples = losses.mean(axis=1), blocks.resampled(losses, generator)
    best = curve.argmin()
    sure = (
        np.mean(resamples <= resamples[:, [best]] * (1 + _AT_WORST * tolerance), axis=0) >= blocks.confidence
    )
    sure[0] |= not blocks.is_positive(losses[0] - losses[best], tests=len(histories))

    def near(curves: Array) -> np.ndarray:
        return curves <= curves.min(axis=-1, keepdims=True) * (1 + tolerance)

    length, tail = histories[(near(curve) & sure).argmax()], (1 - blocks.confidence) / 2
    shortest = np.take(histories, near(resamples).argmax(axis=1))
    low, high = np.quantile(shortest, [tail, 1 - tail], method="nearest")
    if length > max(_NEAR_THE_END * histories[-1], histories[0]):
        return RecommendedLength(length, min(int(low), length), None, Status.AT_LEAST)
    return RecommendedLength(length, min(int(low), length), max(int(high), length), Status.RESOLVED)
