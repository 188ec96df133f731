"""Which lags an audit probes."""

import numpy as np
from numpy.typing import NDArray

from ...base.checks import check_count

LARGEST_LAG = 4096
MOST_LAGS = 512
LARGEST_N = 10**18
"""Sample sizes are stored as 64-bit integers."""

_DEFAULT_COUNT = 24
_DEFAULT_REACH = 256
_CLIFF = 1e-4


def check_sample_size(name: str, value: object) -> int:
    if (size := check_count(name, value)) > LARGEST_N:
        raise ValueError(
            f"{name} can be up to {LARGEST_N:.0e}, got {size:.3g}: ask for a smaller sample size"
        )
    return size


def choose_max_lag(max_lag: int | None, lengths: NDArray[np.int64], per_step: bool) -> int:
    """By default half the usual length or, with one output per sequence, what three quarters of them allow."""
    longest = int(lengths.max())
    if max_lag is None:
        usual = np.median(lengths) // 2 if per_step else np.quantile(lengths, 0.25, method="lower") - 1
        max_lag = int(np.clip(usual, 1, _DEFAULT_REACH if per_step else LARGEST_LAG))
    if max_lag >= longest:
        raise ValueError(
            f"max_lag must be below the length of the sequences, which is at most {longest}, got {max_lag}: "
            "lower it, or use longer sequences"
        )
    return max_lag


def default_lags(envelope: NDArray[np.float64]) -> NDArray[np.int64]:
    """About 24 lags, denser at the short end, and both sides of the place where `envelope` ends abruptly.

    `envelope` has a value for each lag from 0. Interpolation could not find the last lag of a filter.
    """
    max_lag = len(envelope) - 1
    count = min(_DEFAULT_COUNT, max_lag)
    # Steps of at least 1, and the remainder spread quadratically.
    lags = np.arange(1, count + 1) + np.round((max_lag - count) * np.linspace(0, 1, count) ** 2).astype(int)
    from_here = np.maximum.accumulate(envelope[::-1])[::-1]
    cliffs = np.flatnonzero(from_here[1:] < _CLIFF * from_here[:-1])[:1]
    return np.union1d(lags, np.maximum(np.append(cliffs, cliffs + 1), 1))
