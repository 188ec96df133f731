"""The planted input z: the input along one direction, less what later inputs reveal of it.

Without that regression a model with no memory would seem to see the past, through its present input. It is
fitted on the very steps to which it is applied, so its estimation error pushes the two halves of the audit
apart and can't pass for a signal. A step near the end has fewer later steps, and serves only shorter lags: it
gets the regression on as many steps as the longest lag that it serves.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft, linalg, stats

from ....base.types import Array

Stream = Callable[[], Iterable[tuple[Array, NDArray[np.int64]]]]
"""Reads the inputs (sequences, time, channels), with their lengths, from the start."""

MOST_REGRESSORS = 4096
_INDEPENDENCE_LEVEL = 0.05  # A needless regression costs little, so the test need not be strict.
_RIDGE = 1e-10
_SMALLEST_SHARE = 1e-6


class TooFewSteps(Exception):
    """The regression has too few rows. It would have enough with `factor` times the sequences."""

    def __init__(self, factor: float) -> None:
        self.factor = factor


@dataclass(frozen=True)
class PlantedInput:
    """z as a filter over later steps. `taps[i]` serves the steps that have at least `orders[i]` later ones.

    `kept` is the share of the input's variance that later inputs don't reveal, and `dropped` the number of
    directions of the input that the regression had no room for.
    """

    centre: Array
    basis: Array
    orders: NDArray[np.int64]
    taps: Array
    offsets: Array
    kept: float = 1.0
    dropped: int = 0

    def __call__(self, features: Array, lengths: NDArray[np.int64]) -> Array:
        """z for each step, as (sequences, time)."""
        x = _project(features, lengths, self.centre, self.basis)
        steps = x.shape[1]
        if self.taps.shape[1] == 1:
            return np.einsum("ntc,c->nt", x, self.taps[0, 0])
        size = fft.next_fast_len(steps + self.taps.shape[1], real=True)
        spectra = np.einsum(
            "nfc,kfc->nfk", fft.rfft(x, size, axis=1), fft.rfft(self.taps, size, axis=1).conj()
        )
        filtered = fft.irfft(spectra, size, axis=1)[:, :steps] + self.offsets
        later = lengths[:, None] - 1 - np.arange(steps)
        order = np.maximum(np.searchsorted(self.orders, later, side="right") - 1, 0)
        return np.take_along_axis(filtered, order[..., None], axis=2)[..., 0]


def fit_plant(stream: Stream, direction: Array, orders: NDArray[np.int64]) -> PlantedInput:
    """Fit z for the lags `orders`. Every sequence must be longer than the largest."""
    reach = int(orders[-1])
    centre, covariance = _moments(stream)
    variance = float(direction @ covariance @ direction)
    if variance <= (1e-7 * (np.abs(direction) @ np.abs(centre))) ** 2:
        raise ValueError(
            "the input is constant along the direction of the planted dependency (by default the first "
            "channel): pass another direction="
        )
    basis = _white_basis(covariance, direction / variance**0.5)
    if _is_independent(stream, centre, basis, reach):
        return PlantedInput(centre, basis[:, :1], orders[:1], np.ones((1, 1, 1)), np.zeros(1))
    room = max(MOST_REGRESSORS // reach, 1)
    basis, dropped = basis[:, :room], max(basis.shape[1] - room, 0)
    moments = _WindowMoments(reach, basis.shape[1])
    for features, lengths in stream():
        moments.add(_project(features, lengths, centre, basis), lengths)
    taps, offsets, shares = map(np.array, zip(*moments.regressions(orders), strict=True))
    return PlantedInput(centre, basis, orders, taps, offsets, float(shares[-1]), dropped)


def _project(features: Array, lengths: NDArray[np.int64], centre: Array, basis: Array) -> Array:
    real = np.arange(features.shape[1]) < lengths[:, None]
    return ((features - centre) @ basis) * real[..., None]


def _moments(stream: Stream) -> tuple[Array, Array]:
    shift, total, products, count = None, 0.0, 0.0, 0
    for features, lengths in stream():
        steps = features[np.arange(features.shape[1]) < lengths[:, None]]
        shift = steps[0] if shift is None else shift
        steps = steps - shift
        total, products, count = total + steps.sum(0), products + steps.T @ steps, count + len(steps)
    mean = np.asarray(total) / count
    return shift + mean, products / count - np.outer(mean, mean)


def _white_basis(covariance: Array, first: Array) -> Array:
    """Uncorrelated directions of variance 1 that span the input: `first`, then the rest, largest first."""
    spread = np.sqrt(np.maximum(covariance.diagonal(), 0))
    inverse = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    rest = (np.eye(len(first)) - np.outer(first, covariance @ first)) * inverse
    values, vectors = linalg.eigh(rest.T @ covariance @ rest)
    kept = np.flatnonzero(values > 1e-9)[::-1]
    return np.column_stack([first, rest @ vectors[:, kept] / np.sqrt(values[kept])])


def _lagged_products(left: Array, right: Array, reach: int) -> Array:
    """Σ left_s·right_{s+d}ᵀ over all sequences and steps s, for d from 0 to `reach`."""
    size = fft.next_fast_len(left.shape[1] + reach, real=True)
    first, second = fft.rfft(left, size, axis=1), fft.rfft(right, size, axis=1)
    return fft.irfft(first.conj().transpose(1, 2, 0) @ second.transpose(1, 0, 2), size, axis=0)[: reach + 1]


def _is_independent(stream: Stream, centre: Array, basis: Array, reach: int) -> bool:
    """Test the correlations of z with all later channels, by the largest of them and by their sum of squares."""
    products, pairs = np.zeros((reach, basis.shape[1])), np.zeros(reach)
    for features, lengths in stream():
        x = _project(features, lengths, centre, basis)
        products += _lagged_products(x[..., :1], x, reach)[1:, 0]
        pairs += lengths.sum() - len(lengths) * np.arange(1, reach + 1)
    squares = products**2 / pairs[:, None]
    largest, together = (
        stats.chi2.sf(squares.max(), 1) * squares.size,
        stats.chi2.sf(squares.sum(), squares.size),
    )
    return bool(min(largest, together) > _INDEPENDENCE_LEVEL)


class _WindowMoments:
    """The Gram matrices of all sliding windows of each width, without forming the windows.

    The block for steps i ≤ j of a window sums every product at distance j - i, less the few at either end of
    a sequence that no window has at those places. A last channel of ones supplies the intercept.
    """

    def __init__(self, reach: int, channels: int) -> None:
        self.reach, self.width = reach, channels + 1
        self.products = np.zeros((reach + 1, self.width, self.width))
        self.heads = np.zeros(((reach + 1) * self.width,) * 2)
        self.tails = np.zeros_like(self.heads)

    def add(self, x: Array, lengths: NDArray[np.int64]) -> None:
        x = np.concatenate([x, (np.arange(x.shape[1]) < lengths[:, None])[..., None]], axis=2)
        self.products += _lagged_products(x, x, self.reach)
        last = lengths[:, None] - 1 - np.arange(self.reach, -1, -1)
        head = x[:, : self.reach + 1].reshape(len(x), -1)
        tail = np.take_along_axis(x, last[..., None], axis=1).reshape(len(x), -1)
        self.heads += head.T @ head
        self.tails += tail.T @ tail

    def regressions(self, orders: NDArray[np.int64]) -> list[tuple[Array, float, float]]:
        """For each order: the taps and offset that give the residual variance 1, and its variance before."""
        size = self.reach + 1
        heads, tails = (ends.reshape(size, self.width, size, self.width) for ends in (self.heads, self.tails))
        for step in range(1, size):
            heads[step, :, 1:] += heads[step - 1, :, :-1]
            tails[-1 - step, :, :-1] += tails[-step, :, 1:]
        return [self._regress(self._gram(int(order), heads, tails), int(order)) for order in orders]

    def _gram(self, order: int, heads: Array, tails: Array) -> Array:
        """The Gram matrix of the windows of `order` + 1 steps, with one column of ones at the end."""
        both_ways = np.concatenate([self.products[:0:-1].transpose(0, 2, 1), self.products])
        steps = np.arange(order + 1)
        gram = both_ways[self.reach + steps - steps[:, None]].transpose(0, 2, 1, 3)
        gram[1:, :, 1:] -= heads[:order, :, :order]
        gram[:-1, :, :-1] -= tails[-order:, :, -order:]
        columns = np.arange((order + 1) * self.width).reshape(order + 1, self.width)
        kept = np.append(columns[:, :-1], columns[0, -1])
        return gram.reshape(columns.size, columns.size)[np.ix_(kept, kept)]

    def _regress(self, gram: Array, order: int) -> tuple[Array, float, float]:
        channels, rows = self.width - 1, gram[-1, -1]
        later = slice(channels, None)
        regressors = len(gram) - channels
        if rows < 2 * regressors:
            raise TooFewSteps(2 * regressors / rows)
        weights = np.zeros(len(gram))
        weights[0] = 1
        ridged = gram[later, later] + _RIDGE * rows * np.eye(regressors)
        weights[later] = -linalg.cho_solve(linalg.cho_factor(ridged, overwrite_a=True), gram[later, 0])
        variance = float(weights @ gram @ weights / rows)
        if variance < _SMALLEST_SHARE:
            raise ValueError(
                "later inputs reveal all of the input along the direction of the planted dependency (by "
                "default the first channel), so no memory is needed to know it: pass another direction="
            )
        weights /= variance**0.5
        taps = np.zeros((self.reach + 1, channels))
        taps[: order + 1] = weights[:-1].reshape(order + 1, channels)
        return taps, float(weights[-1]), variance
