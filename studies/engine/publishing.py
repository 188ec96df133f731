"""What a run or a study leaves behind."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Outcome:
    """The `folder` that was written, and its `summary` as ``summary.json`` holds it."""

    folder: Path
    summary: dict[str, Any] = field(repr=False)

    @property
    def report(self) -> Path:
        """The HTML report."""
        return self.folder / "report.html"
