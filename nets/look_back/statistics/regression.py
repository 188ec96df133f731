"""Ridge regressions on the lagged inputs: forecasts of the targets, and backcasts of the older steps.

A window becomes a row of features with the newest step first, so the last k steps are its first k·channels
columns. The leading block of a Cholesky factor is the factor of the leading block: one factorisation of the
Gram matrix serves every history.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np
from scipy import linalg

from ....base.types import Array
from .windows import WindowSample, chunks

_PENALTIES = (1e-6, 1e-4, 3e-3, 5e-2, 0.5, 5.0)
_FIT_SHARE = 0.8
_BACKCAST_TRIALS = 256


class LagRegression:
    """Fitted to the training windows alone. Their last fifth chooses the penalties.

    The newest step of each `own` channel, which holds a target's own past, is hardly penalised. So the
    forecast shrinks towards the last value, and not towards a mean that a drifting series has left.

    Attributes
    ----------
    gram : ndarray
        The features' covariance, each channel scaled to a variance of 1.
    """

    def __init__(
        self, train: WindowSample, histories: Sequence[int], model_length: int, own: Sequence[int]
    ) -> None:
        self.channels, self._model_length, self._own = train.inputs.shape[2], model_length, list(own)
        self._centre = train.inputs.mean(axis=0, dtype=np.float64)[::-1]
        spread = train.inputs[:, :: max(1, train.inputs.shape[1] // 8)].std(axis=(0, 1), dtype=np.float64)
        self._spread = np.where(spread > 0, spread, 1)
        self._sizes = [history * self.channels for history in histories]
        self._mean, self._dtype = train.targets.mean(axis=0), train.inputs.dtype
        targets, cut = train.targets - self._mean, int(_FIT_SHARE * len(train))

        self.gram = np.zeros((self._centre.size,) * 2, order="F")
        self._cross = np.zeros((self._centre.size, targets.shape[1]))
        self._accumulate(train.inputs, targets, 0, cut)
        penalties, backcast_penalty = self._tune(train.inputs[cut:], targets[cut:])
        self._accumulate(train.inputs, targets, cut, len(train))

        self._weights: dict[int, Array] = {}
        for penalty in np.unique(penalties):
            sizes = np.compress(penalties == penalty, self._sizes).tolist()
            self._weights |= self._nested_weights(self._factor(penalty, sizes[-1]), sizes)
        self._backcaster = self._factor(backcast_penalty, model_length * self.channels)

    def features(self, inputs: np.ndarray) -> Array:
        features = inputs[:, ::-1].reshape(len(inputs), -1) - self._centre[: inputs.shape[1]].ravel()
        features *= np.tile(1 / self._spread, inputs.shape[1])
        return features

    def forecasts(self, inputs: np.ndarray) -> Array:
        """(histories, windows, outputs)."""
        features = (self.features(inputs[rows]) for rows in chunks(len(inputs)))
        parts = [[each[:, :size] @ self._weights[size] for size in self._sizes] for each in features]
        return np.concatenate(parts, axis=1) + self._mean

    def backcasts(self, inputs: np.ndarray, histories: Sequence[int]) -> Iterator[np.ndarray]:
        """For each history in rising order, the net's windows with the older steps guessed from that history.

        The factor splits a window into innovations: what each feature adds to all the newer ones. The
        backcast is the window rebuilt from the first innovations alone. Each one overwrites the last.
        """
        inputs, factor = inputs[:, -self._model_length :], self._backcaster
        innovations = linalg.solve_triangular(factor, self.features(inputs).T, lower=True, check_finite=False)
        innovations, effects = innovations.T.astype(inputs.dtype), self._effects
        rebuilt, done = (
            np.tile(self._centre[: self._model_length][::-1].astype(inputs.dtype), (len(inputs), 1, 1)),
            0,
        )
        for history in histories:
            size, older = history * self.channels, self._model_length - history
            change = innovations[:, done:size] @ effects[done:size, : older * self.channels]
            rebuilt[:, :older] += change.reshape(len(inputs), older, self.channels)
            rebuilt[:, older:], done = inputs[:, older:], size
            yield rebuilt

    def without(self, inputs: np.ndarray, groups: Iterable[list[int]]) -> Iterator[np.ndarray]:
        """For each group of channels, the net's windows with those guessed from all steps of the others."""
        inputs, precision = inputs[:, -self._model_length :], self._precision
        features = self.features(inputs)
        for channels in groups:
            columns = np.flatnonzero(np.isin(np.arange(len(precision)) % self.channels, channels))
            unexplained = np.linalg.solve(precision[np.ix_(columns, columns)], precision[columns])
            news = (features @ unexplained.T).reshape(len(inputs), self._model_length, len(channels))
            windows = inputs.copy()
            windows[:, :, channels] -= news[:, ::-1] * self._spread[channels]
            yield windows

    @cached_property
    def _effects(self) -> np.ndarray:
        """What each innovation adds to each value of the net's window, in its units and with the oldest step first."""
        steps = self._backcaster.T.reshape(-1, self._model_length, self.channels)[:, ::-1] * self._spread
        return steps.reshape(len(steps), -1).astype(self._dtype)

    @cached_property
    def _precision(self) -> Array:
        """The inverse covariance of the net's window."""
        lower = linalg.lapack.dpotri(self._backcaster, lower=True)[0]
        return lower + np.tril(lower, -1).T

    def _accumulate(self, inputs: np.ndarray, targets: Array, start: int, stop: int) -> None:
        """Turn the moments of the windows before `start` into those of the windows before `stop`."""
        self.gram *= start / stop
        self._cross *= start / stop
        for rows in chunks(stop, start):
            features = self.features(inputs[rows])
            linalg.blas.dsyrk(1 / stop, features.T, beta=1.0, c=self.gram, lower=True, overwrite_c=True)
            self._cross += features.T @ targets[rows] / stop
        for column in range(1, len(self.gram)):
            self.gram[:column, column] = self.gram[column, :column]

    def _tune(self, inputs: np.ndarray, targets: Array) -> tuple[Array, float]:
        """The best penalty for the forecast from each history, and for guessing each step from the newer ones."""
        trials = self.features(inputs[:: -(-len(inputs) // _BACKCAST_TRIALS), -self._model_length :]).T
        weights, backcast_errors = [], []
        for penalty in _PENALTIES:
            factor = self._factor(penalty, len(self.gram))
            weights.append(self._nested_weights(factor, self._sizes))
            factor = factor[: len(trials), : len(trials)]
            innovations = linalg.solve_triangular(factor, trials, lower=True, check_finite=False)
            backcast_errors.append(np.square(innovations * np.diag(factor)[:, None]).sum())
        stacked = [np.hstack([tried[size] for tried in weights]) for size in self._sizes]
        errors = np.zeros((len(self._sizes), len(_PENALTIES)))
        for rows in chunks(len(inputs)):
            features = self.features(inputs[rows])
            for error, tried in zip(errors, stacked, strict=True):
                forecasts = (features[:, : len(tried)] @ tried).reshape(len(features), len(_PENALTIES), -1)
                error += np.square(forecasts - targets[rows, None]).sum(axis=(0, 2))
        return np.take(_PENALTIES, errors.argmin(axis=1)), _PENALTIES[int(np.argmin(backcast_errors))]

    def _factor(self, penalty: float, size: int) -> Array:
        ridge = np.full(size, penalty)
        ridge[self._own] = _PENALTIES[0]
        matrix = self.gram[:size, :size].copy(order="F")
        matrix[np.diag_indices(size)] += ridge
        return linalg.cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)

    def _nested_weights(self, factor: Array, sizes: list[int]) -> dict[int, Array]:
        """The weights (size, outputs) of the regression on the first features, for each of the `sizes`."""
        solve = partial(linalg.solve_triangular, lower=True, check_finite=False)
        half = solve(factor, self._cross[: len(factor)])
        return {size: solve(factor[:size, :size], half[:size], trans="T") for size in sizes}
