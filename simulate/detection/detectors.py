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
from .influences import DETECTORS, Ramp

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
    psi = DETECTORS[name]
    if isinstance(psi, Ramp):
        return Influence(*psi)
    share = np.minimum(np.arange(TABLE_STEPS + 2) / TABLE_STEPS, 1 - 0.01 / TABLE_STEPS)
    return Influence(tables=np.array(psi(SymmetricStable(alpha), TABLE_KNEE * share / (1 - share), signals)))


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
