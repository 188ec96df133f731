"""The curves that a tail report draws besides the estimate, so that the sample need not be kept."""

from dataclasses import dataclass

import numpy as np

from ...base.types import Array
from ...simulate.sampling.sampler import LOWEST_ALPHA
from ...simulate.tails.estimate import TailEstimate
from ...simulate.tails.estimators import hill_curve, usable_values
from ...theory.stable.law import SymmetricStable

_POINTS = 120


@dataclass(frozen=True)
class TailCurves:
    """For the `k`-th largest distance from the median: its `size` in scales, and Hill's estimate from k values.

    `share` is the part of the sample at least that far out, and `fitted_share` the fitted law's.
    """

    k: list[int]
    size: list[float | None]
    share: list[float]
    fitted_share: list[float] | None
    hill: list[float | None]


def tail_curves(values: Array, estimate: TailEstimate) -> TailCurves:
    fitted = usable_values(values)[0]
    sizes = np.sort(np.abs(fitted - np.median(fitted)))[::-1] / estimate.scale
    hill = hill_curve(sizes)
    k = np.unique(np.geomspace(1, min(hill.size, 0.8 * sizes.size), _POINTS).astype(int))
    law = SymmetricStable(estimate.alpha) if estimate.alpha >= LOWEST_ALPHA else None
    return TailCurves(
        k=k.tolist(),
        size=sizes[k - 1].tolist(),
        share=(k / sizes.size).tolist(),
        fitted_share=None if law is None else (2 * law.sf(sizes[k - 1])).tolist(),
        hill=hill[k - 1].tolist(),
    )
