"""The stable law of scale 1 on the half-line x >= 0, from a table made once for each α.

The table holds integrals of the characteristic function, which are accurate but too slow to call per point.
They are in u = ln x, and give three rows, each of which tends to a straight line at both ends: the log
density, ln(-score), and the log odds ln(P(0 < X < x) / P(X > x)).
"""

import math
from functools import lru_cache, partial

import numpy as np
from scipy import special

from ...base.types import Array
from .piecewise import tabulate

# Where the series take over from the integral. All three routes agree to rounding there.
_CENTRE, _TAIL = -6.0, 4.0
_RAY = math.pi / 8
_STEP = 0.06


def log_functions(alpha: float, u: Array) -> Array:
    """Evaluate the three rows at a flat array of u, for 0.5 <= alpha < 2."""
    rows = np.empty((3, u.size))
    centre, tail = u < _CENTRE, u > _TAIL
    for route, chosen in ((_centre_series, centre), (_ray_integral, ~centre & ~tail), (_tail_series, tail)):
        if chosen.any():
            rows[:, chosen] = route(alpha, u[chosen])
    return rows


def _centre_series(alpha: float, u: Array) -> Array:
    """Taylor's series at 0, whose coefficients are the moments of the characteristic function."""
    k = np.arange(13)
    weights = (-1.0) ** k * special.gamma((2 * k + 1) / alpha) / special.gamma(2 * k + 1) / (math.pi * alpha)
    terms = weights * np.exp(2 * np.outer(u, k))
    density = terms.sum(axis=1)
    fall = -(terms @ (2 * k)) / np.exp(u)
    inner = (terms @ (1 / (2 * k + 1))) * np.exp(u)
    return np.log([density, fall / density, inner / (0.5 - inner)])


def _tail_series(alpha: float, u: Array) -> Array:
    """Bergström's series in x^-α, with sines written in 2 - α so that they keep their digits near 2."""
    k = np.arange(1, 25)
    weights = (
        special.gamma(alpha * k + 1) / special.gamma(k + 1) * np.sin(k * math.pi * (2 - alpha) / 2) / math.pi
    )
    terms = weights * np.exp(-alpha * np.outer(u, k))
    density = terms.sum(axis=1)
    outer = terms @ (1 / (alpha * k))
    log_fall = np.log(terms @ (alpha * k + 1) / density)
    return np.array([np.log(density) - u, log_fall - u, np.log((0.5 - outer) / outer)])


def _ray_integral(alpha: float, u: Array) -> Array:
    """Invert exp(-t^α) - exp(-t²) along a ray in the complex plane, and add the Gaussian back.

    On the ray exp(ixt) decays instead of oscillating, so the trapezoid rule converges geometrically, and
    α = 1 is no special case. The difference from the Gaussian is proportional to 2 - α, as the power tail is,
    so the tail keeps its relative accuracy however close α is to 2.
    """
    s = np.arange(-13.0, math.log(70.0) / alpha + 0.2, _STEP)
    squeeze = np.exp(-8.0 - s)  # Reaches t = 1e-70 in a few steps.
    log_t = s - squeeze + 1j * _RAY
    t, power = np.exp(log_t), np.exp(alpha * log_t)
    excess = -np.exp(-power) * np.expm1(-power * np.expm1((2 - alpha) * log_t))
    weights = excess * (1 + squeeze) * _STEP / math.pi

    x = np.exp(u)
    sums = np.exp(1j * np.outer(x, t)) @ np.stack([weights * t, weights * t**2, weights], axis=1)
    gaussian = np.exp(-(x**2) / 4) / math.sqrt(4 * math.pi)
    density = gaussian + sums[:, 0].real
    fall = gaussian * x / 2 + sums[:, 1].imag
    inner = special.erf(x / 2) / 2 + sums[:, 2].imag
    outer = special.erfc(x / 2) / 2 - sums[:, 2].imag
    return np.log([density, fall / density, inner / outer])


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
