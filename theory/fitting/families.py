"""Least-squares fits of each family of envelopes to ln f, and how far correlated errors can move them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from ...base.types import Array
from ..envelopes.custom import Tabulated
from ..envelopes.formulas import (
    Envelope,
    Exponential,
    Logarithmic,
    Polynomial,
    StretchedExponential,
    TemperedPowerLaw,
    exp_or_inf,
)


class CorrelatedErrors:
    """The errors of a curve, judged from the residuals of a fit and from independent repeats.

    The residuals hold noise and also the family's own smooth misfit. They are modelled as an AR(1) process
    along the lags. A few dozen points say little about its correlation length, and a point estimate is too
    short, so every length is kept, weighted by its restricted likelihood.

    Errors that the fit absorbs, such as a common factor, leave no residual. Only `repeats` show them: the
    relative deviations of K independent groups, one row each.
    """

    def __init__(self, residuals: Array, design: Array, repeats: Array | None, confidence: float) -> None:
        self._repeats, self._level = repeats, (1 + confidence) / 2
        self._freedom = len(residuals) - design.shape[1]
        self._rhos = np.exp(-1 / np.geomspace(0.3, 4 * len(residuals), 16))
        basis = np.linalg.qr(design)[0]
        log_weights, self._variances = np.transpose(
            [self._restricted(residuals, basis, r) for r in self._rhos]
        )
        self._weights = special.softmax(log_weights)

    def half_width(self, contrast: Array) -> float:
        """Return half the interval of contrast·curve: the wider of what residuals and repeats give."""
        spreads = np.sqrt(self._variances * _correlated_squares(contrast, self._rhos))
        widest = float(spreads.max() * special.stdtrit(self._freedom, self._level))

        def excess(share: float) -> float:
            return self._weights @ special.stdtr(self._freedom, share * widest / spreads) - self._level

        width = widest * optimize.brentq(excess, 0, 1.01, xtol=1e-6) if widest > 0 else 0.0
        if self._repeats is None:
            return width
        groups = len(self._repeats)
        standard_error = np.std(self._repeats @ contrast, ddof=1) / math.sqrt(groups)
        return max(width, float(standard_error * special.stdtrit(groups - 1, self._level)))

    def _restricted(self, residuals: Array, basis: Array, rho: float) -> tuple[float, float]:
        """Return the restricted log likelihood of a correlation, and the variance that goes with it."""
        columns = np.column_stack([residuals, basis])
        white = np.vstack([columns[:1], (columns[1:] - rho * columns[:-1]) / math.sqrt(1 - rho**2)])
        left = white[:, 0] - white[:, 1:] @ np.linalg.lstsq(white[:, 1:], white[:, 0])[0]
        variance = max(left @ left / self._freedom, 1e-30)
        volume = (len(residuals) - 1) * math.log1p(-(rho**2)) + np.linalg.slogdet(
            white[:, 1:].T @ white[:, 1:]
        )[1]
        return -(volume + self._freedom * math.log(variance)) / 2, variance


def _correlated_squares(contrast: Array, rhos: Array) -> Array:
    """Return Σ c_i·c_j·ρ^|i-j| for each ρ."""
    size = contrast.size
    products = np.fft.irfft(np.abs(np.fft.rfft(contrast, 2 * size)) ** 2)[:size]
    return np.maximum(2 * (rhos[:, None] ** np.arange(size)) @ products - products[0], 0.0)


@dataclass(frozen=True)
class FamilyFit:
    """One family's fit to a measured envelope.

    Attributes
    ----------
    parameters, low, high : dict
        The arguments of the family's class, and their intervals. They are empty with too few lags to fit.
    envelope : callable
        The fitted f(ℓ). A fit that does not decay is a table of the lags fitted, so it is never extrapolated.
    misfit : float
        The root mean square of ln(measured/fitted): 0.05 is about 5%.
    """

    parameters: dict[str, float]
    low: dict[str, float]
    high: dict[str, float]
    envelope: Envelope
    misfit: float


@dataclass(frozen=True)
class Solution:
    """A fit, with what it takes to compare it with another."""

    fit: FamilyFit
    residuals: Array
    errors: CorrelatedErrors
    decays: bool


@dataclass(frozen=True)
class _Line:
    """ln f, linear or linearised in the coefficients: a column and a map to the parameter for each."""

    coefficients: Array
    design: Array
    residuals: Array
    maps: dict[str, Callable[[float], float]]


def _linear(logs: Array, **columns: tuple[Array, Callable[[float], float]]) -> _Line:
    design = np.column_stack([np.ones_like(logs), *(column for column, _ in columns.values())])
    sizes = np.abs(design).max(axis=0)
    coefficients = np.linalg.lstsq(design / sizes, logs)[0] / sizes
    maps = {"amplitude": exp_or_inf} | {name: to_parameter for name, (_, to_parameter) in columns.items()}
    return _Line(coefficients, design, logs - design @ coefficients, maps)


def _exponential(lags: Array, logs: Array) -> _Line:
    return _linear(logs, retention=(lags, exp_or_inf))


def _polynomial(lags: Array, logs: Array) -> _Line:
    return _linear(logs, beta=(-np.log(lags), float))


def _logarithmic(lags: Array, logs: Array) -> _Line:
    return _linear(logs + np.log(np.log1p(lags)))


def _tempered(lags: Array, logs: Array) -> _Line:
    return _linear(
        logs, beta=(-np.log(lags), float), tau=(-lags, lambda rate: 1 / rate if rate > 0 else math.inf)
    )


def _stretched(lags: Array, logs: Array) -> _Line:
    def line(gamma: float) -> _Line:
        return _linear(logs, depth=(-((lags / lags[-1]) ** gamma), float))

    gamma = optimize.minimize_scalar(lambda g: np.sum(line(g).residuals ** 2), bounds=(0.1, 3.0)).x
    best = line(gamma)
    log_amplitude, depth = best.coefficients
    log_tau = math.log(lags[-1]) - math.log(depth) / gamma if depth > 0 else math.inf
    fall = -depth * best.design[:, 1]
    design = np.column_stack([np.ones_like(lags), gamma * fall, -fall * (np.log(lags) - min(log_tau, 700.0))])
    maps = {"amplitude": exp_or_inf, "tau": exp_or_inf, "gamma": float}
    return _Line(np.array([log_amplitude, log_tau, gamma]), design, best.residuals, maps)


_FAMILIES: dict[str, tuple[Callable[..., Envelope], Callable[[Array, Array], _Line]]] = {
    "exponential": (Exponential, _exponential),
    "polynomial": (Polynomial, _polynomial),
    "logarithmic": (Logarithmic, _logarithmic),
    "tempered": (TemperedPowerLaw, _tempered),
    "stretched": (StretchedExponential, _stretched),
}


def solve_family(name: str, lags: Array, logs: Array, repeats: Array | None, confidence: float) -> Solution:
    """Fit by ordinary least squares, and let the correlation of the errors enter the intervals only.

    Weighting by the inverse of a nearly singular covariance would chase the family's misfit, not the data.
    """
    family, fit_line = _FAMILIES[name]
    line = fit_line(lags, logs)
    errors = CorrelatedErrors(line.residuals, line.design, repeats, confidence)
    parameters, low, high = {}, {}, {}
    sizes = np.maximum(np.abs(line.design).max(axis=0), 1e-300)
    contrasts = np.linalg.pinv(line.design / sizes) / sizes[:, None]
    for (key, to_parameter), value, contrast in zip(
        line.maps.items(), line.coefficients, contrasts, strict=True
    ):
        width = errors.half_width(contrast) if math.isfinite(value) else 0.0
        parameters[key] = float(to_parameter(value))
        low[key], high[key] = sorted(float(to_parameter(value + side * width)) for side in (-1, 1))

    envelope: Envelope
    try:
        envelope, decays = family(**parameters), True
    except ValueError:  # Such as a retention above 1.
        envelope, decays = Tabulated(lags, np.exp(np.minimum(logs - line.residuals, 700.0))), False
    misfit = float(np.sqrt(np.mean(line.residuals**2)))
    return Solution(FamilyFit(parameters, low, high, envelope, misfit), line.residuals, errors, decays)
