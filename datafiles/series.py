"""A user's time series: the target, the columns that may help to forecast it, and why the rest don't."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..base.types import PathLike
from .panel import refuse_panel
from .tables import Table, read_table
from .tables.table import counted, is_counter
from .time_columns import date_parts, find_clock
from .timeline import Clock, arrange

# The audit regresses on every channel of max_lag steps, at a cost that grows with their square.
MAX_DEFAULT_COLUMNS = 32

_NINES = (99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 99999, 999999)
_MISSING_CODES = (-99, *_NINES, *(-code for code in _NINES))
_STRAY = 10  # How far from all the other values, in units of their range, a value must lie to get a note.
_WHY_NOT = {"dates": "dates or times", "text": "text, not numbers", "empty": "no values"}


@dataclass(frozen=True, eq=False)
class Series:
    """Columns of numbers in time order.

    Attributes
    ----------
    values : ndarray
        Shape (rows, columns), float64, with NaN where a value is missing.
    columns : tuple of str
        The names as the file spells them: the `target`, then the `inputs`.
    skipped : dict
        Why each other column of the file is not used.
    notes : tuple of str
        What was noticed in the file, and what was done about it.
    time : tuple of str
        The columns that gave the rows' times. Empty if the rows were taken as they stand.
    """

    values: np.ndarray
    columns: tuple[str, ...]
    skipped: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    time: tuple[str, ...] = ()

    @property
    def target(self) -> str:
        return self.columns[0]

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns beside the target's own past."""
        return self.columns[1:]


def read_series(
    path: PathLike, target: str, *, columns: Sequence[str] | None = None, time: str | None = None
) -> Series:
    """Read a time series from a table, as people save it: see docs/data-files.md for the formats.

    Where the file gives times, the rows are sorted, duplicates are dropped and gaps become missing values.
    A table of several series is refused.

    Parameters
    ----------
    path : path
    target : str
        The column to forecast, in any letter case.
    columns : sequence of str, optional
        The inputs beside the target's own past. By default, every column of numbers that is not a row
        counter, part of the date or constant, up to 32.
    time : str, optional
        The column that gives each row's time. Needed only where the file leaves that in doubt.
    """
    table = read_table(path)
    unsorted, clock, _ = choose_columns(table, target, columns, time, ids=None)
    values, notes = unsorted.values, list(unsorted.notes)
    if clock is not None:
        values, arranging = arrange(table, clock, values)
        notes += arranging
    values = trimmed(table, unsorted.target, values, notes)
    return replace(unsorted, values=values, notes=tuple(notes))


def choose_columns(
    table: Table, target: str, columns: Sequence[str] | None, time: str | None, *, ids: Sequence[str] | None
) -> tuple[Series, Clock | None, tuple[str, ...]]:
    """The columns to use, with the rows as the file has them; the rows' times; and the columns that name series.

    Those are `ids`, or are found if that is empty. If it is None, a table of several series is refused.
    """
    target = table.find(target)
    asked = [columns] if isinstance(columns, str) else columns or ()
    required = list(dict.fromkeys([target, *map(table.find, asked)]))
    given = tuple(dict.fromkeys(map(table.find, ids or ())))
    if both := [name for name in given if name in required]:
        raise ValueError(f"{table.path}: {both[0]!r} can't be both an id and an input: choose another column")
    numbers, skipped = _read_columns(table, required)

    others = {name: values for name, values in numbers.items() if name != target and name not in given}
    clock, found = find_clock(table, target, others, None if time is None else table.find(time), given)
    if found and ids is None:
        refuse_panel(table, found, clock)
    optional = {name: values for name, values in others.items() if name not in (*required, *found)}
    skipped |= {
        name: "part of the date"
        for name in (clock.columns if clock else ())
        if skipped.get(name) == _WHY_NOT["text"]
    }
    if columns is None:
        skipped |= _unhelpful(optional, clock)
    else:
        skipped |= dict.fromkeys(optional, "not among the columns asked for")
    used = required + [name for name in optional if name not in skipped]

    notes = list(table.notes)
    values = np.column_stack([_masked(table, name, numbers[name], notes) for name in used])
    notes += [
        note for name, column in zip(used, values.T, strict=True) for note in _stray(table, name, column)
    ]
    if clock is None:
        notes.append("No dates or times were found, so the rows are taken as evenly spaced, oldest first.")
    skipped = {name: skipped[name] for name in table.columns if name in skipped and name not in found}
    return Series(values, tuple(used), skipped, tuple(notes), clock.columns if clock else ()), clock, found


def _read_columns(table: Table, required: list[str]) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The columns of numbers, and what the others hold. A flaw in a required column is an error."""
    numbers = {name: table.numbers(name) for name in required}
    skipped = {}
    for name in table.columns:
        if name in numbers:
            continue
        if (kind := table.kind(name)) != "numbers":
            skipped[name] = _WHY_NOT[kind]
            continue
        try:
            numbers[name] = table.numbers(name)
        except ValueError as error:
            skipped[name] = str(error).removeprefix(f"{table.path}, ")
    return numbers, skipped


def _unhelpful(numbers: dict[str, np.ndarray], clock: Clock | None) -> dict[str, str]:
    parts = date_parts(numbers).values()
    skipped = {}
    room = MAX_DEFAULT_COLUMNS - 1
    for name, values in numbers.items():
        known = values[np.isfinite(values)]
        if not len(known):
            skipped[name] = _WHY_NOT["empty"]
        elif name in parts:
            skipped[name] = "part of the date"
        elif clock and name in clock.columns:
            skipped[name] = _WHY_NOT["dates"]
        elif known.min() == known.max():
            skipped[name] = "constant"
        elif is_counter(values) or (clock and is_counter(values[np.argsort(clock.times, kind="stable")])):
            skipped[name] = "a row counter"
        elif room == 0:
            skipped[name] = f"beyond the first {MAX_DEFAULT_COLUMNS} columns; list it in columns to use it"
        else:
            room -= 1
    return skipped


def _masked(table: Table, name: str, values: np.ndarray, notes: list[str]) -> np.ndarray:
    """Put NaN for infinities, and for a code such as -9999 that lies far outside the other values."""
    unreal = np.isinf(values)
    coded = np.isin(values, _MISSING_CODES)
    rest = values[np.isfinite(values) & ~coded]
    if coded.any() and len(rest):
        low, high = rest.min(), rest.max()
        far = (values < low - (high - low)) | (values > high + (high - low))
        unreal |= coded & (far | ((values < 0) & (low >= 0)))
    if not unreal.any():
        return values
    row = int(unreal.argmax())
    notes.append(
        f"Took {counted(int(unreal.sum()), 'value')} in {name!r} as missing, first "
        f"{table.quote(name, row)} at {table.place(row)}."
    )
    return np.where(unreal, np.nan, values)


def _stray(table: Table, name: str, values: np.ndarray) -> list[str]:
    """A note on a value far from all the others, which may be a code that we don't know."""
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) < 10:
        return []
    low, high = distinct[1], distinct[-2]
    far = np.abs(values - np.clip(values, low, high)) > _STRAY * (high - low)
    return [
        f"Kept {table.quote(name, row)} at {table.place(row)}, though it lies far from the other values of "
        f"{name!r}. Write NA there if it means that a value is missing."
        for row in np.flatnonzero(far)[:1]
    ]


def trimmed(table: Table, target: str, values: np.ndarray, notes: list[str]) -> np.ndarray:
    """The rows from the target's first value to its last."""
    known = np.flatnonzero(~np.isnan(values[:, 0]))
    if not len(known):
        raise ValueError(f"{table.path}: column {target!r} holds no values: choose another target")
    if outside := len(values) - (known[-1] + 1 - known[0]):
        notes.append(
            f"Left out {counted(outside, 'row')} before the first value of {target!r} or after its last."
        )
    return values[known[0] : known[-1] + 1]
