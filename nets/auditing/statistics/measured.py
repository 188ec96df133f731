"""The measured windows: the lags at which a test on the mean of N resampled gradients errs rarely enough."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from ....base.status import Status
from ....base.types import Array
from ....records.audit.margins import Margins
from ....records.audit.parts import SparseSeries, Window
from .measurements import GradientProjections
from .resampling import measured_margins
from .significance import Signal

_SEQUENCES_PER_N = 8
_SEQUENCES_PER_N_IF_HEAVY = 128
"""Under heavy tails a resampled mean lacks the outliers that a fresh one has, unless the sample is far larger."""

_LEAK_LEVEL = 0.01


def sequences_per_n(heavy: bool) -> int:
    return _SEQUENCES_PER_N_IF_HEAVY if heavy else _SEQUENCES_PER_N


def without_leaks(
    evidence: GradientProjections, signal: Signal
) -> tuple[GradientProjections, NDArray[np.bool_]]:
    """The sequences that matched no direction, with D cut back to the probes' signal at the lags that leak.

    Later inputs can reveal z in ways that no regression removes. The planted signal then exceeds the paired one.
    The mask marks the leaks that are sure, with chance allowed for over all the lags together.
    """
    descent, shift = evidence.descent[evidence.matching :], evidence.shift[evidence.matching :]
    excess: Array = shift.mean(0) - signal.mean
    chance = np.hypot(shift.std(0, ddof=1) / np.sqrt(len(shift)), signal.error)
    leaks = excess > stats.norm.isf(_LEAK_LEVEL) * chance
    sure = excess > stats.norm.isf(_LEAK_LEVEL / len(excess)) * chance
    return GradientProjections(descent, shift - excess * leaks), sure


def measured_windows(
    evidence: GradientProjections,
    signal: Signal,
    sizes: Sequence[int],
    *,
    error: float,
    confidence: float,
    seed: int,
) -> tuple[tuple[Window, ...], SparseSeries]:
    """A window for each of the increasing `sizes`, and the sequences that each lag was measured to need."""
    heavy = signal.noise.heavy
    largest = len(evidence.shift) // sequences_per_n(heavy)
    asked = [size for size in sizes if size <= largest]
    ladder = [2**power for power in range(max(asked, default=0).bit_length())]
    tried = sorted({*asked, *ladder})
    margins, spreads = np.zeros((2, len(tried), len(signal.lags)))
    if (seen := evidence.shift.any(0)).any():
        descent, shift = evidence.descent[:, seen], evidence.shift[:, seen]
        margins[:, seen], spreads[:, seen] = measured_margins(
            descent, shift, tried, error=error, heavy=heavy, confidence=confidence, seed=seed
        )
    # Where the probes show no signal, they also bound it far more closely than planting does.
    bounds = np.array([law.high / law.unit_threshold(error) for law in signal.laws])
    powers = np.array([[1 - 1 / max(law.alpha, 1)] for law in signal.laws])

    def window(size: int) -> Window:
        if size > largest:
            return too_few(size, 2 * size * sequences_per_n(heavy), "under heavy tails " * heavy)
        margin, spread = margins[tried.index(size)], spreads[tried.index(size)]
        high = np.where(signal.significant, margin + spread, (bounds * size**powers).max(0))
        concentrates = signal.laws[0].concentrates
        return Margins(signal.lags, margin, margin - spread, high, signal.significant, concentrates).window(
            size
        )

    needed = zip(margins.T, signal.significant, strict=True)
    return tuple(map(window, sizes)), tuple(
        _crossing(tried, row) if counts else None for row, counts in needed
    )


def too_few(size: int, needed: int, condition: str = "") -> Window:
    reason = (
        f"Measuring at N = {size:,} {condition}takes at least {needed:,} sequences: supply more, or lower N."
    )
    return Window(size, None, None, None, Status.TOO_FEW_SEQUENCES, reason)


def _crossing(sizes: Sequence[int], margins: np.ndarray) -> float | None:
    """The size at which one lag's margin reaches 1, if that lies between two of `sizes`."""
    (passed,) = np.nonzero(margins >= 1)
    if not len(passed) or passed[0] == 0 or margins[passed[0] - 1] <= 0:
        return None
    pair = slice(passed[0] - 1, passed[0] + 1)
    return float(np.exp(np.interp(0, np.log(margins[pair]), np.log(sizes[pair]))))
