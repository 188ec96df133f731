"""Reading a table in long format, which holds one series or many, with each row's time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..base.types import PathLike
from .panel import split_rows
from .series import choose_columns, trimmed
from .tables import Table, read_table
from .tables.dates import SECOND
from .tables.table import counted, listing
from .timeline import Clock, arrange

_MOST_NOTES = 4


@dataclass(frozen=True, eq=False)
class Panel:
    """Series laid end to end, each in time order. A lone series is a panel of one.

    Attributes
    ----------
    values : ndarray
        (rows, columns), the target first, with NaN where a value is missing.
    times : ndarray
        Each row's time: microseconds since 1970 if `is_calendar`, else a count.
    starts : ndarray
        The first row of each series, and then the number of rows.
    step_seconds : float or None
        The time between rows, if they have dates and are evenly spaced.
    columns, skipped, notes, time
        As in `Series`.
    ids : tuple of str
        The columns that tell the series apart.
    """

    values: np.ndarray
    times: np.ndarray
    starts: np.ndarray
    is_calendar: bool
    step_seconds: float | None
    columns: tuple[str, ...]
    skipped: dict[str, str]
    notes: tuple[str, ...]
    time: tuple[str, ...]
    ids: tuple[str, ...]


def read_panel(
    path: PathLike,
    target: str,
    *,
    ids: Sequence[str] = (),
    columns: Sequence[str] | None = None,
    time: str | None = None,
) -> Panel:
    """As `read_series`, for each series that the columns `ids` tell apart. By default those are found."""
    table = read_table(path)
    try:
        table.find(target)
    except ValueError as error:
        raise ValueError(f"{error}. Name the one to forecast with --target") from None
    whole, clock, ids = choose_columns(table, target, columns, time, ids=ids)
    groups = split_rows(table, ids) if ids else [np.arange(len(table))]
    if ids and len(groups) > len(table) / 2:
        raise ValueError(
            f"{table.path}: {listing(ids)} has {len(groups):,} values in {len(table):,} rows, so it names rows "
            "and not series: give another column to --id, or none"
        )
    known = ~np.isnan(whole.values[:, 0])
    scored = [rows for rows in groups if known[rows].any()] or groups[:1]
    parts, remarks = [], []
    for rows in scored:
        part, said = _one_series(table, clock, whole.values, rows, whole.target)
        label = ", ".join(table.quote(name, rows[0]) for name in ids)
        parts.append(part)
        remarks += [f"Series {label}: {note}" if ids else note for note in said]
    if ids and len(remarks) > _MOST_NOTES:
        remarks[_MOST_NOTES:] = [f"There are {counted(len(remarks) - _MOST_NOTES, 'more such note')}."]
    if empty := len(groups) - len(scored):
        remarks.append(f"Left out {empty:,} series with no value of {whole.target!r}.")
    joined = parts[0] if len(parts) == 1 else np.concatenate(parts)
    is_calendar = clock is not None and clock.is_calendar
    return Panel(
        values=joined[:, :-1],
        times=joined[:, -1].copy(),
        starts=np.cumsum([0, *map(len, parts)]),
        is_calendar=is_calendar,
        step_seconds=_step([part[:, -1] for part in parts]) if is_calendar else None,
        columns=whole.columns,
        skipped=whole.skipped,
        notes=(*whole.notes, *remarks),
        time=whole.time,
        ids=ids,
    )


def _one_series(
    table: Table, clock: Clock | None, values: np.ndarray, rows: np.ndarray, target: str
) -> tuple[np.ndarray, list[str]]:
    """These rows in time order, with their times as a last column, and notes on what was done."""
    notes: list[str] = []
    own = replace(table, cells={}, lines=table.lines[rows])
    values = values if len(rows) == len(values) else values[rows]
    if clock is None:
        return trimmed(own, target, np.column_stack([values, np.arange(len(rows))]), notes), notes
    written = (clock.times if clock.written is None else clock.written)[rows]
    clock = Clock(written, clock.columns, clock.is_calendar).without_summer_time()
    timed, notes = arrange(own, clock, np.column_stack([values, written]))
    dated = np.flatnonzero(~np.isnan(timed[:, -1]))
    timed[:, -1] = np.interp(np.arange(len(timed)), dated, timed[dated, -1])
    return trimmed(own, target, timed, notes), notes


def _step(times: list[np.ndarray]) -> float | None:
    steps = np.concatenate([np.diff(each) for each in times])
    usual = float(np.median(steps)) if len(steps) else 0.0
    return usual / SECOND if usual > 0 and np.mean(np.abs(steps / usual - 1) < 0.25) >= 0.95 else None
