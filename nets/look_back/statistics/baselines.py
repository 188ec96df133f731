"""The forecasts that need no model: the mean, the last value, and the value a season ago."""

import numpy as np

from ....base.types import Array
from .windows import WindowSample, chunks


def own_channels(train: WindowSample) -> np.ndarray:
    """For each output, the channel whose last value comes closest to it."""
    return _copy_errors(train.inputs[:, -1], train.targets).argmin(axis=0)


def naive_losses(train: WindowSample, test: WindowSample, own: np.ndarray, loss: str) -> dict[str, Array]:
    """Each baseline's loss on each test window. There is no seasonal one if the copy's error has no dip."""
    forecasts = {"mean": train.targets.mean(axis=0), "last": test.inputs[:, -1, own]}
    lags = np.zeros(len(own), dtype=int)
    for channel in np.unique(own):
        errors = _copy_errors(train.inputs[:, ::-1, channel], train.targets[:, own == channel])
        falls = np.diff(errors, axis=0, prepend=-np.inf) < 0
        lags[own == channel] = np.where(falls, errors, np.inf).argmin(axis=0)
    if lags.any():
        forecasts["seasonal"] = test.inputs[:, -1 - lags, own]
    return {name: test.losses(forecast, loss) for name, forecast in forecasts.items()}


def _copy_errors(sources: np.ndarray, targets: Array) -> Array:
    """The squared error (sources, outputs) of taking each source for each output, less a constant."""
    centre, errors = targets.mean(), np.zeros((sources.shape[1], targets.shape[1]))
    for rows in chunks(len(targets)):
        copies = sources[rows].astype(float) - centre
        errors += np.square(copies).sum(axis=0)[:, None] - 2 * copies.T @ (targets[rows] - centre)
    return errors
