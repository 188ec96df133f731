"""`summary.json`: the one document in every output folder, from which its report is drawn."""

import json
import platform
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from ...base.types import PathLike
from .writing import plain, write_json

FORMAT = 1
SUMMARY = "summary.json"

_LIBRARIES = ("learnwindow", "numpy", "scipy", "torch", "numba", "sympy", "statsmodels", "matplotlib")


class Damaged(ValueError):
    """A file can't be parsed as what it should hold."""


def versions() -> dict[str, str]:
    """The versions of Python and of the libraries that results depend on."""
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in _LIBRARIES}


def write_summary(folder: PathLike, kind: str, content: Mapping[str, Any]) -> dict[str, Any]:
    """Write the summary of a folder of this `kind`, and return it as it will be read."""
    summary = plain({"format": FORMAT, "kind": kind, **content})
    write_json(Path(folder) / SUMMARY, summary)
    return summary


def read_summary(folder: PathLike) -> dict[str, Any]:
    """Read the summary of a folder that any `learnwindow` command wrote."""
    path = Path(folder) / SUMMARY
    if not path.is_file():
        raise ValueError(
            f"{folder} has no {SUMMARY}: name a folder that learnwindow wrote, "
            "or repeat its command if that was interrupted"
        )
    return read_document(path)


def read_document(path: PathLike) -> dict[str, Any]:
    """Read a JSON document that states its format, refusing a damaged or newer one."""
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise damaged(path, f"it is not JSON: {error}") from None
    version = document.get("format") if isinstance(document, dict) else None
    if not isinstance(version, int) or version < 1:
        raise damaged(path, "it states no format")
    if version > FORMAT:
        raise ValueError(f"{path} has format {version}, and this version reads {FORMAT}: upgrade learnwindow")
    return document


def damaged(path: PathLike, cause: str) -> Damaged:
    return Damaged(f"{path} is damaged ({cause}): restore it, or repeat the command that wrote it")
