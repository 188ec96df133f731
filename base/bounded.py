"""A whole number that a search found, or only bounded from below: a window, or a count of samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .status import Status


@dataclass(frozen=True)
class Wording:
    """The formats of a `Bounded` in one kind of text. `exact` serves where no interval is given or wanted."""

    exact: str = "{value}"
    bound: str = "at least {value}"
    interval: str | None = None
    open_ended: str | None = None
    none: str | None = None
    unknown: str = "unknown"


PROSE = Wording(
    interval=" ({low} to {high})", open_ended=" ({low} or more)", none="none", unknown="too few sequences"
)
COUNT = Wording("{value:,}", "at least {value:,}", " ({low:,} to {high:,})", " ({low:,} to no upper end)")
NARROW = Wording("{value}", ">= {value}", " ({low}-{high})", " ({low}+)", none="none", unknown="none")
BARE = Wording(bound="≥{value}")
REACH = Wording("up to {value}")


@dataclass(frozen=True)
class Bounded:
    """A `value` with its interval from `low` to `high`, where a `high` of None means no upper end.

    The value is a lower bound if `status` is ``at_least``, and None if nothing could be measured.
    """

    value: int | None
    low: int | None
    high: int | None
    status: Status

    @property
    def ceiling(self) -> float:
        """The most that the value could be, had the search gone on."""
        return math.inf if self.value is None or self.status == Status.AT_LEAST else self.value

    def text(self, wording: Wording = PROSE) -> str:
        """The value in words, which never pass a lower bound off as a value.

        >>> found, bound = Bounded(30, 28, 33, Status.RESOLVED), Bounded(64, 60, None, Status.AT_LEAST)
        >>> found.text(), found.text(REACH), bound.text(), bound.text(BARE)
        ('30 (28 to 33)', 'up to 30', 'at least 64', '≥64')
        """
        if self.value is None:
            return wording.unknown
        if self.status == Status.AT_LEAST:
            return wording.bound.format(value=self.value)
        value = wording.none if wording.none and self.status == Status.NONE else wording.exact
        ends = (
            wording.open_ended if self.high is None else None if self.low == self.high else wording.interval
        )
        return (value + (ends or "")).format(value=self.value, low=self.low, high=self.high)


def median(seeds: Sequence[Bounded]) -> Bounded:
    """The median of several seeds, with their range as `low` and `high`.

    The median of two middle values is the lower one, so it is always a value that some seed has. It is
    ``at_least`` if it could be larger were the seeds' lower bounds replaced by their true values, and
    `high` is None if any seed is a lower bound. A seed with no value counts as at least 0.
    """
    middle = (len(seeds) - 1) // 2
    floors = sorted(seed.value or 0 for seed in seeds)
    ceilings = sorted(seed.ceiling for seed in seeds)
    value, high = floors[middle], None if math.isinf(ceilings[-1]) else floors[-1]
    if ceilings[middle] == value:
        return Bounded(value, floors[0], high, Status.RESOLVED if value else Status.NONE)
    if value == 0 and any(seed.value is None for seed in seeds):
        return Bounded(None, None, None, Status.TOO_FEW_SEQUENCES)
    return Bounded(value, floors[0], None, Status.AT_LEAST)
