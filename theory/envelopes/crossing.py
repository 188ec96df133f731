"""The last whole lag at which a function reaches a level, for envelopes without a closed form."""

from collections.abc import Callable

import numpy as np

from ...base.types import Array

FARTHEST = 1e300
_RUN = 2**14  # This many consecutive lags are tried at the start, and again after every crossing.
_ZOOM = 1024


def last_crossing(function: Callable[[Array], Array], level: float, *, monotone: bool = False) -> float:
    """Return the largest whole lag with function(lag) >= level: 0 if there is none, and at most FARTHEST.

    The answer is exact for a monotone function, and for any other whose last two lags at the level are less
    than 16,384 apart. Far out, a lone bump is found if it is wider than about 0.2% of its lag.
    """
    lags = _sparse_lags(600) if monotone else _dense_lags()
    found, beyond = _last_of(function, level, lags)
    for _ in range(256):
        while 0 < found < FARTHEST and beyond - found > max(1.0, found * 1e-15):
            steps = 32 if monotone else _ZOOM
            found, beyond = _last_of(function, level, np.floor(np.linspace(found, beyond, steps)))
        if monotone or not 0 < found < 2**52:
            break
        # An oscillating function may come back: try the next lags one by one, and then ever more thinly.
        ahead = found + np.concatenate([np.arange(_RUN), np.floor(np.geomspace(_RUN, _RUN + found, _RUN))])
        later, beyond = _last_of(function, level, ahead)
        if later <= found:
            break
        found = later
    return found


def _last_of(function: Callable[[Array], Array], level: float, lags: Array) -> tuple[float, float]:
    """Return the last of `lags` that reaches the level, and the next one."""
    reached = np.flatnonzero(function(lags) >= level)
    if reached.size == 0:
        return 0.0, 0.0
    return float(lags[reached[-1]]), float(lags[min(reached[-1] + 1, lags.size - 1)])


def _sparse_lags(count: int) -> Array:
    return np.floor(np.geomspace(1, FARTHEST, count))


def _dense_lags() -> Array:
    far = np.concatenate([np.geomspace(_RUN, 1e12, _RUN, endpoint=False), np.geomspace(1e12, FARTHEST, 2048)])
    return np.concatenate([np.arange(1.0, _RUN), np.floor(far)])
