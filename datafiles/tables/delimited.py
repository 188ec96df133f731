"""Separated text: finding the separator, and splitting the lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import is_number, is_value
from .layout import Block, Grid, find_table
from .source import check_shape, decoded_text
from .table import Table, shorten

_SEPARATORS = ("\t", ";", "|", ",", " ")
# One column is split at a character that no table uses.
_NO_SEPARATOR = "\x1f"
_BLOCK_CHARACTERS = 1 << 20
_END = "\x04"


def read_delimited(path: Path) -> Table:
    text = decoded_text(path)
    if re.match(
        r"\s*(\{\s*\"|\[\s*[{\[]|\[\s*-?[\d.][\d.eE+-]*\s*,|<\?xml|<!doctype|<html)", text, re.IGNORECASE
    ):
        raise ValueError(f"{path} holds JSON, XML or a web page, not a table: save the table as CSV")
    if declared := re.match(r'"?sep=([^\n])"?[,;\t]*(?=\n)', text, re.IGNORECASE):
        text, separator = text[declared.end() :], declared[1]
    else:
        separator = _find_separator(path, text)
    grid = _split(path, text, separator)
    del text
    return find_table(grid)


def _find_separator(path: Path, text: str) -> str:
    """The separator that turns the most text into numbers and dates, in rows of one width."""
    lines = [line[:2000] for line in text[:500_000].split("\n", 300)[:300] if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    valued = cache(is_value)

    def score(separator: str) -> tuple[int, bool]:
        """The characters in values, and whether a row of names has as many cells as their rows."""
        by_width: Counter[int] = Counter()
        named = set()
        for row in (_cells(line, separator) for line in lines):
            if len(row) > 1 or separator == _NO_SEPARATOR:
                characters = sum(len(cell) + 1 for cell in row if valued(cell))
                by_width[len(row)] += characters
                named |= set() if characters else {len(row)}
        width, characters = by_width.most_common(1)[0] if by_width else (0, 0)
        return characters, characters > 0 and width in named

    scores, named = {}, False
    for separator in _SEPARATORS:
        # Spaces also occur within dates and text, so they count only if nothing else explains a header.
        if separator != " " or not named:
            scores[separator], has_names = score(separator)
            named |= has_names
    best, (whole, _) = max(scores, key=lambda separator: scores[separator]), score(_NO_SEPARATOR)
    if not whole and not scores[best]:
        return max((_NO_SEPARATOR, *_SEPARATORS[:-1]), key=lambda s: sum(s in line for line in lines))
    if whole != scores[best]:
        return best if scores[best] > whole else _NO_SEPARATOR
    return _break_tie(path, lines, best)


def _break_tie(path: Path, lines: list[str], separator: str) -> str:
    """Decide for lines such as 12,5, which are one number or two."""
    first = next((index for index, line in enumerate(lines) if is_value(line.strip())), 0)
    if first:
        return separator if len(_cells(lines[first - 1], separator)) > 1 else _NO_SEPARATOR
    if separator != "," or not is_number(lines[0].strip()):
        return separator
    if any(re.search(r",0\d|^-0,", line) for line in lines):
        return _NO_SEPARATOR
    raise ValueError(
        f"{path}: its first row, {shorten(lines[0])}, could be one number or two: add a line of column "
        "names above it"
    )


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _split(path: Path, text: str, separator: str) -> Grid:
    check_shape(path, text.count("\n"), 0)
    if '"' in text:
        return Grid.from_records(path, _quoted_records(path, text, separator), separator=separator)
    return Grid.from_blocks(path, _unquoted_blocks(text, separator), separator=separator)


def _unquoted_blocks(text: str, separator: str) -> Iterator[Block]:
    start, line = 0, 1
    while start < len(text):
        stop = text.find("\n", start + _BLOCK_CHARACTERS)
        stop = len(text) if stop < 0 else stop
        lines = pc.split_pattern(pa.array([text[start:stop]], pa.large_string()), "\n").values
        if separator == " ":
            rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
        else:
            rows = pc.split_pattern(lines, separator)
        yield rows, np.arange(line, line + len(lines))
        start, line = stop + 1, line + len(lines)


def _quoted_records(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line that it starts on. A last record of our own shows that all quotes closed."""
    lines: Iterable[str] = io.TextIOWrapper(io.BytesIO(f"{text}\n{_END}".encode()), "utf-8", newline="\n")
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    elif separator == _NO_SEPARATOR:
        lines = (line.strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start, last_start = 1, 1
    try:
        for row in reader:
            if row == [_END]:
                return
            # In a single column, a line of two quotation marks is how a missing value is written.
            is_hole = row == [""] and separator == _NO_SEPARATOR
            yield start, ["NA"] if is_hole else row
            start, last_start = reader.line_num + 1, start
    except csv.Error:
        last_start = start
    raise ValueError(f"{path}, line {last_start}: a quotation mark is never closed: close it or remove it")
