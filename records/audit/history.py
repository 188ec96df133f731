"""The audits of one model over its training."""

from dataclasses import dataclass

from ...base.documents import Storable
from .result import AuditResult


@dataclass(frozen=True)
class History(Storable):
    """The `results` of the audits after so many training `steps`, all at the same sample sizes."""

    steps: tuple[int, ...]
    results: tuple[AuditResult, ...]

    _kind = "history"
