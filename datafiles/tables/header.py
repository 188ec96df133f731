"""Telling the column names from the titles above them and the units below them."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np

from .cells import is_missing, is_text, is_value

Row = list[str]

_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[°%/²³].*|[$€£]|units?|yyyy.*|dd.mm.*|hh:mm.*|deg ?[cfk]?|ppm|ppb|usd|eur|pcs"
    r"|[kmgµ]?(?:wh?|hz|pa|bar)|hpa|[kmc]m|[km]g|ms|sec",
    re.IGNORECASE,
)
_QUALIFIED_NUMBER = re.compile(r"(?:[^\W\d]+\.? |[<>~≈] ?)[+-]?[\d.,]+|[+-]?\d[\d.,]* ?\D{1,8}")
_LONGEST_PREAMBLE_TABLE = 20


@dataclass(frozen=True)
class Header:
    """What the first rows say about a table.

    Attributes
    ----------
    names : list of str
        Empty strings where a column has no name.
    row : int or None
        The index of the row of names.
    start : int
        The index of the first row of data.
    valued : tuple of int
        The columns that hold numbers or dates.
    """

    names: Row
    row: int | None
    start: int
    valued: tuple[int, ...]


def find_header(rows: list[Row], lines: list[int]) -> Header:
    value = cache(is_value)
    data = [row for row in rows if any(map(value, row[:100])) and not is_comment(row)]
    if not data:
        return Header(rows[0], 0, 1, ())
    later = data[len(data) // 2 :][:40]
    width = Counter(map(len, later)).most_common(1)[0][0]
    valued = tuple(i for i in range(width) if _mostly_values([row[i] for row in later if i < len(row)]))

    def is_label(row: Row) -> bool:
        cells = [row[index] for index in valued if index < len(row)]
        return is_comment(row) or not any(map(value, cells))

    def is_clean(row: Row) -> bool:
        fits = 2 * len(row) > width and not any(is_text(row[index]) for index in valued if index < len(row))
        return fits and not is_label(row)

    top = _after_details(rows, lines, [is_label(row) for row in rows[: _LONGEST_PREAMBLE_TABLE + 1]], width)
    first = next((index for index in range(top, len(rows)) if is_clean(rows[index])), top + 1)
    labels = [
        index for index in range(top, first) if is_label(rows[index]) and any(map(is_text, rows[index]))
    ]
    labels = [index for index in labels if not is_comment(rows[index]) or len(_names(rows[index])) == width]

    def rank(index: int) -> tuple[int, ...]:
        # Of adjacent rows that are otherwise alike, the upper one holds the names and the lower the units.
        # But in a narrow table, the upper one is more often a title or an export detail.
        block, position = lines[index] - index, -index if width > 2 else index
        return *_merit(_names(rows[index])[:width]), not is_comment(rows[index]), block, position

    best = max(labels, key=rank, default=None)
    if best is None or (width > 1 and _is_title(rows, lines, best)):
        return _without_labels(rows, first, width, valued)
    start = best + 1
    while start < first and is_label(rows[start]) and _is_subheading(rows[start], valued):
        start += 1
    return Header(_names(rows[best]), best, start, valued)


def is_comment(row: Row) -> bool:
    return row[0].startswith("#") and not is_missing(row[0])


def _names(row: Row) -> Row:
    """The row without the sign that `numpy.savetxt` puts before a header."""
    if row[0].startswith("# "):
        return [row[0][1:].strip(), *row[1:]]
    return row


def _mostly_values(cells: Row) -> bool:
    values = sum(map(is_value, cells))
    return values > 0 and values >= sum(map(is_text, cells))


def _after_details(rows: list[Row], lines: list[int], labels: list[bool], width: int) -> int:
    """Skip export details that look like data, when a blank line and a full row of names follow them."""
    for index in range(min(len(labels), len(rows) // 2) - 1, 0, -1):
        is_full = labels[index] and sum(map(is_text, rows[index])) >= max(width, 2)
        if is_full and lines[index] > lines[index - 1] + 1 and rows[index] not in rows[:index]:
            return index
    return 0


def _merit(names: Row) -> tuple[int, bool, bool]:
    """Rank a candidate header: by its distinct names, then by looking like neither units nor data."""
    filled = [name for name in names if name]
    units = sum(_UNIT.fullmatch(name) is not None for name in filled)
    return len(set(filled)), 2 * units < len(filled), not any(map(_QUALIFIED_NUMBER.fullmatch, filled))


def _is_title(rows: list[Row], lines: list[int], index: int) -> bool:
    """A lone cell on the left names the whole table, if it has no neighbours or a blank line follows."""
    row = rows[index]
    is_apart = index + 1 < len(rows) and lines[index + 1] > lines[index] + 1
    return not any(row[1:]) and (is_apart or len(row) == 1)


def _is_subheading(row: Row, valued: tuple[int, ...]) -> bool:
    cells = [row[index] for index in valued if index < len(row)]
    # A dash under a name means that the column has no unit.
    has_words = is_comment(row) or any(map(is_text, cells)) or "-" in cells
    return has_words and not any(map(_QUALIFIED_NUMBER.fullmatch, cells))


def _without_labels(rows: list[Row], first: int, width: int, valued: tuple[int, ...]) -> Header:
    """A table with no header, or with numbers for names: sensors, years, or pandas' ``,0,1``."""
    above = rows[first - 1] if first else []
    if len(above) == width > 1 and not is_comment(above) and all(name.isdigit() for name in above[1:]):
        return Header(above, first - 1, first, valued)
    row = rows[min(first, len(rows) - 1)]
    numbers = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 10]
    counts_up = len(numbers) == sum(map(is_value, row)) > 0 and set(np.diff(numbers)) <= {1}
    has_decimals = any("." in cell for later in rows[first + 1 : first + 4] for cell in later)
    is_pandas = numbers[:1] == [0] and not any(map(is_text, row))
    if width > 1 and has_decimals and counts_up and (is_pandas or len(numbers) > 2):
        return Header(row, first, first + 1, valued)
    if row == ["0"] and has_decimals and not any(later[0].isdigit() for later in rows[first + 1 :]):
        return Header([""], None, first + 1, valued)  # pandas writes a zero among floats as 0.0.
    while first and len(rows[first - 1]) == width and not is_comment(rows[first - 1]):
        if all(is_text(cell) or not cell for cell in rows[first - 1]):
            break
        first -= 1  # A row of data with a hole or a flaw.
    return Header([""] * width, None, first, valued)
