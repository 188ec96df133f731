"""Which tail index the windows assume, and which others their intervals must allow for."""

from dataclasses import dataclass

import numpy as np

from ....base.types import Array
from ....records.audit.parts import Tail
from ....simulate import TailEstimate, estimate_tail
from ....simulate.tails.ecf import fit_ecf, scale_at

_TELLING_BLOCK = 16
_NEARLY_GAUSSIAN = 1.98


@dataclass(frozen=True)
class GradientNoise:
    """`alphas` has the tail index in use first, then the others that the sample can't rule out."""

    tail: Tail
    alphas: tuple[float, ...]
    notes: tuple[str, ...] = ()

    @property
    def heavy(self) -> bool:
        return self.alphas[0] < 2


def judge_noise(noise: Array, *, confidence: float, seed: int) -> GradientNoise:
    """Find one α for `noise` (sequences, lags), from the lag whose own α is the median.

    The lags are never pooled: they differ in scale, which would pass for a heavy tail, and share their sequences.
    """
    typical = noise[:, np.argsort(fit_ecf(noise.T)[0], kind="stable")[noise.shape[1] // 2]]
    try:
        estimate = estimate_tail(typical, confidence=confidence, seed=seed)
    except ValueError as error:
        note = f"The tail of the gradient noise could not be estimated ({error}), so α = 2 is assumed."
        return GradientNoise(Tail(2.0, 1.0, 2.0, "inconclusive", 2.0), (2.0,), (note,))
    alphas = tuple(dict.fromkeys(_plausible_alphas(estimate)))
    return GradientNoise(
        Tail(estimate.alpha, estimate.low, estimate.high, estimate.verdict, alphas[0]), alphas
    )


def _plausible_alphas(estimate: TailEstimate) -> tuple[float, ...]:
    """Real gradients are at best roughly stable, so what counts is whether sums keep their heavy tail."""
    sums = estimate.blocks[-1]
    if estimate.verdict == "gaussian":
        return (2.0,)
    if estimate.verdict == "stable":
        return estimate.alpha, estimate.low, estimate.high
    if sums.size >= _TELLING_BLOCK and sums.high < 2 and sums.alpha < (estimate.alpha + 2) / 2:
        return sums.alpha, sums.low, sums.high
    if estimate.verdict == "not_stable" and sums.size >= _TELLING_BLOCK and sums.high > _NEARLY_GAUSSIAN:
        return (2.0,)
    return 2.0, max(estimate.alpha, sums.low)


def noise_scale(noise: Array, alpha: float) -> Array:
    """σ of each column, where α = 2 is a Gaussian of variance 2σ²."""
    return noise.std(0, ddof=1) / np.sqrt(2) if alpha == 2 else scale_at(noise.T, alpha)
