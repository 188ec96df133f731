"""The last step of every command that writes a folder: its summary, and the report drawn from that."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...base.documents import versions, write_summary
from ...records.storage.ownership import REPORT


@dataclass(frozen=True)
class Outcome:
    """The `folder` that was written, and its `summary` as ``summary.json`` holds it."""

    folder: Path
    summary: dict[str, Any] = field(repr=False)

    @property
    def report(self) -> Path:
        """The HTML report."""
        return self.folder / REPORT


def publish(folder: Path, kind: str, config: Any, content: Mapping[str, Any]) -> Outcome:
    """Write the summary of a folder that the caller holds open, and draw its report from the summary alone."""
    from ...figures.report.redrawing import redraw  # Workers import the studies, and need no matplotlib.

    summary = write_summary(folder, kind, {"config": config, "versions": versions(), **content})
    redraw(folder)
    return Outcome(folder, summary)
