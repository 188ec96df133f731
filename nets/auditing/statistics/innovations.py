"""The input z on which a dependency is planted, and the change of the inputs that moves z alone.

z is the input along one direction, less its position's mean and less what later steps reveal of it: the
innovation of an autoregression that runs backwards in time. Earlier steps move with it, by ψ_k = Cov(z_s, x_{s-k}),
and later ones don't. An error in this fit blurs a signal, but can't make one: a probe never touches a later step.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import linalg

from ....base.types import Array

_LARGEST_ORDER = 8
_MOST_DIRECTIONS = 16
_MOST_ROWS = 2**14
_ROWS_PER_REGRESSOR = 8
_RIDGE = 1e-10
_SMALLEST_SHARE = 1e-6


@dataclass(frozen=True)
class Innovations:
    """z for any sequence. A step with only k later ones gets the regression of order k.

    `basis` (channels, directions) whitens the input. `taps[k]` turns a step and the later ones into the residual,
    whose standard deviation at each position is `scales`. `responses[k]` (steps back, channels) is how the inputs
    move when the residual rises by 1. `kept` is the share of the input's variance that later steps don't reveal.
    """

    basis: Array
    means: Array
    taps: Array
    scales: Array
    responses: Array
    kept: float

    def __call__(self, features: Array, lengths: NDArray[np.int64]) -> Array:
        """z for each step, as (sequences, time). It is 0 where all sequences agree, and in padding."""
        scales = _by_position(self.scales, features.shape[1])
        return self._residuals(features, lengths) / np.where(scales > 0, scales, np.inf)

    def response(self, steps: NDArray[np.int64], lengths: NDArray[np.int64]) -> Array:
        """ψ for one step of each sequence, as (sequences, steps back, channels)."""
        orders = np.minimum(lengths - 1 - steps, len(self.taps) - 1)
        return self.responses[orders] * self.scales[np.minimum(steps, len(self.scales) - 1), None, None]

    def _residuals(self, features: Array, lengths: NDArray[np.int64]) -> Array:
        steps, order = features.shape[1], len(self.taps) - 1
        later = lengths[:, None] - 1 - np.arange(steps)
        x = (features @ self.basis - _by_position(self.means, steps)) * (later >= 0)[..., None]
        windows = sliding_window_view(np.pad(x, ((0, 0), (0, order), (0, 0))), order + 1, axis=1)
        residuals = np.einsum("ntck,kc->nt", windows, self.taps[-1])
        last = (later >= 0) & (later < order)
        residuals[last] = np.einsum("nck,nkc->n", windows[last], self.taps[later[last]])
        return residuals


def fit_innovations(
    features: Array, lengths: NDArray[np.int64], direction: Array, *, independent: bool = False
) -> Innovations:
    """Fit z to `features` (sequences, time, channels). With `independent`, the steps are taken to be so."""
    real = np.arange(features.shape[1]) < lengths[:, None]
    steps = features[real]
    centre, covariance = steps.mean(0), np.atleast_2d(np.cov(steps.T, ddof=0))
    variance = float(direction @ covariance @ direction)
    if variance <= (1e-7 * (np.abs(direction) @ np.abs(centre))) ** 2:
        raise ValueError(
            "the input is constant along the direction of the planted dependency (by default the first "
            "channel): pass another direction="
        )
    basis = white_basis(covariance, direction / variance**0.5)[:, :_MOST_DIRECTIONS]
    x = features @ basis
    means = _position_means(x, real)
    x = (x - means) * real[..., None]
    fits = _autoregressions(x, lengths, 0 if independent else _LARGEST_ORDER)
    kept = float(fits[-1][1][0, 0])
    if kept < _SMALLEST_SHARE:
        raise ValueError(
            "its position and later inputs reveal all of the input along the direction of the planted dependency "
            "(by default the first channel), so no memory is needed to know it: pass another direction="
        )
    order = len(fits) - 1
    taps = np.zeros((order + 1, order + 1, basis.shape[1]))
    responses = np.zeros((order + 1, features.shape[1] if order else 1, basis.shape[1]))
    for k, (weights, residual) in enumerate(fits):
        size = (kept / residual[0, 0]) ** 0.5
        taps[k, 0, 0], taps[k, 1 : k + 1] = size, -size * weights[..., 0]
        responses[k] = _impulse_response(weights, residual[0] / residual[0, 0], responses.shape[1]) / size
    fit = Innovations(basis, means, taps, np.ones(1), responses @ (covariance @ basis).T, kept)
    variances = _position_means(fit._residuals(features, lengths)[..., None] ** 2, real)[:, 0]
    return replace(fit, scales=np.sqrt(variances * (variances > _SMALLEST_SHARE * kept)))


def white_basis(covariance: Array, first: Array) -> Array:
    """Uncorrelated directions of variance 1 that span the input: `first`, then the rest, largest first."""
    spread = np.sqrt(np.maximum(covariance.diagonal(), 0))
    inverse = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    rest = (np.eye(len(first)) - np.outer(first, covariance @ first)) * inverse
    values, vectors = linalg.eigh(rest.T @ covariance @ rest)
    kept = np.flatnonzero(values > 1e-9)[::-1]
    return np.column_stack([first, rest @ vectors[:, kept] / np.sqrt(values[kept])])


def _by_position(values: Array, steps: int) -> Array:
    """Positions past those of the fit take the last one's value."""
    return values[np.minimum(np.arange(steps), len(values) - 1)]


def _position_means(x: Array, real: NDArray[np.bool_]) -> Array:
    """The mean at each position, drawn towards the overall one by as much as chance explains the differences."""
    counts, overall = np.maximum(real.sum(0), 1)[:, None], x[real].mean(0)
    x = (x - overall) * real[..., None]
    means = x.sum(0) / counts
    within = (((x - means) * real[..., None]) ** 2).sum((0, 1)) / max(real.sum() - len(counts), 1)
    between = np.maximum((counts * means**2 - within).sum(0) / counts.sum(), 0)
    return overall + means * between / np.maximum(between + within / counts, np.finfo(float).tiny)


def _autoregressions(x: Array, lengths: NDArray[np.int64], largest: int) -> list[tuple[Array, Array]]:
    """Regressions of a step on the next 0, 1, ... steps, up to the order that Schwarz's criterion chooses.

    Each has its weights (later steps, their directions, directions) and the covariance of its residuals.
    """
    width = x.shape[2]
    largest = min(largest, int(np.median(lengths)) // 2)
    while largest and np.maximum(lengths - largest, 0).sum() < _ROWS_PER_REGRESSOR * largest * width:
        largest -= 1
    rows, starts = np.nonzero(np.arange(x.shape[1]) < (lengths - largest)[:, None])
    chosen = np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ROWS) if largest else len(rows)).astype(int)
    windows = x[rows[chosen, None], starts[chosen, None] + np.arange(largest + 1)].reshape(len(chosen), -1)
    gram = windows.T @ windows / len(chosen) + _RIDGE * np.eye(windows.shape[1])
    fits, scores = [], []
    for order in range(largest + 1):
        later = slice(width, (order + 1) * width)
        weights = np.linalg.solve(gram[later, later], gram[later, :width])
        residual = gram[:width, :width] - gram[:width, later] @ weights
        fits.append((weights.reshape(order, width, width), residual))
        # A channel that is known exactly, such as a clock, must not decide the order.
        volume = np.linalg.slogdet(residual + _SMALLEST_SHARE * np.eye(width))[1]
        scores.append(len(chosen) * volume + weights.size * np.log(len(chosen)))
    return fits[: int(np.argmin(scores)) + 1]


def _impulse_response(weights: Array, first: Array, steps: int) -> Array:
    """How the steps move, going back from one that moves by `first`. A root above 1 is held at 1."""
    order, width = weights.shape[:2]
    response = np.zeros((steps + order, width))
    response[order] = first
    if order:
        stacked = weights.reshape(-1, width)
        companion = np.hstack([stacked, np.eye(len(stacked), len(stacked) - width)])
        damping = max(np.abs(np.linalg.eigvals(companion)).max(), 1) ** -np.arange(1, order + 1.0)
        stacked = (weights * damping[:, None, None]).reshape(-1, width)
        for step in range(order + 1, len(response)):
            response[step] = response[step - order : step][::-1].ravel() @ stacked
    return response[order:]
