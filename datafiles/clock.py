"""The times of a table's rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .tables.dates import DAY

NAME_THE_TIME = "name it with --time COLUMN (time= in Python)"

_HOUR = DAY / 24


@dataclass(frozen=True, eq=False)
class Clock:
    """Each row's time: microseconds since 1970 if `is_calendar`, else in the column's own unit.

    `written` holds the file's own times, where summer time was taken out of `times`.
    """

    times: np.ndarray
    columns: tuple[str, ...]
    is_calendar: bool
    written: np.ndarray | None = None

    def show(self, row: int) -> str:
        time = (self.times if self.written is None else self.written)[row]
        if not self.is_calendar:
            return f"{time:.15g}"
        text = str(np.datetime64(int(time), "us")).replace("T", " ")
        return text.removesuffix(".000000").removesuffix(" 00:00:00")

    def ticks(self) -> np.ndarray:
        """The times on a scale where regular steps are equal: months, for monthly or slower data."""
        distinct = np.unique(self.times[np.isfinite(self.times)])
        if not self.is_calendar or len(distinct) < 2 or np.diff(distinct).min() < 27 * DAY:
            return self.times
        if (np.diff(distinct) % np.diff(distinct).min() == 0).all():
            return self.times
        # Half a day keeps local midnight in its month, whatever the time zone.
        noon = np.nan_to_num(self.times) + DAY / 2
        months = noon.astype(np.int64).astype("datetime64[us]").astype("datetime64[M]")
        return np.where(np.isnan(self.times), np.nan, months.astype(np.int64))

    @cached_property
    def distinct(self) -> int:
        return len(np.unique(self.times[np.isfinite(self.times)]))

    @property
    def repeats(self) -> bool:
        """Whether many rows share a time."""
        return bool(self.distinct < 0.9 * np.isfinite(self.times).sum())

    @cached_property
    def is_even(self) -> bool:
        """Whether the distinct times, once sorted, are nearly all one step apart."""
        steps = np.diff(np.unique(self.ticks()[np.isfinite(self.times)]))
        return len(steps) > 0 and bool(np.isclose(steps, np.median(steps), atol=0).mean() >= 0.9)

    @cached_property
    def one_way(self) -> float:
        """The share of the file's steps in time that go the usual way, forward or back."""
        steps = np.diff(self.times[np.isfinite(self.times)])
        return max(np.sum(steps > 0), np.sum(steps < 0)) / max(np.count_nonzero(steps), 1)

    def without_summer_time(self) -> Clock:
        """Undo the changes of local clocks, if the rows are in order but for an hour that comes twice."""
        way = 1 if self.times[0] < self.times[-1] else -1
        times = self.times[::way]
        if not self.is_calendar or len(times) < 3 or np.isnan(times).any() or (np.diff(times) > 0).all():
            return self
        steps, after = np.diff(times), times[1:].astype("datetime64[us]")
        usual = np.median(steps)
        # Clocks change early on a Sunday, in March, April, or September to November.
        in_season = np.isin(after.astype("datetime64[M]").astype(int) % 12 + 1, (3, 4, 9, 10, 11))
        changes = in_season & ((times[1:] - 3 * DAY) % (7 * DAY) <= 4 * _HOUR) & (abs(steps - usual) == _HOUR)
        if not (0 < usual <= _HOUR and changes[steps <= 0].all()):
            return self
        shifts = np.cumsum(np.where(changes, usual - steps, 0))
        return replace(self, times=(times + np.append(0, shifts))[::way], written=self.times)
