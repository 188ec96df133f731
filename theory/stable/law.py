"""The symmetric α-stable law."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...base.checks import check_finite, check_positive
from ...base.types import Array
from . import divergences
from .unit import unit_law

_quietly = np.errstate(divide="ignore", over="ignore", under="ignore", invalid="ignore")


@dataclass(frozen=True)
class SymmetricStable:
    """The law with characteristic function exp(i·loc·t - |scale·t|^alpha).

    The methods have scipy's names, take numbers or arrays, and keep about 11 digits, also far in the tails.

    Parameters
    ----------
    alpha : float
        The tail index, in [0.5, 2]. 1 is Cauchy's law, and 2 is N(loc, 2·scale²).
    scale, loc : float
        The width and the centre.

    Examples
    --------
    >>> law = SymmetricStable(1.5)
    >>> print(f"{law.sf(1000):.9e}  {law.ppf(0.95):.6f}")
    6.308149629e-06  3.051941
    """

    alpha: float
    _: KW_ONLY
    scale: float = 1.0
    loc: float = 0.0

    def __post_init__(self) -> None:
        if not 0.5 <= check_finite("alpha", self.alpha) <= 2:
            raise ValueError(f"alpha must be in [0.5, 2], got {self.alpha!r}")
        object.__setattr__(self, "alpha", float(self.alpha))
        object.__setattr__(self, "scale", check_positive("scale", self.scale))
        object.__setattr__(self, "loc", check_finite("loc", self.loc))

    @_quietly
    def logpdf(self, x: ArrayLike) -> Any:
        """Return the log of the density."""
        return unit_law(self.alpha).logpdf(np.abs(self._standard(x))) - math.log(self.scale)

    @_quietly
    def pdf(self, x: ArrayLike) -> Any:
        """Return the density."""
        return np.exp(self.logpdf(x))

    @_quietly
    def score(self, x: ArrayLike) -> Any:
        """Return the derivative of `logpdf` with respect to x."""
        z = self._standard(x)
        return np.sign(z) * unit_law(self.alpha).score(np.abs(z)) / self.scale + 0.0

    @_quietly
    def logsf(self, x: ArrayLike) -> Any:
        """Return ln P(X > x)."""
        return self._log_above(self._standard(x))

    @_quietly
    def logcdf(self, x: ArrayLike) -> Any:
        """Return ln P(X <= x)."""
        return self._log_above(-self._standard(x))

    @_quietly
    def sf(self, x: ArrayLike) -> Any:
        """Return P(X > x)."""
        return np.exp(self.logsf(x))

    @_quietly
    def cdf(self, x: ArrayLike) -> Any:
        """Return P(X <= x)."""
        return np.exp(self.logcdf(x))

    @_quietly
    def ppf(self, q: ArrayLike) -> Any:
        """Return the x with P(X <= x) = q, and NaN for a q outside [0, 1], as scipy does."""
        return self.loc - self.scale * self._upper_quantile(q)

    @_quietly
    def isf(self, q: ArrayLike) -> Any:
        """Return the x with P(X > x) = q, and NaN for a q outside [0, 1], as scipy does."""
        return self.loc + self.scale * self._upper_quantile(q)

    def fisher_information(self) -> float:
        """Return the Fisher information for location, E[score²]."""
        return divergences.fisher_information(self.alpha) / self.scale / self.scale

    def kl_divergence(self, shift: ArrayLike) -> Any:
        """Return the Kullback-Leibler divergence, in nats, between the law and its copy `shift` away."""
        return self._divergence(divergences.kullback_leibler, shift, limit=math.inf)

    def js_divergence(self, shift: ArrayLike) -> Any:
        """Return the Jensen-Shannon divergence, in nats, between the law and its copy `shift` away."""
        return self._divergence(divergences.jensen_shannon, shift, limit=math.log(2))

    def _standard(self, x: ArrayLike) -> Array:
        z = _numbers(x) - self.loc
        z /= self.scale
        return z

    def _log_above(self, z: Array) -> Any:
        log_tail = unit_law(self.alpha).logsf(np.abs(z))
        return np.where(z < 0, np.log1p(-np.exp(log_tail)), log_tail)[()]

    def _upper_quantile(self, q: ArrayLike) -> Array:
        p = _numbers(q)
        return np.sign(0.5 - p) * unit_law(self.alpha).isf(np.minimum(p, 1 - p))

    @_quietly
    def _divergence(self, measure: Callable[[float, float], float], shift: ArrayLike, *, limit: float) -> Any:
        distance = np.abs(_numbers(shift)) / self.scale
        values = np.where(np.isinf(distance), limit, distance)
        between = (distance > 0) & np.isfinite(distance)
        values[between] = [measure(self.alpha, float(one)) for one in np.asarray(distance)[between]]
        return values[()]


def _numbers(values: ArrayLike) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" and not (array.dtype == object and values is not None):
        raise ValueError(f"expected real numbers, got {array.dtype.name} values")
    return array.astype(float, copy=False)
