"""A file of samples of a user's own noise."""

import numpy as np

from ..base.types import PathLike
from .tables import read_column
from .tables.table import is_counter


def read_noise(path: PathLike, *, column: str | None = None) -> tuple[str, np.ndarray]:
    """Read the name and values of one column. A missing value is refused, since it may have been the largest."""
    name, values = read_column(path, column=column)
    if (missing := np.isnan(values)).any():
        raise ValueError(
            f"{path}: {missing.sum():,} of the {values.size:,} values in {name!r} are missing or NaN, the first "
            f"being number {missing.argmax() + 1:,}: remove those rows, unless they stand for values that overflowed"
        )
    if is_counter(values):
        raise ValueError(
            f"{path}: column {name!r} only counts the rows: give a column of samples of the noise"
        )
    return name, values
