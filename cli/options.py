"""Options and lists that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document instead of a table.")]
Out = Annotated[Path | None, typer.Option(help="The folder to write. By default, one under runs/.")]
Seed = Annotated[int, typer.Option(help="The seed of every random draw.")]
Time = Annotated[
    str | None, typer.Option(help="For a series: the column of times. By default it is found from the file.")
]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:K.")]
Workers = Annotated[int | None, typer.Option(help="Run the jobs in this many local processes.")]
Scheduler = Annotated[str | None, typer.Option(help="Send the jobs to the Dask scheduler at this address.")]


def names(text: str) -> list[str]:
    """Split a comma-separated list."""
    return [name.strip() for name in text.split(",") if name.strip()]


def numbers(option: str, text: str) -> list[float]:
    """Read a comma-separated list of numbers."""
    if re.search(r"\d,0\d\d\b", text):
        raise ValueError(
            f"in {option} a comma separates numbers, so write 1000 or 1e3 for 1,000, got {text!r}"
        )
    try:
        values = [float(name) for name in names(text)]
    except ValueError:
        values = []
    if not values:
        raise ValueError(f"{option} takes numbers separated by commas, such as 2,1e3, got {text!r}")
    return values
