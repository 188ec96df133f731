"""Noticing sliding windows of one series, which are not independent sequences.

Two windows overlap when one starts with the steps that the other ends with. Independent sequences can do that by
chance, if they are tokens, sparse or periodic. But then they also share their starts, or their ends, as often:
for starts of law p and ends of law q, 2·Σ p·q ≤ Σ p² + Σ q². Sliding windows don't, so those are the control.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..adapter.sequences import Batch

Hashes = NDArray[np.uint64]

_STEPS = 2**19
"""Only the first sequences are compared, with about this many steps in all."""

_FEWEST_CHANGES = 3  # Padding, constant stretches and lone spikes say nothing of where they came from.
_OVER_CONTROL = 4
_SHARE = 0.2
_FEWEST = 16
_BASE = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class Overlap:
    """Sequences of the usual `length` that share a `typical` number of steps. Chance doesn't explain `telling` ones."""

    length: int
    typical: int
    telling: int


def check_disjoint(batches: Iterable[Batch]) -> None:
    if overlap := find_overlap(batches):
        length = overlap.length
        raise ValueError(
            f"the sequences overlap: many start with the steps that another ends with, typically {overlap.typical} "
            f"of {length}. Sliding windows, or those of a series that repeats exactly, are not independent. Cut the "
            f"series with a stride of {length}: of windows one step apart, in time order, keep inputs[::{length}]"
        )


def find_overlap(batches: Iterable[Batch]) -> Overlap | None:
    """None unless a fifth or more of the sequences overlap another by a quarter of their length."""
    rows: list[Hashes] = []
    steps = 0
    for batch in batches:
        rows += [
            row[:length] for row, length in zip(_step_hashes(batch), batch.lengths.tolist(), strict=True)
        ]
        if (steps := steps + int(batch.lengths.sum())) >= _STEPS:
            break
    length = int(np.median([len(row) for row in rows]))
    limit = max(_SHARE * len(rows), _FEWEST)
    if _repeated_pairs(np.concatenate(rows)) < limit:
        return None
    overlaps, telling = _overlaps(_without_copies(rows), shortest=length // 4)
    return Overlap(length, int(np.median(overlaps)), telling) if len(overlaps) >= limit else None


def run_hashes(batch: Batch, size: int) -> tuple[Hashes, NDArray[np.bool_]]:
    """The hash of the `size` steps from each step on, as (batch, first steps), and whether those steps vary."""
    steps = _step_hashes(batch)
    size = min(size, steps.shape[1])
    sums = np.insert((steps * _powers(_BASE, steps.shape[1])).cumsum(1), 0, 0, axis=1)
    changes = np.insert((steps[:, 1:] != steps[:, :-1]).cumsum(1), 0, 0, axis=1)
    count = steps.shape[1] - size + 1
    hashes = (sums[:, size:] - sums[:, :count]) * _powers(pow(_BASE, -1, 2**64), count)
    return hashes, changes[:, size - 1 :] - changes[:, :count] >= _FEWEST_CHANGES


def _repeated_pairs(steps: Hashes) -> int:
    """How many pairs of consecutive steps occurred before. Continuous inputs have none, and need no more work."""
    pairs = np.sort(steps[:-1] * np.uint64(_BASE) + steps[1:])
    return int(np.count_nonzero(pairs[1:] == pairs[:-1]))


def _without_copies(rows: list[Hashes]) -> list[Hashes]:
    """Copies of windows drawn with replacement would fill the control. Those of sparse sequences belong in it."""
    keys = (
        row.tobytes() if np.count_nonzero(np.diff(row)) > 0.75 * len(row) else number
        for number, row in enumerate(rows)
    )
    return list(dict(zip(keys, rows, strict=True)).values())


def _overlaps(rows: list[Hashes], *, shortest: int) -> tuple[NDArray[np.int64], int]:
    """For each sequence that starts as another ends, the steps shared; and the fewest that chance doesn't explain."""
    size, owner, start, end, start_varies, end_varies = _starts_and_ends(rows)
    starts, ends = (start_varies & (size >= shortest)), (end_varies & (size >= shortest))
    matched = starts & (start != end) & np.isin(start, end[ends])
    if not matched.any():
        return size[matched], shortest

    def from_each_size(values: Hashes, chosen: NDArray[np.bool_], copies: int) -> NDArray[np.int64]:
        """The distinct `values` that occur at least so often, among the runs of each size or more."""
        _, first, counts = np.unique(values[chosen], return_index=True, return_counts=True)
        return np.bincount(size[chosen][first[counts >= copies]], minlength=size.max() + 1)[::-1].cumsum()[
            ::-1
        ]

    control = from_each_size(start, starts, 2) + from_each_size(end, ends, 2)
    (beyond_chance,) = np.nonzero(from_each_size(start, matched, 1) > _OVER_CONTROL * control)
    telling = max(int(beyond_chance.min(initial=size.max() + 1)), shortest, _FEWEST_CHANGES + 1)
    matched &= size >= telling
    longest = np.zeros(len(rows), dtype=np.int64)
    np.maximum.at(longest, owner[matched], size[matched])
    return longest[longest > 0], telling


def _starts_and_ends(rows: list[Hashes]) -> tuple[np.ndarray, ...]:
    """For each sequence and size: the size, the sequence, the hashes of its start and end, and if those vary."""
    lengths, steps = np.array([len(row) for row in rows]), np.concatenate(rows)
    owner = np.repeat(np.arange(len(rows)), lengths)
    first, stop = (lengths.cumsum() - lengths)[owner], lengths.cumsum()[owner]
    size = np.arange(len(steps)) - first + 1
    # A polynomial hash modulo 2**64, in which an odd base has an inverse: any run's is a difference of two sums.
    sums = np.insert((steps * _powers(_BASE, len(steps))).cumsum(), 0, 0)
    inverses = _powers(pow(_BASE, -1, 2**64), len(steps))
    changes = np.insert((steps[1:] != steps[:-1]).cumsum(), 0, 0)
    places = first, stop - size
    hashes = [(sums[at + size] - sums[at]) * inverses[at] for at in places]
    varies = [changes[at + size - 1] - changes[at] >= _FEWEST_CHANGES for at in places]
    return size, owner, *hashes, *varies


def _step_hashes(batch: Batch) -> Hashes:
    values = batch.inputs.reshape(*batch.inputs.shape[:2], -1).cpu().double().numpy()
    channels = _scrambled(np.ascontiguousarray(values).view(np.uint64) + _powers(_BASE, values.shape[2]))
    return _scrambled(channels.sum(2))


def _scrambled(bits: Hashes) -> Hashes:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(_BASE)
    return bits ^ (bits >> np.uint64(29))


def _powers(base: int, count: int) -> Hashes:
    return np.full(count, base, dtype=np.uint64).cumprod()
