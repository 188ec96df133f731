"""The measured windows: the lags at which a test on the mean of N resampled gradients errs rarely enough."""

from collections.abc import Sequence

import numpy as np

from ....base.status import Status
from ....records.audit.margins import Margins
from ....records.audit.parts import SparseSeries, Window
from .measurements import GradientProjections
from .resampling import measured_margins
from .significance import Signal

_SEQUENCES_PER_N = 8
_SEQUENCES_PER_N_IF_HEAVY = 128
"""Under heavy tails a resampled mean lacks the outliers that a fresh one has, unless the sample is far larger."""


def sequences_per_n(heavy: bool) -> int:
    return _SEQUENCES_PER_N_IF_HEAVY if heavy else _SEQUENCES_PER_N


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
    margins, spreads = measured_margins(
        evidence.descent, evidence.shift, tried, error=error, heavy=heavy, confidence=confidence, seed=seed
    )

    def window(size: int) -> Window:
        if size > largest:
            return too_few(size, 2 * size * sequences_per_n(heavy), "under heavy tails " * heavy)
        margin, spread = margins[tried.index(size)], spreads[tried.index(size)]
        high = (margin + spread) * signal.possible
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
