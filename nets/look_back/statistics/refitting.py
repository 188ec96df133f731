"""Cheap refits of the net's forecasts on training windows, which stand in for retraining it."""

from collections.abc import Sequence

import numpy as np

from ....base.types import Array
from .windows import LOSSES

_MOST_COMPONENTS = 8
_WINDOWS_PER_COMPONENT = 150
_FEATURES = 128
_PENALTIES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0, np.inf)
_FIT_SHARE = 0.8
_HARM = 1.03


def components(fitted: Array, held_out: Array) -> tuple[Array, Array]:
    """A constant and the leading principal components, orthonormal on `fitted`, for both sets.

    An affine map between all of many outputs would have too many weights to fit.
    """
    centre = fitted.mean(axis=0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(fitted.T, bias=True)))
    most = int(np.clip(len(fitted) // _WINDOWS_PER_COMPONENT, 1, _MOST_COMPONENTS))
    kept = np.flatnonzero(variances > 1e-12 * np.square(fitted).mean())[::-1][:most]
    whiten = axes[:, kept] / np.sqrt(variances[kept])
    first, second = (np.column_stack([np.ones(len(f)), (f - centre) @ whiten]) for f in (fitted, held_out))
    return first, second


def recalibrated(whole: Array, fitted: Array, held_out: Array, loss: str) -> Array:
    """The `held_out` forecasts after the affine map that best takes the `fitted` ones to those from `whole` windows.

    Unlike the targets, those hold no noise to fit, and they leave the net's own loss at the end of its curve.

    Under a trend, a map of the weaker components extrapolates badly, and least squares can do harm under another
    loss. So it gets as many components as do no clear harm on the last fifth of the rows, if fitted to the rest.
    """
    first, second = components(fitted, held_out)
    errors, cut = whole - fitted, int(_FIT_SHARE * len(whole))
    gram, cross = first[:cut].T @ first[:cut], first[:cut].T @ errors[:cut]

    def trial(size: int) -> float:
        weights = np.linalg.lstsq(gram[:size, :size], cross[:size])[0]
        return LOSSES[loss](errors[cut:] - first[cut:, :size] @ weights).mean()

    trials = np.array([trial(size) for size in range(first.shape[1] + 1)])
    size = np.flatnonzero(trials <= _HARM * trials.min())[-1]
    return held_out + second[:, :size] @ (first[:, :size].T @ errors / len(whole))


def beyond_the_backcast(
    forecasts: Sequence[Array], recent: Sequence[np.ndarray], whole: Array, generator: np.random.Generator
) -> list[Array]:
    """The forecasts from a backcast, plus what the history says of the older steps in ways that aren't linear.

    The shape of a few hours of load, for one, gives away the time of day. So a ridge regression on random tanh
    features of the forecasts, and of the target's `recent` steps, learns what the net would have said given the
    `whole` window. It imitates the net and never sees a target, so it can't add what the net misses.
    `forecasts` and `recent` are each a pair: for the training windows, and for the held-out ones.
    """
    steps = components(*(each[:, -_MOST_COMPONENTS:].astype(float) for each in recent))
    hints = [np.hstack([a, b[:, 1:]]) for a, b in zip(steps, components(*forecasts), strict=True)]
    directions = generator.normal(size=(hints[0].shape[1], _FEATURES))
    directions[1:] *= 1.5 / np.sqrt(max(len(directions) - 1, 1))
    first, second = (np.tanh(hint @ directions) for hint in hints)
    gap, centre = whole - forecasts[0], first.mean(axis=0)
    weights = ridge(first - centre, gap - gap.mean(axis=0))
    return [forecasts[0] + (first - centre) @ weights, forecasts[1] + (second - centre) @ weights]


def ridge(features: Array, targets: Array) -> Array:
    """The weights of a ridge regression. The last fifth of the rows chooses the penalty, which may be infinite."""

    def solutions(rows: int) -> list[Array]:
        variances, axes = np.linalg.eigh(features[:rows].T @ features[:rows] / rows)
        cross = axes.T @ (features[:rows].T @ targets[:rows]) / rows
        return [axes @ (cross / (variances[:, None] + penalty)) for penalty in _PENALTIES]

    cut = int(_FIT_SHARE * len(features))
    errors = [np.square(features[cut:] @ weights - targets[cut:]).sum() for weights in solutions(cut)]
    return solutions(len(features))[int(np.argmin(errors))]
