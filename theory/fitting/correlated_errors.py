"""How far correlated errors can move a weighted sum of a curve's points, such as a fitted slope."""

import math

import numpy as np
from scipy import optimize, special
from statsmodels.regression.linear_model import OLS

from ...base.types import Array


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
        variance = max(OLS(white[:, 0], white[:, 1:], hasconst=False).fit().scale, 1e-30)
        volume = (len(residuals) - 1) * math.log1p(-(rho**2)) + np.linalg.slogdet(
            white[:, 1:].T @ white[:, 1:]
        )[1]
        return -(volume + self._freedom * math.log(variance)) / 2, variance


def _correlated_squares(contrast: Array, rhos: Array) -> Array:
    """Return Σ c_i·c_j·ρ^|i-j| for each ρ."""
    size = contrast.size
    products = np.fft.irfft(np.abs(np.fft.rfft(contrast, 2 * size)) ** 2)[:size]
    return np.maximum(2 * (rhos[:, None] ** np.arange(size)) @ products - products[0], 0.0)
