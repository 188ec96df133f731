"""What the summaries of all named studies share."""

from collections.abc import Mapping
from typing import Any, TypeVar

from ...records.claims import Claim
from ...records.storage.documents import parse

Results = TypeVar("Results")


def read_study(summary: Mapping[str, Any], kind: type[Results]) -> tuple[Results, list[Claim], list[str]]:
    """A study's results, its claims and its notes."""
    return (
        parse(summary["results"], kind),
        parse(summary["claims"], list[Claim]),
        parse(summary["notes"], list[str]),
    )
