"""Which resource bounds a learnt window, read from the runs on either side of its edge."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...records.learning import LagRun, Resource
from .search import edge

OVERFITTING = 0.2
"""A net is short of data if it seems to explain this much more of the dependency on its training set."""

_STILL_RISING = 0.03


def limited_by(repeats: Sequence[Sequence[LagRun]], steps: int) -> Resource | None:
    """The resource that most repeats name."""
    return Counter(_limit(runs, steps) for runs in repeats).most_common(1)[0][0]


def _limit(runs: Sequence[LagRun], steps: int) -> Resource | None:
    passed, failed = edge(runs)
    if failed is None:
        return "length"
    if failed.ending in ("diverged", "shortcut"):
        return None
    if failed.ending == "blind":
        return "units"
    if failed.ending == "overfit" or failed.gap > OVERFITTING:
        return "data"
    if (passed is not None and passed.cost > steps / 2) or _rise(failed) > _STILL_RISING:
        return "steps"
    return "units"


def _rise(run: LagRun) -> float:
    """What the second half of a run added to its best score."""
    scores = np.maximum(run.scores, 0)
    return float(scores.max() - scores[np.array(run.updates) <= run.cost / 2].max(initial=0))
