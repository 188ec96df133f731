"""Information measures between the unit stable law and a shifted copy of it, in nats."""

import math
from functools import lru_cache

import numpy as np
from scipy import special

from ...base.types import Array
from .unit import unit_law

_STEP = 1 / 32
_SMALL_SHIFT = 0.01


@lru_cache(maxsize=4096)
def fisher_information(alpha: float) -> float:
    if alpha == 2:
        return 0.5
    law, x = unit_law(alpha), np.exp(np.arange(-16.0, 16.0, _STEP))
    return float(2 * _STEP * np.sum(law.score(x) ** 2 * np.exp(law.logpdf(x)) * x))


def kullback_leibler(alpha: float, shift: float) -> float:
    if alpha == 2:
        return shift * shift / 4
    log_mass, ratio = _half_line(alpha, shift)
    return float(np.sum(np.exp(log_mass) * -np.expm1(-ratio) * ratio))


def jensen_shannon(alpha: float, shift: float) -> float:
    log_mass, ratio = _half_line(alpha, shift)
    half = np.minimum(ratio, 80.0) / 2
    gain = half * np.tanh(half) - np.log1p(2 * np.sinh(half / 2) ** 2)
    return min(float(np.sum(np.exp(log_mass) * (1 + np.exp(-ratio)) * gain)), math.log(2))


def log_equivocation(alpha: float, shift: float) -> float:
    """Return ln(ln 2 - JS): the doubt that one draw leaves, accurate where JS rounds to ln 2."""
    log_mass, ratio = _half_line(alpha, shift)
    odds = np.exp(-np.minimum(ratio, 80.0))
    return float(special.logsumexp(log_mass - ratio + np.log(ratio + (1 + odds) * np.log1p(odds) / odds)))


def _half_line(alpha: float, shift: float) -> tuple[Array, Array]:
    """Cover x < shift/2, which mirrors the rest, with nodes that crowd at the mode and at the midpoint.

    Returns the log of each node's probability, and the log ratio of the two densities there.
    """
    law, spread = unit_law(alpha), max(math.log(shift), 0.0)
    log_left = np.arange(-32.0, min(spread + 16 + 16 / alpha, 708.0), _STEP)
    s = np.arange(-32.0 - spread, 32.0, _STEP)
    log_right = math.log(shift) - math.log(2) + special.log_expit(s)
    x = np.concatenate([-np.exp(log_left), np.exp(log_right)])
    log_width = math.log(_STEP) + np.concatenate([log_left, log_right + special.log_expit(-s)])
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        log_density = law.logpdf(np.abs(x))
        if shift < _SMALL_SHIFT:  # The difference would cancel, so integrate the score instead.
            nodes, weights = np.polynomial.legendre.leggauss(6)
            between = x[:, None] - shift * (nodes + 1) / 2
            ratio = (np.sign(between) * law.score(np.abs(between))) @ weights * shift / 2
        else:
            ratio = log_density - law.logpdf(shift - x)
    kept = np.isfinite(log_density)
    return (log_width + log_density)[kept], np.clip(ratio[kept], 0.0, 1e300)
