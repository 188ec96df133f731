"""Piecewise polynomials that refine themselves to a tolerance, and are evaluated without a search."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev, polynomial
from numpy.typing import NDArray

from ...base.types import Array

_DEGREE = 8
_TOLERANCE = 2e-11  # On the last Chebyshev coefficient; the error is a tenth of it or less.
_FIRST_WIDTH, _HALVINGS = 2.0, 9
_BLOCK = 8192  # Points at a time, so that the work stays in the cache.

# The ends are nodes, so neighbouring pieces meet exactly.
_NODES = chebyshev.chebpts2(_DEGREE + 1)
_TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE)).T
_TO_POWERS = chebyshev.chebvander(_NODES, _DEGREE).T @ np.linalg.inv(polynomial.polyvander(_NODES, _DEGREE)).T


@dataclass(frozen=True, eq=False)
class Piecewise:
    """Several functions on one interval, each continued beyond it by straight lines of known slopes."""

    low: float
    high: float
    slopes: Array  # (function, side)
    centres: Array
    coefficients: Array  # (function, power, piece), in powers of the distance from the piece's centre
    piece_of_cell: NDArray[np.intp]  # For equal cells as wide as the narrowest piece

    def __call__(self, row: int, u: Array) -> Array:
        flat = np.ravel(u)
        values = np.empty(flat.shape)
        with np.errstate(invalid="ignore"):
            for start in range(0, flat.size, _BLOCK):
                values[start : start + _BLOCK] = self._block(row, flat[start : start + _BLOCK])
        return values.reshape(np.shape(u))

    def _block(self, row: int, u: Array) -> Array:
        inside = np.minimum(np.maximum(u, self.low), self.high)
        cells = (inside - self.low) * (self.piece_of_cell.size / (self.high - self.low))
        piece = self.piece_of_cell.take(cells.astype(np.intp), mode="clip")
        offset = inside - self.centres.take(piece, mode="clip")
        value = self.coefficients[row, -1].take(piece, mode="clip")
        for coefficient in self.coefficients[row, -2::-1]:
            value *= offset
            value += coefficient.take(piece, mode="clip")
        beyond = u - inside
        if beyond.any():
            slope = np.where(beyond < 0, *self.slopes[row])
            value += np.where(slope == 0, 0.0, slope * beyond)
        return value


def tabulate(functions: Callable[[Array], Array], low: float, high: float, slopes: Array) -> Piecewise:
    """Interpolate smooth functions, given as one row each, halving every piece until it is accurate."""
    half = _FIRST_WIDTH / 2
    centres = np.arange(low + half, high, 2 * half)
    levels: list[tuple[Array, Array, Array]] = []
    while centres.size:
        values = functions((centres[:, None] + half * _NODES).ravel()).reshape(len(slopes), centres.size, -1)
        middle = values[..., _DEGREE // 2, None]
        series = (values - middle) @ _TO_CHEBYSHEV
        done = (np.abs(series[..., -1]) + np.abs(series[..., -2]) / 100).max(axis=0) < _TOLERANCE
        done |= len(levels) == _HALVINGS
        powers = series @ _TO_POWERS / half ** np.arange(_DEGREE + 1)
        powers[..., :1] += middle
        levels.append((centres[done], np.full(done.sum(), half), powers[:, done]))
        half /= 2
        centres = np.concatenate([centres[~done] - half, centres[~done] + half])

    centres, halves = (np.concatenate([level[part] for level in levels]) for part in (0, 1))
    powers = np.concatenate([level[2] for level in levels], axis=1)
    order = np.argsort(centres)
    piece_of_cell = np.repeat(order, np.rint(halves[order] / halves.min()).astype(np.intp))
    return Piecewise(
        low, high, slopes, centres, np.ascontiguousarray(powers.transpose(0, 2, 1)), piece_of_cell
    )
