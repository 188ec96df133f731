"""How many sequences it takes to detect a shift under stable noise."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..base.checks import check_between, check_choice, check_finite, check_positive
from .stable.law import SymmetricStable, fisher_information, jensen_shannon, log_equivocation

CRITERIA = ("mean", "fano", "lan", "optimal")


def kappa(alpha: float) -> float:
    """Return κ = α/(α - 1): the mean of N stable draws has N^(-1/κ) times the scale of one.

    Examples
    --------
    >>> kappa(1.5)
    3.0
    """
    if not 1 < check_finite("alpha", alpha) <= 2:
        why = "the mean does not concentrate" if alpha <= 1 else "2 is the Gaussian, the lightest stable tail"
        raise ValueError(f"alpha must be in (1, 2], got {alpha!r}: {why}")
    return float(alpha) / (float(alpha) - 1)


def exponent(alpha: float, criterion: str = "mean") -> float:
    """Return the power p in N = (d·σ/Δ)^p: κ for tests on the mean, and 2 for the optimal test."""
    power = kappa(alpha)
    return 2.0 if check_choice("criterion", criterion, CRITERIA) == "optimal" else power


def separation(alpha: float, error: float = 0.05, criterion: str = "mean") -> float:
    """Return the constant d in N = (d·σ/Δ)^p. `required_samples` describes the criteria."""
    exponent(alpha, criterion)
    return _separation(float(alpha), check_between("error", error, 0, 0.5), criterion)


@lru_cache(maxsize=4096)
def _separation(alpha: float, error: float, criterion: str) -> float:
    if criterion == "optimal":
        return -2 * float(special.ndtri(error)) / math.sqrt(fisher_information(alpha))
    if criterion == "lan":
        return math.sqrt(8 * _information_needed(error) / fisher_information(alpha))
    if criterion == "fano":
        return _fano_separation(alpha, error)
    return 2 * float(SymmetricStable(alpha).isf(error))


def _entropy(p: float) -> float:
    return -p * math.log(p) - (1 - p) * math.log1p(-p)


def _information_needed(error: float) -> float:
    """Return ln 2 - h(error), without the cancellation near an error of 1/2."""
    edge = 1 - 2 * error
    return (
        edge * math.atanh(edge) + math.log1p(-(edge**2)) / 2 if edge < 0.5 else math.log(2) - _entropy(error)
    )


def _fano_separation(alpha: float, error: float) -> float:
    from scipy.optimize import brentq  # Slow to import, and no other criterion needs it.

    def surplus(log_shift: float) -> float:
        if error > 0.25:
            return math.log(jensen_shannon(alpha, math.exp(log_shift)) / _information_needed(error))
        return math.log(_entropy(error)) - log_equivocation(alpha, math.exp(log_shift))

    low, high = (min(math.log(_separation(alpha, error, bound)), 700.0) for bound in ("lan", "mean"))
    return math.exp(brentq(surplus, low - 0.1, high + 0.1, xtol=1e-13))


def required_samples(
    signal: ArrayLike, *, alpha: float, scale: float = 1.0, error: float = 0.05, criterion: str = "mean"
) -> Any:
    """Return the number of independent sequences that reveals a shift of `signal`.

    N = (d·scale/signal)^κ, with the exponent 2 in place of κ for the criterion `optimal`.

    Parameters
    ----------
    signal : float or array
        The shift Δ between "the dependency is present" and "absent". At lag ℓ it is gain·f(ℓ).
    alpha, scale : float
        The noise of one sequence, which has the characteristic function exp(-|scale·t|^alpha).
    error : float
        The error rate allowed when both cases are equally likely, in (0, 0.5).
    criterion : {"mean", "fano", "lan", "optimal"}
        `mean` is exact for the midpoint test on the sample mean. `fano` is necessary for any test that sees
        only the mean, and `lan` is its weaker form in closed terms. `optimal` is what a test on the
        individual samples reaches at large N.

    Returns
    -------
    float or array
        Not rounded. It is inf for a signal of 0, and for a number too large for a float.

    Examples
    --------
    >>> round(required_samples(0.5, alpha=1.5)), round(required_samples(0.5, alpha=1.5, criterion="optimal"))
    (1819, 101)
    """
    shift = np.asarray(signal)
    if shift.dtype.kind not in "iuf" or not np.all(np.isfinite(shift) & (shift >= 0)):
        raise ValueError(f"signal must be finite and at least 0 (give the size of the shift), got {signal!r}")
    with np.errstate(divide="ignore", over="ignore"):
        log_signal = np.log(shift.astype(float))
        n = np.exp(
            log_required_samples(log_signal, alpha=alpha, scale=scale, error=error, criterion=criterion)
        )
    return n if n.ndim else float(n)


def log_required_samples(log_signal: Any, *, alpha: float, scale: float, error: float, criterion: str) -> Any:
    """Return ln N from ln Δ, which stays finite where N overflows."""
    log_noise = math.log(separation(alpha, error, criterion)) + math.log(check_positive("scale", scale))
    return exponent(alpha, criterion) * (log_noise - log_signal)


def log_detectable_signal(n: float, *, alpha: float, scale: float, error: float, criterion: str) -> float:
    """Return the log of the smallest shift that `n` sequences reveal."""
    is_whole = isinstance(n, int) and not isinstance(n, bool)  # Such as 10**400, which no float holds.
    if (n if is_whole else check_finite("n", n)) < 1:
        raise ValueError(f"n counts sequences, so it must be at least 1, got {n!r}")
    log_noise = math.log(separation(alpha, error, criterion)) + math.log(check_positive("scale", scale))
    return log_noise - math.log(n) / exponent(alpha, criterion)
