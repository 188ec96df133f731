"""What the next steps don't reveal of an input's first channel: its residual on all channels of those steps.

An audit can do with a short autoregression, since a probe never changes a later step. Training would find whatever
that leaves, so this one reaches as far as the planted lag.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, linalg, stats

from ...base.types import Array
from ..auditing.statistics.innovations import white_basis

_MOST_REGRESSORS = 4096
_INDEPENDENCE_LEVEL = 0.05  # A needless regression costs little, so the test need not be strict.
_RIDGE = 1e-10
_SMALLEST_SHARE = 1e-6


class TooFewSteps(Exception):
    """The regression has too few rows. It would have enough with `factor` times the sequences."""

    def __init__(self, factor: float) -> None:
        self.factor = factor


@dataclass(frozen=True)
class Residual:
    """A filter whose `taps` (steps, directions) act on a step and the later ones, in a white `basis`."""

    basis: Array
    taps: Array

    def __call__(self, inputs: Array) -> Array:
        """As (sequences, time), up to a constant. It holds for the steps that have enough later ones."""
        x = inputs @ self.basis
        if len(self.taps) == 1:
            return x @ self.taps[0]
        size = fft.next_fast_len(x.shape[1] + len(self.taps), real=True)
        spectra = np.einsum("nfc,fc->nf", fft.rfft(x, size, axis=1), fft.rfft(self.taps, size, axis=0).conj())
        return fft.irfft(spectra, size, axis=1)[:, : x.shape[1]]


def fit_residual(centred: Array, reach: int) -> Residual:
    """Regress on the next `reach` steps of `centred` (sequences, time, channels), which has mean 0."""
    steps = centred.reshape(-1, centred.shape[2])
    covariance = steps.T @ steps / len(steps)
    basis = white_basis(covariance, np.eye(len(covariance))[0] / covariance[0, 0] ** 0.5)
    if _is_independent(centred @ basis, reach):
        return Residual(basis[:, :1], np.ones((1, 1)))
    basis = basis[:, : max(_MOST_REGRESSORS // reach, 1)]
    channels = basis.shape[1]
    gram = _window_gram(centred @ basis, reach)
    rows, regressors = gram[-1, -1], len(gram) - channels
    if rows < 2 * regressors:
        raise TooFewSteps(2 * regressors / rows)
    weights = np.eye(1, len(gram))[0]
    ridged = gram[channels:, channels:] + _RIDGE * rows * np.eye(regressors)
    weights[channels:] = -linalg.cho_solve(linalg.cho_factor(ridged, overwrite_a=True), gram[channels:, 0])
    variance = float(weights @ gram @ weights / rows)
    if variance < _SMALLEST_SHARE:
        raise ValueError("later inputs reveal all of the first channel")
    return Residual(basis, weights[:-1].reshape(reach + 1, channels) / variance**0.5)


def _lagged_products(left: Array, right: Array, reach: int) -> Array:
    """Σ left_s·right_{s+d}ᵀ over all sequences and steps s, for d from 0 to `reach`."""
    size = fft.next_fast_len(left.shape[1] + reach, real=True)
    first, second = fft.rfft(left, size, axis=1), fft.rfft(right, size, axis=1)
    return fft.irfft(first.conj().transpose(1, 2, 0) @ second.transpose(1, 0, 2), size, axis=0)[: reach + 1]


def _is_independent(x: Array, reach: int) -> bool:
    """Test the first channel's correlations with all later ones, by the largest and by their sum of squares."""
    pairs = len(x) * (x.shape[1] - np.arange(1, reach + 1))
    squares = _lagged_products(x[..., :1], x, reach)[1:, 0] ** 2 / pairs[:, None]
    largest = stats.chi2.sf(squares.max(), 1) * squares.size
    return bool(min(largest, stats.chi2.sf(squares.sum(), squares.size)) > _INDEPENDENCE_LEVEL)


def _window_gram(x: Array, reach: int) -> Array:
    """The Gram matrix of all sliding windows of `reach` + 1 steps and a last column of ones, without forming them.

    The block for steps i ≤ j of a window sums every product at distance j - i, less the few at either end of
    a sequence that no window has at those places.
    """
    x = np.concatenate([x, np.ones_like(x[..., :1])], axis=2)
    width, steps = x.shape[2], np.arange(reach + 1)
    ends = (part.reshape(len(x), -1) for part in (x[:, :reach], x[:, -reach:]))
    heads, tails = ((end.T @ end).reshape(reach, width, reach, width) for end in ends)
    for step in range(1, reach):
        heads[step, :, 1:] += heads[step - 1, :, :-1]
        tails[-1 - step, :, :-1] += tails[-step, :, 1:]
    products = _lagged_products(x, x, reach)
    both_ways = np.concatenate([products[:0:-1].transpose(0, 2, 1), products])
    gram = both_ways[reach + steps - steps[:, None]].transpose(0, 2, 1, 3)
    gram[1:, :, 1:] -= heads
    gram[:-1, :, :-1] -= tails
    columns = np.arange((reach + 1) * width).reshape(reach + 1, width)
    kept = np.append(columns[:, :-1], columns[0, -1])
    return gram.reshape(columns.size, columns.size)[np.ix_(kept, kept)]
