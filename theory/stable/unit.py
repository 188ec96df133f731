"""The stable law of scale 1 on the half-line x >= 0, from a table made once for each α."""

import math
from functools import lru_cache, partial

import numpy as np
from scipy import special

from ...base.types import Array
from ..piecewise import tabulate
from .integrals import log_functions

# Beyond these values of ln x the law is flat, or a pure power, to double precision for every α >= 0.5.
_LOW, _HIGH = -38.0, 76.0
_DENSITY, _FALL, _ODDS = range(3)
_LN2 = math.log(2)


class UnitGaussian:
    """α = 2, which is N(0, 2)."""

    def logpdf(self, x: Array) -> Array:
        return -((x / 2) ** 2) - math.log(4 * math.pi) / 2

    def score(self, x: Array) -> Array:
        return -x / 2

    def logsf(self, x: Array) -> Array:
        return special.log_ndtr(-x / math.sqrt(2))

    def isf(self, q: Array) -> Array:
        return -math.sqrt(2) * special.ndtri(q)


class UnitStable:
    """0.5 <= α < 2."""

    def __init__(self, alpha: float) -> None:
        slopes = np.array([[0, -1 - alpha], [1, -1], [1, alpha]])
        self._table = tabulate(partial(log_functions, alpha), _LOW, _HIGH, slopes)

    def logpdf(self, x: Array) -> Array:
        return self._table(_DENSITY, np.log(x))

    def score(self, x: Array) -> Array:
        return -np.exp(self._table(_FALL, np.log(x)))

    def logsf(self, x: Array) -> Array:
        return -_LN2 - np.logaddexp(0, self._table(_ODDS, np.log(x)))

    def isf(self, q: Array) -> Array:
        """Solve for the log odds by Newton's method, which keeps relative accuracy near 0 and in the tail."""
        target = np.log(0.5 - q) - np.log(q)
        finite = np.isfinite(target)
        goal = np.where(finite, target, 0.0)
        knots = np.concatenate([[-60.0], np.sort(self._table.centres), [1600.0]])
        u = np.interp(goal, self._table(_ODDS, knots), knots)
        for _ in range(12):
            odds = self._table(_ODDS, u)
            log_slope = u + self._table(_DENSITY, u) + _LN2 + np.logaddexp(0, odds) + np.logaddexp(0, -odds)
            step = (odds - goal) / np.exp(log_slope)
            u = u - step
            if np.all(np.abs(step) < 1e-9):
                break
        return np.exp(np.where(finite, u, target))


@lru_cache(maxsize=512)
def unit_law(alpha: float) -> UnitGaussian | UnitStable:
    return UnitGaussian() if alpha == 2 else UnitStable(alpha)
