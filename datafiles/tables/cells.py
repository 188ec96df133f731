"""What a single cell looks like: missing, a number, a date or text."""

import re

MISSING = frozenset(
    {"", "-", "--", "---", "–", "—", "?", ".", "..", "...", "…", "\\n", "<na>", "(null)", "(blank)"}
    | {"na", "n/a", "n.a.", "n.a", "n/d", "n.d.", "nd", "k.a.", "nan", "-nan", "nat", "null", "none", "nil"}
    | {"missing", "unknown", "no data", "undefined", "not available"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
    | {"#nv", "#wert!", "#zahl!", "#bezug!", "#n/d", "#valeur!", "#¡div/0!", "#н/д"}
)

# These patterns serve both Python's re and Arrow's RE2.
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_INDIAN_GROUPS = r"[1-9]\d?(?:,\d\d)+,\d{3}"


def _whole_number(separators: str) -> str:
    return "|".join([r"\d+", *(rf"[1-9]\d{{0,2}}(?:[{separator}]\d{{3}})+" for separator in separators)])


_BEFORE_POINT, _BEFORE_COMMA = _whole_number(", '"), _whole_number(". '")
WITH_POINT = rf"[+-]?(?:(?:{_BEFORE_POINT}|{_INDIAN_GROUPS})(?:\.\d*)?|\.\d+){_EXPONENT}"
WITH_COMMA = rf"[+-]?(?:(?:{_BEFORE_COMMA})(?:,\d+)?|,\d+){_EXPONENT}"
INFINITE = r"[+-]?(?i:inf|infinity)"

_PLAIN_CHARACTERS = str.maketrans(
    {"−": "-", "–": "-", "’": "'", "∞": "inf"}
    | dict.fromkeys("\u00a0\u202f\u2009", " ")
    | dict(zip("０１２３４５６７８９．，＋－", "0123456789.,+-", strict=True))
    | dict.fromkeys("€£¥₹₽₩", "$")
    | dict.fromkeys("\u200b\u200e\u200f\ufeff", "")
)
# In order: Excel's guards for text, currency, accountants' negatives, a trailing minus, Fortran's exponent.
REWRITES = (
    (r"^'|^=\"|\"$", ""),
    (r" *\$ *", ""),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d)-$", r"-\1"),
    (r"(\d)[dD]([+-]\d)", r"\1e\2"),
)
PERCENT = r" *%$"

_NUMBER = re.compile(f"{WITH_POINT}|{WITH_COMMA}|{INFINITE}", re.ASCII)
# The one grammar of dates, in lower case. It tells them from other cells, and cuts them up for reading.
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = rf"(?:{MONTHS})[a-z]*\.?"
CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|[a-z]{2,3}t)? ?(?:(?P<zone_sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
)
_DAY = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d{4}[-/]\d\d?|\d\d?/\d{4}|\d{4}[- ]?q[1-4]|q[1-4][- ]\d{4}"
    rf"|(?:\d{{1,4}}[-/. ]+)?{_MONTH}[-/ ]\d{{1,4}}(?:(?:,? |[-/])(?:\d{{4}}|\d\d))?"
    rf"|\d{{4}}[-/ ]{_MONTH}"
)
DATE = rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<day>{_DAY})(?:[ t,]+{CLOCK})?"
_DATE, _CLOCK = re.compile(DATE, re.IGNORECASE), re.compile(CLOCK, re.IGNORECASE)


def plain_characters(cell: str) -> str:
    return cell.translate(_PLAIN_CHARACTERS).strip()


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    if _NUMBER.fullmatch(cell):
        return True
    if len(cell) > 40:
        return False
    cell = plain_characters(cell)
    for pattern, replacement in (*REWRITES, (PERCENT, "")):
        cell = re.sub(pattern, replacement, cell)
    return _NUMBER.fullmatch(cell) is not None


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell) or _CLOCK.fullmatch(cell))


def is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def is_text(cell: str) -> bool:
    return not (is_missing(cell) or is_value(cell))
