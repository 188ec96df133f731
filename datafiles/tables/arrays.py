"""Files whose columns have types: .npy, .npz and Parquet. Nothing is unpickled."""

import math
import zipfile
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib import format as npy

from ...base.machine import check_fits
from .source import MAX_ARRAY_BYTES, check_shape, check_size, reporting_damage
from .table import Table, distinct_names

Columns = Sequence[tuple[str, pa.Array]]

_KEEP_LESS = "keep only the rows and columns that you need"


def load_npz(path: Path, *, as_table: bool = False) -> dict[str, np.ndarray]:
    arrays = {}
    with reporting_damage(path), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        size = sum(member.file_size for member in members)
        _check_room(path, size, size * as_table)
        for member in members:
            with archive.open(member) as file:
                arrays[member.filename.removesuffix(".npy")] = _load_array(path, file, as_table=as_table)
    return arrays


def read_npy(path: Path) -> Table:
    with path.open("rb") as file:
        return _table(path, _array_columns(path, "", _load_array(path, file, as_table=True)))


def read_npz(path: Path) -> Table:
    """Each array is a column, or several. Single values, and arrays of other lengths, are left out."""
    arrays = {name: array for name, array in load_npz(path, as_table=True).items() if array.size > 1}
    return _table(path, [pair for name in arrays for pair in _array_columns(path, name, arrays[name])])


def read_parquet(path: Path) -> Table:
    from pyarrow import parquet

    with reporting_damage(path, pa.ArrowException), parquet.ParquetFile(path) as file:
        rows, columns = file.metadata.num_rows, file.metadata.num_columns
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        check_shape(path, rows, columns)
        size = max(8 * rows * columns, sum(group.total_byte_size for group in groups))
        _check_room(path, size, 0)
        table = file.read()
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return _table(path, [(name, cells.combine_chunks()) for name, cells in zip(names, table, strict=True)])


def _check_room(path: Path, size: int, copied: int) -> None:
    """Refuse, before it is read, a file of `size` bytes whose columns take `copied` bytes more."""
    check_size(path, size, MAX_ARRAY_BYTES)
    check_fits(f"reading {path}", size + copied, _KEEP_LESS)


def _load_array(path: Path, file: IO[bytes], *, as_table: bool) -> np.ndarray:
    with reporting_damage(path, ValueError, TokenError):
        old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = npy.read_array_header_1_0(file) if old else npy.read_array_header_2_0(file)
    if dtype.hasobject:
        raise ValueError(
            f"{path} holds pickled Python objects, which could run code and are not read: save arrays of "
            "numbers, with sequences padded to one length"
        )
    count = math.prod(shape)
    _check_room(path, count * dtype.itemsize, count * (8 if dtype.kind == "f" else dtype.itemsize) * as_table)
    if as_table and 0 < len(axes := [size for size in shape if size != 1]) <= 2:
        check_shape(path, axes[0], math.prod(axes[1:]))
    file.seek(0)
    with reporting_damage(path, ValueError):
        array = npy.read_array(file, allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _array_columns(path: Path, name: str, array: np.ndarray) -> Columns:
    if array.dtype.names:
        return [pair for field in array.dtype.names for pair in _array_columns(path, field, array[field])]
    shape, array = array.shape, np.atleast_1d(array.squeeze())
    if array.ndim > 2 or array.dtype.kind not in "biufMUS":
        raise ValueError(
            f"{path} holds an array of shape {shape} and type {array.dtype}, which is not a table: save real "
            "numbers, with shape (rows,) or (rows, columns)"
        )
    check_shape(path, len(array), math.prod(array.shape[1:]))
    if array.dtype.kind in "fM":
        array = array.astype(np.float64 if array.dtype.kind == "f" else "datetime64[us]", copy=False)
    if array.ndim == 1:
        return [(name, pa.array(array))]
    return [(name and f"{name} {index}", pa.array(cells)) for index, cells in enumerate(array.T, 1)]


def _table(path: Path, columns: Columns) -> Table:
    rows = max((len(cells) for _, cells in columns), default=0)
    names = distinct_names([name for name, _ in columns])
    cells = {name: _simplified(column) for name, (_, column) in zip(names, columns, strict=True)}
    shorter = [name for name in names if len(cells[name]) < rows]
    notes = tuple(f"Left out {name!r}, which has fewer than {rows:,} rows." for name in shorter)
    kept = {name: column for name, column in cells.items() if name not in shorter}
    return Table(path, kept, np.arange(1, rows + 1), notes=notes)


def _simplified(cells: pa.Array) -> pa.Array:
    """Numbers, timestamps or text."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return cells.cast(pa.timestamp("us", getattr(cells.type, "tz", None)), safe=False)
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    if any(test(cells.type) for test in numeric):
        return cells
    if pa.types.is_duration(cells.type):
        return cells.cast(pa.int64())
    try:
        return pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
    except pa.ArrowException:
        return pa.repeat(pa.scalar(f"<{cells.type}>", pa.large_string()), len(cells))
