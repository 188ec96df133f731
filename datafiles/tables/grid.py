"""Rows of text cells, before it is known which of them are the table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, starmap
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .source import check_shape

Block = tuple[pa.Array, np.ndarray]

_ROWS = pa.large_list(pa.large_string())
_PADDING = " \t\0\u00a0\u3000\u200b\ufeff"


@dataclass(frozen=True, eq=False)
class Grid:
    """The rows that are not blank, with their line numbers. `separator` is None for a spreadsheet."""

    path: Path
    rows: pa.LargeListArray
    lines: np.ndarray
    separator: str | None

    @classmethod
    def from_blocks(cls, path: Path, blocks: Iterable[Block], *, separator: str | None) -> Grid:
        """Join blocks of rows, each with its line numbers. Working by blocks keeps the copies small."""
        trimmed = [(pa.array([], _ROWS), np.zeros(0, dtype=int)), *starmap(_trimmed, blocks)]
        rows, lines = zip(*trimmed, strict=True)
        check_shape(path, sum(map(len, lines)), 0)
        return cls(path, pa.concat_arrays(rows), np.concatenate(lines), separator)

    @classmethod
    def from_records(
        cls, path: Path, records: Iterator[tuple[int, list[str]]], *, separator: str | None
    ) -> Grid:
        """From pairs of a line number and its cells."""
        chunks = iter(lambda: list(islice(records, 1000)), [])
        blocks = ((pa.array([row for _, row in c], _ROWS), np.array([line for line, _ in c])) for c in chunks)
        return cls.from_blocks(path, blocks, separator=separator)

    @property
    def unit(self) -> str:
        return "row" if self.separator is None else "line"

    @cached_property
    def widths(self) -> np.ndarray:
        return np.diff(self.rows.offsets.to_numpy())

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def row(self, index: int) -> list[str]:
        return self.rows[int(index)].as_py()

    def column(self, index: int, rows: np.ndarray) -> pa.Array:
        """The cells at `index` in these rows, with null where a row is too short."""
        places = self.rows.offsets.to_numpy()[rows] + index
        return self.rows.values.take(pa.array(places, mask=self.widths[rows] <= index))


def _trimmed(rows: pa.Array, lines: np.ndarray) -> Block:
    """Trim each cell, and drop the rows where nothing is left."""
    offsets = rows.offsets.to_numpy().astype(np.int64)
    cells = pc.utf8_trim(rows.values, _PADDING)
    filled = np.concatenate([[0], np.cumsum(pc.not_equal(cells, "").to_numpy(zero_copy_only=False))])
    keep = np.diff(filled[offsets]) > 0
    return pa.LargeListArray.from_arrays(offsets, cells).filter(keep), lines[keep]
