"""The built-in detectors, each given by the odd function ψ that it sums over the samples.

The command line lists them in its help, so this module loads nothing that is slow to import.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ...base.types import Array
    from ...theory.stable.law import SymmetricStable

CLIP = 2.0
"""The level at which `clipped` cuts each sample off, in scales from the midpoint."""


class Ramp(NamedTuple):
    """ψ(y) = slope·y, cut off at ±limit."""

    slope: float = 1.0
    limit: float = math.inf


def _score(law: SymmetricStable, y: Array, signals: Sequence[float]) -> list[Array]:
    return [-law.score(y)] * len(signals)


def _log_ratio(law: SymmetricStable, y: Array, signals: Sequence[float]) -> list[Array]:
    # For a tiny signal the difference would be mostly rounding.
    return [
        -signal * law.score(y) if signal < 1e-4 else law.logpdf(y - signal / 2) - law.logpdf(y + signal / 2)
        for signal in signals
    ]


# A detector is a ramp, or a function that returns ψ(y) for each signal, where y >= 0 and the noise has unit scale.
DETECTORS: dict[str, Ramp | Callable[[SymmetricStable, Array, Sequence[float]], list[Array]]] = {
    "mean": Ramp(),
    "median": Ramp(
        slope=1e300, limit=1.0
    ),  # The median is past the midpoint when most samples are: ψ is the sign.
    "clipped": Ramp(limit=CLIP),
    "score": _score,
    "likelihood": _log_ratio,
}
