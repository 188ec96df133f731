"""From a path to text: the kind of file, its size, its compression and its encoding."""

import bz2
import codecs
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...base.types import PathLike

MAX_TEXT_BYTES = 10**9
MAX_ARRAY_BYTES = 4 * 10**9
MAX_ROWS = 50_000_000
MAX_COLUMNS = 10_000

_SIGNATURES = {
    b"\x93NUMPY": "npy",
    b"PAR1": "parquet",
    b"PK\x03\x04": "zip",
    b"PK\x05\x06": "zip",
    b"\x1f\x8b": "gzip",
    **{b"BZh%d" % level: "bzip2" for level in range(1, 10)},
    b"\xfd7zXZ": "xz",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    b"\x89HDF": "an HDF5 file",
    b"%PDF": "a PDF file",
    b"MATLAB ": "a MATLAB file",
    **{bytes([0x80, protocol]): "a pickle, which could run code" for protocol in range(2, 6)},
}
_OPENERS = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_READABLE = {"npy", "npz", "parquet", "xlsx", "zip", "text", *_OPENERS}
_RESAVE = "save the table as CSV, .xlsx, Parquet, .npy or .npz"
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_DAMAGE: tuple[type[Exception], ...] = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)
_LEGACY_ENCODINGS = ["cp1251", "cp1253", "cp932", "gb18030", "cp949", "big5"]


def read_text(path: PathLike) -> str:
    """Read typed text, such as a config, in any usual encoding and with any line end.

    Outside quotation marks, the no-break spaces that come with text pasted from a web page become spaces.
    """
    text = decoded_text(Path(path))
    return re.sub(r"""("(?:[^"\\\n]|\\.)*"|'[^'\n]*')|[\u00a0\u202f\u3000]""", lambda m: m[1] or " ", text)


def decoded_text(path: Path) -> str:
    """A file's text, without a byte-order mark, and with each line ended by a line feed."""
    text = _decode(path, _content(path, file_kind(path))).lstrip("\ufeff").removesuffix("\x1a")
    if "\r" in text:
        # Python's csv module writes the first of these on Windows, unless told otherwise.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return _without_fence(text)


def file_kind(path: Path) -> str:
    """Tell the format from the first bytes, since a file's ending is often wrong."""
    if not path.is_file():
        if path.exists():
            raise ValueError(f"{path} is not a file but a folder or a stream: give the path of a saved file")
        raise FileNotFoundError(f"{path} does not exist: check the name, and the folder that you are in")
    with path.open("rb") as file:
        start = file.read(8)
    kind = next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), "text")
    if kind == "zip":
        kind = _archive_kind(path)
    if kind not in _READABLE:
        raise ValueError(f"{path} is {kind}, and is not read: {_RESAVE}")
    return kind


def check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(
            f"{path} holds more than {limit / 1e9:g} GB, the limit for its format: keep only the rows and "
            "columns that you need"
        )


def check_shape(path: Path, rows: int, columns: int) -> None:
    for count, limit, what in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise ValueError(f"{path} has {count:,} {what}, and the limit is {limit:,}: keep fewer {what}")


@contextmanager
def reporting_damage(path: Path, *others: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about a broken file into a message that names the file."""
    complaints = _DAMAGE + others
    try:
        yield
    except complaints as error:
        raise ValueError(f"{path} is damaged or incomplete ({error}): save or download it again") from error


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [item for item in archive.infolist() if not item.is_dir() and "__MACOSX" not in item.filename]


def _archive_kind(path: Path) -> str:
    with reporting_damage(path), zipfile.ZipFile(path) as archive:
        members = _members(archive)
    names = [member.filename for member in members]
    if any(member.flag_bits & 1 for member in members):
        return "a password-protected archive"
    if "xl/workbook.xml" in names:
        check_size(path, sum(member.file_size for member in members), MAX_TEXT_BYTES)
        return "xlsx"
    if all(name.endswith(".npy") for name in names):
        return "npz"
    return "zip" if len(names) == 1 else f"an archive of {len(names)} files"


def _content(path: Path, kind: str) -> bytes:
    if kind == "text":
        check_size(path, path.stat().st_size, MAX_TEXT_BYTES)
        return path.read_bytes()
    if kind == "zip":
        with reporting_damage(path, NotImplementedError), zipfile.ZipFile(path) as archive:
            (member,) = _members(archive)
            check_size(path, member.file_size, MAX_TEXT_BYTES)
            return archive.read(member)
    if kind not in _OPENERS:
        raise ValueError(f"{path} must be a text file, but its format is {kind}")
    with reporting_damage(path), _OPENERS[kind](path) as file:  # type: ignore[operator]
        content = file.read(MAX_TEXT_BYTES + 1)
    check_size(path, len(content), MAX_TEXT_BYTES)
    return content


def _decode(path: Path, content: bytes) -> str:
    encoding = _wide_encoding(content)
    if encoding is None and len(re.findall(rb"[\x01-\x08\x0e-\x19]", content[:4096])) > 8:
        raise ValueError(f"{path} is not text, nor in a format that is known: {_RESAVE}")
    try:
        return content.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding is not None:
            raise ValueError(f"{path} is damaged or incomplete ({error}): save it again as UTF-8") from error
    content = content.removeprefix(codecs.BOM_UTF8)
    return content.decode(_legacy_encoding(content), errors="replace")


def _wide_encoding(content: bytes) -> str | None:
    """UTF-16 or UTF-32, known by its mark or by the zero that accompanies each digit."""
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    even, odd = content[0:4096:2].count(0), content[1:4096:2].count(0)
    if max(even, odd) > min(len(content), 4096) / 4 and min(even, odd) < max(even, odd) / 10:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _legacy_encoding(content: bytes) -> str:
    """Windows-1252, unless whole words lie outside ASCII, as in Cyrillic, Greek or East Asian text."""
    start = content[:200_000].rpartition(b"\n")[0] or content
    if not re.search(rb"[\x80-\xff]{4}|(?:[\x80-\xff][\x40-\xff]){3}[\x80-\xff]", start):
        return "cp1252"
    from charset_normalizer import from_bytes

    words = b" ".join(dict.fromkeys(re.findall(rb"[\x80-\xff][\x40-\xff]*", start)))
    guess = from_bytes(words, cp_isolation=_LEGACY_ENCODINGS, threshold=0.5).best()
    return guess.encoding if guess else "cp1252"


def _without_fence(text: str) -> str:
    """Blank the lines of a Markdown code fence around the whole text. Line numbers stay."""
    opening = re.match(r"(\s*)```[\w-]*[ \t]*(?=\n)", text)
    if opening and text.rstrip().endswith("\n```"):
        return opening[1] + text[opening.end() :].rstrip().removesuffix("```")
    return text
