"""The audits of one model over its training."""

from dataclasses import dataclass

from ...base.types import PathLike
from ..storage.documents import load, save
from .result import AuditResult


@dataclass(frozen=True)
class History:
    """The `results` of the audits after so many training `steps`, all at the same sample sizes."""

    steps: tuple[int, ...]
    results: tuple[AuditResult, ...]

    def save(self, path: PathLike) -> None:
        """Write the history as JSON."""
        save(path, "history", self)

    @classmethod
    def load(cls, path: PathLike) -> "History":
        """Read what `save` wrote."""
        return load(path, "history", cls)
