"""`learnwindow report`: redraw a folder's report."""

from pathlib import Path
from typing import Annotated

import typer

from ..records.kinds import COMMANDS
from .options import Json
from .output import print_json, print_text


def report(
    folder: Annotated[Path, typer.Argument(help=f"A folder that one of {', '.join(COMMANDS)} wrote.")],
    as_json: Json = False,
) -> None:
    """Redraw the figures, tables and report.html of a folder, from that folder alone."""
    from ..figures.report.redrawing import redraw

    page = redraw(folder)
    if as_json:
        print_json({"report": page})
    else:
        print_text(f"Report: {page}")
