"""One column of numbers, as a sample."""

from __future__ import annotations

import re

import numpy as np

from ...base.types import PathLike
from .formats import read_table
from .table import Table, fold, is_counter, listing

_COUNT = re.compile(r"(?:.* )?(?:step|epoch|iter|iteration|index)")


def read_column(path: PathLike, *, column: str | None = None) -> tuple[str, np.ndarray]:
    """Read one column: its name, and its values as float64, with NaN where one is missing.

    `column` may be left out where the file has one column of numbers, apart from row numbers. Columns are
    never pooled: Gaussian columns of different scales would look heavy-tailed.
    """
    table = read_table(path)
    name = _only_column(table) if column is None else table.find(column)
    values = table.numbers(name)
    if np.isinf(values).any():
        raise table.error(name, int(np.isinf(values).argmax()), "is infinite: correct it, or remove the row")
    if np.isnan(values).all():
        raise ValueError(f"{table.path}: column {name!r} holds no values: choose another column")
    return name, values


def numeric_columns(table: Table) -> list[str]:
    names = [name for name in table.columns if table.kind(name) == "numbers"]
    if not names and len(table.columns) > 1:
        raise ValueError(f"{table.path} has no column of numbers, only {listing(table.columns)}")
    return names or list(table.columns)


def _counts_rows(table: Table, name: str) -> bool:
    """Whether a column numbers the rows, as a log's steps do, one by one or in strides."""
    try:
        values = table.numbers(name)
    except ValueError:
        return False
    steps = np.diff(values)
    is_named = _COUNT.fullmatch(fold(name)) and np.mean(steps >= 0) >= 0.9 if len(steps) else False
    return bool(is_named or is_counter(values) or (len(steps) > 2 and (steps == steps[0]).all() and steps[0]))


def _only_column(table: Table) -> str:
    numeric = numeric_columns(table)
    if len(table.columns) == 1:
        return numeric[0]
    names = [name for name in numeric if len(numeric) > 100 or not _counts_rows(table, name)]
    if not names and (others := [name for name in table.columns if name not in numeric]):
        raise ValueError(
            f"{table.path}: {listing(numeric)} only counts the rows, and there are no numbers in "
            f"{listing(others)}, which starts with {table.quote(others[0], 0)}: save plain numbers there, "
            "or pick a column with --column"
        )
    if len(names) != 1:
        raise ValueError(
            f"{table.path} has {len(numeric):,} columns of numbers: pick from {listing(numeric)} with --column"
        )
    return names[0]
