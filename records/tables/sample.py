"""One column of numbers, as a sample."""

from __future__ import annotations

import numpy as np

from ..writing import PathLike
from .formats import read_table
from .table import Table, is_counter, listing


def read_numbers(path: PathLike, *, column: str | None = None) -> np.ndarray:
    """The values that `read_column` reads."""
    return read_column(path, column=column)[1]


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


def counts_rows(table: Table, name: str) -> bool:
    try:
        return is_counter(table.numbers(name))
    except ValueError:
        return False


def _only_column(table: Table) -> str:
    names = numeric_columns(table)
    if 1 < len(names) <= 3:
        names = [name for name in names if not counts_rows(table, name)] or names
    if len(names) > 1:
        raise ValueError(
            f"{table.path} has {len(names):,} columns of numbers: pick from {listing(names)} with --column"
        )
    return names[0]
