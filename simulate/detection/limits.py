"""The two limit laws behind the thresholds: how the mean concentrates, and local asymptotic normality."""

import math
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ...base.checks import check_between, check_count
from ...base.progress import Progress
from ...base.types import Array
from ...theory.stable.law import SymmetricStable
from ..intervals import fit_slope
from .trials import Chunk, make_runner

LAN_VARIANCE = 4.0
"""The shift shrinks with N so that the log-likelihood ratio tends to N(-2, 4)."""

_CELLS = 1024


@dataclass(frozen=True)
class Concentration:
    """The mean of `n` draws has the typical size `spread`, the geometric mean of |mean| over trials.

    That falls as n^-`rate`, with `rate` from `low` to `high`. The theory's rate is 1/κ = 1 - 1/α.
    """

    rate: float
    low: float
    high: float
    n: tuple[int, ...]
    spread: tuple[float, ...]


@dataclass(frozen=True)
class LanConvergence:
    """For each `n`, the `mean` and `variance` of the log-likelihood ratio when the signal is absent.

    `distance` is Kolmogorov's distance to the limit, N(-2, 4). Below `resolution` it may be chance alone.
    """

    n: tuple[int, ...]
    mean: tuple[float, ...]
    variance: tuple[float, ...]
    distance: tuple[float, ...]
    resolution: float


def concentration(
    alpha: float,
    *,
    n: Iterable[int] = (1, 4, 16, 64, 256, 1024),
    trials: int = 10_000,
    confidence: float = 0.95,
    seed: int = 0,
    device: str | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Concentration:
    """Measure how fast the mean of real draws closes in on 0.

    Parameters
    ----------
    n : iterable of int
        Two or more sample sizes. Each gets its own trials.
    alpha, trials, confidence, seed, device, executor, progress
        As in `detection_error`.

    Returns
    -------
    Concentration

    Examples
    --------
    >>> round(concentration(1.25).rate, 1)
    0.2
    """
    runner = make_runner("mean", alpha, 1.0, seed, device, executor, progress)
    sizes, trials = _sizes(n, least=2), check_count("trials", trials, least=30)
    check_between("confidence", confidence, 0, 1)
    totals = [runner.run(_log_moments, [size], [0.0], trials, stream) for stream, size in enumerate(sizes)]
    means, squares = np.transpose(totals) / trials
    line = fit_slope(-np.log(sizes), means, np.sqrt((squares - means**2) / (trials - 1)), confidence)
    return Concentration(line.value, line.low, line.high, sizes, tuple(np.exp(means).tolist()))


def lan_convergence(
    alpha: float,
    *,
    n: Iterable[int] = (1, 4, 16, 64, 256, 1024),
    trials: int = 10_000,
    confidence: float = 0.95,
    seed: int = 0,
    device: str | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> LanConvergence:
    """Follow the log-likelihood ratio of a shift 2/√(n·I) to its normal limit; I is Fisher's information.

    Parameters
    ----------
    n : iterable of int
        The sample sizes. Each gets its own trials.
    confidence : float
        The level of `resolution`.
    alpha, trials, seed, device, executor, progress
        As in `detection_error`.

    Returns
    -------
    LanConvergence

    Examples
    --------
    >>> result = lan_convergence(1.5, n=[1, 256])
    >>> [round(distance, 1) for distance in result.distance]
    [0.4, 0.0]
    """
    runner = make_runner("likelihood", alpha, 1.0, seed, device, executor, progress)
    sizes, trials = _sizes(n, least=1), check_count("trials", trials, least=30)
    resolution = math.sqrt(-math.log((1 - check_between("confidence", confidence, 0, 1)) / 2) / (2 * trials))
    shift = math.sqrt(LAN_VARIANCE / SymmetricStable(alpha).fisher_information())
    totals = [
        runner.run(_ratio_summary, [size], [shift / math.sqrt(size)], trials, stream)
        for stream, size in enumerate(sizes)
    ]
    shares = np.array(totals) / trials
    mean, variance = shares[:, 0], (shares[:, 1] - shares[:, 0] ** 2) * trials / (trials - 1)
    distance = np.abs(np.cumsum(shares[:, 2:] - 1 / _CELLS, axis=1)).max(axis=1)
    return LanConvergence(
        sizes, tuple(mean.tolist()), tuple(variance.tolist()), tuple(distance.tolist()), resolution
    )


def _sizes(n: Iterable[int], *, least: int) -> tuple[int, ...]:
    sizes = sorted({check_count("n", size) for size in (n if isinstance(n, Iterable) else [n])})
    if len(sizes) < least:
        raise ValueError(f"n must hold {least} or more different sample sizes, got {sizes}")
    return tuple(sizes)


def _log_moments(chunk: Chunk, sums: Array) -> Array:
    logs = np.log(np.abs(sums) / chunk.sizes[0])
    return np.array([logs.sum(), np.square(logs).sum()])


def _ratio_summary(chunk: Chunk, ratios: Array) -> Array:
    """The sum, the sum of squares, and a histogram whose cells are equally likely in the limit."""
    absent = -chunk.signs * ratios.ravel()  # By symmetry, a trial with the signal mirrors one without.
    ranks = ndtr((absent + LAN_VARIANCE / 2) / math.sqrt(LAN_VARIANCE))
    return np.array([absent.sum(), np.square(absent).sum(), *np.histogram(ranks, _CELLS, (0, 1))[0]])
