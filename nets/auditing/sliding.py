"""Auditing sliding windows of a series: as many of them as they are worth in independent sequences.

Windows that share steps form a stretch of the series. Their gradient noise is correlated, so a sum over a stretch
varies more than one over independent sequences would. That factor, the design effect, divides their number.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...base import streams
from ...base.types import Array
from .gradients.perturbation import choose_plant
from .gradients.projections import gradient_noise
from .overlap import find_overlap, run_hashes
from .preparation import PreparedAudit

_WINDOWS_COMPARED = 4096
_FEWEST_STRETCHES = 16


@dataclass(frozen=True)
class _Stretches:
    """Each window's `stretch`, or -1 if it is left out, and its `offset` from the window that began that stretch.

    `scored` counts the different anchors of all the windows.
    """

    stretch: NDArray[np.int64]
    offset: NDArray[np.int64]
    scored: int


def thinned(setup: PreparedAudit, direction: Array, *, seed: int) -> PreparedAudit:
    """`setup` itself, unless its sequences overlap. Then as many as they are worth, evenly spread."""
    overlap = find_overlap(setup.batches(0, setup.count))
    if overlap is None:
        return setup
    found = _find_stretches(setup, overlap.telling)
    stretches = int(found.stretch.max()) + 1
    generator = streams.AUDIT_STRETCHES.generator(seed)
    stretch = np.append(generator.permutation(stretches), stretches)[found.stretch]
    order = np.lexsort((found.offset, stretch))[: setup.count]
    worth = min(
        setup.count / _design_effect(setup, direction, order, stretch, seed), found.scored / setup.anchors
    )
    kept = order[np.linspace(0, setup.count - 1, max(round(worth), stretches)).astype(int)]
    # A stretch stays within one half of the audit.
    halves = np.split(kept, [len(kept) // 2])
    note = (
        f"The {setup.count:,} sequences are sliding windows, worth about {len(kept):,} independent ones, and that "
        "many were audited. N counts independent sequences, so a longer series adds more than a smaller stride."
    )
    chosen = _ranked(setup, np.concatenate([generator.permutation(half) for half in halves]))
    return replace(chosen, overlapping=setup.count, notes=(note, *setup.notes))


def _ranked(setup: PreparedAudit, windows: NDArray[np.int64]) -> PreparedAudit:
    rank = np.full_like(setup.rank, -1)
    rank[windows] = np.arange(len(windows))
    return replace(setup, rank=rank, count=len(windows))


def _find_stretches(setup: PreparedAudit, size: int) -> _Stretches:
    """A window begins a stretch, unless its first or last `size` steps lie in a window that began one."""
    stretch, offset = np.full((2, len(setup.rank)), -1)
    places: dict[int, tuple[int, int]] = {}
    scored: set[int] = set()
    count = 0
    for batch in setup.batches(0, setup.count):
        hashes, varies = run_hashes(batch, size)
        rows, columns = np.nonzero(setup.scoring.anchors(batch).cpu().numpy())
        starts = np.maximum(setup.scoring.times(batch).cpu().numpy()[rows, columns] - size + 1, 0)
        scored.update(np.unique(hashes[rows, starts]).tolist())
        for row in np.argsort(batch.index.numpy()):
            index, last = int(batch.index[row]), max(int(batch.lengths[row]) - size, 0)
            ends = [at for at in (0, last) if varies[row, at] and int(hashes[row, at]) in places]
            if ends:
                stretch[index], place = places[int(hashes[row, ends[0]])]
                offset[index] = place - ends[0]
                continue
            stretch[index], offset[index], count = count, 0, count + 1
            places.update((run, (count - 1, at)) for at, run in enumerate(hashes[row, : last + 1].tolist()))
    return _Stretches(stretch, offset, len(scored))


def _design_effect(
    setup: PreparedAudit, direction: Array, order: NDArray[np.int64], stretch: NDArray[np.int64], seed: int
) -> float:
    """From the first stretches in `order`, along the direction of a short lag and of a longer one."""
    last = max(stretch[order[min(_WINDOWS_COMPARED, len(order)) - 1]], _FEWEST_STRETCHES - 1)
    windows = order[stretch[order] <= last]
    lags = np.unique([1, max(setup.scoring.max_lag // 4, 1)])
    noise = gradient_noise(_ranked(setup, windows), choose_plant(setup, direction), lags, seed=seed)
    sums = np.zeros((stretch[windows].max() + 1, noise.shape[1]))
    np.add.at(sums, stretch[windows], noise)
    if len(sums) == 1:
        return float(len(windows))
    effects = (sums**2).sum(0) / np.maximum((noise**2).sum(0), np.finfo(float).tiny)
    return max(float(effects.mean()) * len(sums) / (len(sums) - 1), 1) if effects.size else 1
