"""The signal at each lag, whether it is significant, and the tail index and scale of the noise beside it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from ....base.types import Array
from ....records.audit.margins import LEAST_ALPHA
from ....records.audit.parts import Detectability, Tail
from ....simulate import TailEstimate, estimate_tail
from ....simulate.tails.ecf import fit_ecf, scale_at
from ....theory.criteria import separation
from .measurements import GradientProjections
from .resampling import half_samples, half_width, quotient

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


_LEVEL = 0.05


@dataclass(frozen=True)
class SignalToNoise:
    """The signal over the noise scale under one tail index, on the whole half and on its half-samples."""

    alpha: float
    scale: Array
    ratio: Array
    replicates: Array

    @property
    def concentrates(self) -> bool:
        return self.alpha >= LEAST_ALPHA

    def unit_threshold(self, error: float) -> float:
        """The ratio that a single sequence detects."""
        return separation(self.alpha, error) if self.concentrates else np.inf


@dataclass(frozen=True)
class Signal:
    """Δ at each lag, with the half-width `spread` of its interval.

    `possible` is False at the lags that the model provably can't see. `laws` has the signal over the noise under
    each plausible tail index, the one in use first.
    """

    lags: NDArray[np.int64]
    mean: Array
    spread: Array
    significant: NDArray[np.bool_]
    possible: NDArray[np.bool_]
    noise: GradientNoise
    laws: tuple[SignalToNoise, ...]

    def detectability(self, error: float, confidence: float) -> tuple[Detectability, ...]:
        def margins(law: SignalToNoise) -> Detectability:
            spread = half_width(law.replicates, confidence)
            bands = law.ratio, law.ratio - spread, (law.ratio + spread) * self.possible
            return Detectability(
                law.alpha, *(tuple((band / law.unit_threshold(error)).tolist()) for band in bands)
            )

        return tuple(map(margins, self.laws))


def holm(p_values: Array) -> NDArray[np.bool_]:
    """Which tests reject under Holm's correction. That of statsmodels runs a slow garbage collection each time."""
    order = np.argsort(p_values, kind="stable")
    rejected = np.empty(len(order), dtype=bool)
    rejected[order] = np.logical_and.accumulate(p_values[order] * np.arange(len(order), 0, -1) <= _LEVEL)
    return rejected


def assess_signal(
    evidence: GradientProjections, lags: NDArray[np.int64], envelope: Array, *, confidence: float, seed: int
) -> Signal:
    """`envelope` is the exact one, at every lag from 0."""
    shift, count = evidence.shift, len(evidence.shift)
    mean, error = shift.mean(0), shift.std(0, ddof=1) / np.sqrt(count)
    significant = holm(stats.t.sf(quotient(mean, error), count - 1))
    # Past the end of the envelope the output does not depend on the input at all. A weight that is exactly 0
    # also gives no envelope, but then a significant signal shows that the path is there.
    reach = max(np.flatnonzero(envelope).max(initial=0), lags[significant].max(initial=0))
    possible = (lags <= reach) | (not envelope.any())
    noise = evidence.descent + shift / 2
    noise -= noise.mean(0)
    judged = judge_noise(noise, confidence=confidence, seed=seed)
    halves = half_samples(count, seed)

    def law(alpha: float) -> SignalToNoise:
        scale = noise_scale(noise, alpha)
        replicates = [quotient(shift[rows].mean(0), noise_scale(noise[rows], alpha)) for rows in halves]
        return SignalToNoise(alpha, scale, quotient(mean, scale), np.stack(replicates))

    spread = stats.t.ppf((1 + confidence) / 2, count - 1) * error
    return Signal(lags, mean, spread, significant, possible, judged, tuple(map(law, judged.alphas)))
