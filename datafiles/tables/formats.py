"""Choosing the reader for a file, and reading Excel workbooks: their saved results, never their formulas."""

import dataclasses
import datetime
import warnings
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from ...base.types import PathLike
from .arrays import read_npy, read_npz, read_parquet
from .delimited import read_delimited
from .layout import Grid, find_table
from .source import file_kind, reporting_damage
from .table import Table


def read_workbook(path: Path) -> Table:
    """Read the visible sheet with the most rows."""
    sheets = _visible_sheets(path)
    if not sheets:
        raise ValueError(f"{path} has no visible sheet: save it again with the data showing")
    title = max(sheets, key=lambda title: len(sheets[title].lines))
    table = find_table(sheets[title])
    if sum(len(grid.lines) > 0 for grid in sheets.values()) == 1:
        return table
    rivals = [other for other, grid in sheets.items() if 2 * len(grid.lines) > len(sheets[title].lines)]
    if len(rivals) > 1:
        raise ValueError(
            f"{path} has tables of like size on the sheets {', '.join(map(repr, rivals))}: hide the sheets "
            "that you don't mean, or save the one that you do as CSV"
        )
    return dataclasses.replace(table, notes=(f"Read the longest sheet, {title!r}.", *table.notes))


def _visible_sheets(path: Path) -> dict[str, Grid]:
    import openpyxl

    sheets = {}
    with path.open("rb") as file, reporting_damage(path, KeyError, ParseError), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles, which are not read.
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # Some programs record a wrong size.
                rows = ([_as_text(cell) for cell in row] for row in sheet.iter_rows(values_only=True))
                sheets[sheet.title] = Grid.from_records(path, enumerate(rows, 1), separator=None)
    return sheets


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A fourth decimal keeps 1.234 from being taken for a thousand.
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(cell, datetime.timedelta):
        return _as_text(cell.total_seconds())
    return "" if cell is None else str(cell)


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
