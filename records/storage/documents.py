"""Typed results as JSON documents."""

from functools import cache
from typing import Any, TypeVar, cast

import pydantic

from ...base.types import PathLike
from .summary import FORMAT, damaged, read_document
from .writing import plain, write_json

Result = TypeVar("Result")


def parse(content: Any, kind: type[Result]) -> Result:
    """Rebuild a dataclass from what `plain` made of it. Other keys are ignored."""
    try:
        return _adapter(cast(type, kind)).validate_python(content)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise ValueError(
            f"not a valid {kind.__name__}: {'.'.join(map(str, first['loc']))}: {first['msg']}"
        ) from None


def save(path: PathLike, name: str, result: Any) -> None:
    write_json(path, {"format": FORMAT, "kind": name, **plain(result)})


def load(path: PathLike, name: str, kind: type[Result]) -> Result:
    document = read_document(path)
    if document.get("kind") != name:
        raise ValueError(
            f"{path} holds a {document.get('kind')}, not a {name}: name a file that {kind.__name__}.save wrote"
        )
    try:
        return parse(document, kind)
    except ValueError as error:
        raise damaged(path, str(error)) from None


@cache
def _adapter(kind: type) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind)
