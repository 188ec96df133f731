"""Signs that a sample is not what a tail estimate assumes: independent, signed, and not rounded."""

import math

import numpy as np

from ...base.types import Array
from .verdict import Verdict

_FAR = 4.5  # Standard errors, which independent values pass about once in 100,000 samples.
_LEAST_CORRELATION = 0.02
_COARSE_SHARE = 0.05


def cautions(values: Array, z: Array, verdict: Verdict) -> tuple[str, ...]:
    """A sentence for each sign. `z` are the `values`, standardised."""
    notes = []
    if _follows_itself(z > 0):
        notes.append(
            "Each value depends on the one before. Unless they were merely sorted, the intervals and the verdict "
            "are too confident: use independent values."
        )
    elif _follows_itself(np.abs(z) > 1):
        notes.append(
            "The size of the values changes along the sample, as it does during training. That makes even "
            "Gaussian noise look heavy-tailed: use independent gradients at fixed weights."
        )
    if verdict != "not_stable":
        return tuple(notes)
    if values.min() >= 0 or values.max() <= 0:
        notes.append(
            "The values have one sign. If they are norms, which are never symmetric, use signed values."
        )
    if (tied := np.count_nonzero(z == 0)) > max(_COARSE_SHARE * z.size, 3):
        notes.append(
            f"{tied / z.size:.0%} of the values equal their median. If they were rounded, that alone can fail the "
            "checks: save them with more digits."
        )
    return tuple(notes)


def _follows_itself(marks: np.ndarray) -> bool:
    """Whether neighbouring marks are correlated. Marks, unlike the values, have a variance."""
    centred = marks - marks.mean()
    least = max(_FAR / math.sqrt(marks.size), _LEAST_CORRELATION)
    return bool(abs(centred[1:] @ centred[:-1]) > least * (centred @ centred))
