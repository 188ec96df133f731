"""Tests of "the noise is shifted by Δ" against "it is not".

Each built-in test sums an odd function ψ of the samples' distances from the midpoint Δ/2, and says "shifted"
if the sum is positive. A sum needs no sample to be kept, so N is limited by time alone.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...base.checks import check_choice
from ...base.types import Array
from ...theory.stable.law import SymmetricStable
from ..compiling import inlined, summing_kernel, use_widest_vectors

DETECTORS = ("mean", "median", "clipped", "score", "likelihood")
CLIP = 2.0
"""The level at which `clipped` cuts each sample off, in scales from the midpoint."""

Detector = str | Callable[[Array, float], ArrayLike]

TABLE_STEPS = 1 << 14
TABLE_KNEE = 2.0  # A table is uniform in y/(knee + y), in which the score's tail, 1/y, is straight.


@dataclass(frozen=True, eq=False)
class Influence:
    """ψ at unit scale: a row of `tables` for each signal, or else `slope`·y cut off at ±`limit`."""

    slope: float = 1.0
    limit: float = math.inf
    tables: Array | None = None


def check_detector(detector: Detector) -> Detector:
    return detector if callable(detector) else check_choice("detector", detector, DETECTORS)


@lru_cache(maxsize=32)
def influence(name: str, alpha: float, signals: tuple[float, ...]) -> Influence:
    if name == "mean":
        return Influence()
    if name == "clipped":
        return Influence(limit=CLIP)
    if name == "median":  # The median is past the midpoint when most samples are: ψ is the sign.
        return Influence(slope=1e300, limit=1.0)
    share = np.minimum(np.arange(TABLE_STEPS + 2) / TABLE_STEPS, 1 - 0.01 / TABLE_STEPS)
    y, law = TABLE_KNEE * share / (1 - share), SymmetricStable(alpha)
    if name == "score":
        return Influence(tables=np.tile(-law.score(y), (len(signals), 1)))
    return Influence(tables=np.array([_log_ratio(law, y, signal) for signal in signals]))


def _log_ratio(law: SymmetricStable, y: Array, signal: float) -> Array:
    if signal < 1e-4:  # The difference would be mostly rounding.
        return -signal * law.score(y)
    return law.logpdf(y - signal / 2) - law.logpdf(y + signal / 2)


def add_sums(psi: Influence, noise: Array, shifts: Array, edges: NDArray[np.int64], out: Array) -> None:
    """Add to out[trial, j, k] the sum of ψ(noise[trial] + shifts[trial, k]) from edges[j] to edges[j + 1]."""
    tables = np.empty((0, 0)) if psi.tables is None else psi.tables
    _add_sums(noise, shifts, edges, psi.slope, psi.limit, tables, out)


@inlined
def _look_up(table: Array, y: float) -> float:
    place = TABLE_STEPS * (abs(y) / (TABLE_KNEE + abs(y)))
    index = np.uint32(place)
    below = table[index]
    return np.copysign(below + (place - index) * (table[index + np.uint32(1)] - below), y)


@summing_kernel
def _add_sums(
    noise: Array, shifts: Array, edges: NDArray, slope: float, limit: float, tables: Array, out: Array
) -> None:
    use_widest_vectors()
    for k in range(shifts.shape[1]):
        for trial in range(noise.shape[0]):
            shift = shifts[trial, k]
            for j in range(edges.size - 1):
                values, total = noise[trial, edges[j] : edges[j + 1]], 0.0
                if tables.size:
                    table = tables[k]
                    for i in range(values.size):
                        total += _look_up(table, values[i] + shift)
                else:
                    for i in range(values.size):
                        total += min(max(slope * (values[i] + shift), -limit), limit)
                out[trial, j, k] += total
