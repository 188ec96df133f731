"""Choosing the reader for a file."""

from __future__ import annotations

from pathlib import Path

from ...base.types import PathLike
from .arrays import read_npy, read_npz, read_parquet
from .delimited import read_delimited
from .source import file_kind
from .table import Table
from .workbook import read_workbook

_READERS = {"npy": read_npy, "npz": read_npz, "parquet": read_parquet, "xlsx": read_workbook}


def read_table(path: PathLike) -> Table:
    """Read CSV or other separated text (also compressed), .xlsx, Parquet, .npy or .npz.

    The format is told from the content. Title rows, units, blank rows and footers are left out, and named
    in the table's notes.
    """
    path = Path(path)
    table = _READERS.get(file_kind(path), read_delimited)(path)
    if not len(table) or not table.columns:
        raise ValueError(f"{path} holds no rows of data: save it again with its rows")
    return table
