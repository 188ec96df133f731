"""`learnwindow tail`: the tail index of a column of numbers, and whether it is stable at all."""

from pathlib import Path
from typing import Annotated, Any

import typer

from . import options, output


def tail(
    file: Annotated[Path, typer.Argument(help="A table such as CSV, or a .npy array.")],
    column: Annotated[str | None, typer.Option(help="The column, where the file has several.")] = None,
    method: Annotated[str, typer.Option(help="ecf, mle, mcculloch, hill or log_moment.")] = "ecf",
    confidence: Annotated[float, typer.Option(help="The level of the intervals.")] = 0.95,
    k: Annotated[int | None, typer.Option(help="For hill, the number of largest values.")] = None,
    skip_missing: Annotated[bool, typer.Option("--skip-missing", help="Leave missing values out.")] = False,
    out: Annotated[Path | None, typer.Option(help="Write a report with plots to this folder.")] = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Estimate the tail index of some noise, and say whether it is really heavy-tailed."""
    import numpy as np

    from ..datafiles.tables import read_column
    from ..simulate.tails.estimate import estimate_tail
    from ..studies.tail.study import estimate_with_report

    name, values = read_column(file, column=column)
    missing = np.isnan(values)
    if missing.any() and not skip_missing:
        raise ValueError(
            f"{file}: {missing.sum():,} of the {values.size:,} values in {name!r} are missing or NaN: add "
            "--skip-missing to leave them out, unless they stand for values that overflowed"
        )
    values = values[~missing]
    asked: dict[str, Any] = {"method": method, "confidence": confidence, "k": k, "seed": seed}
    if out is None:
        estimate, report = estimate_tail(values, **asked), None
    else:
        estimate, report = estimate_with_report(values, out, {"file": file.name, "column": column}, **asked)
    output.print_text(f"Read {values.size:,} values from {name!r} in {file.name}.", stderr=json)
    if json:
        output.print_json(estimate)
        return
    rows = (
        [each.size, f"{each.alpha:.3f}", f"{each.low:.3f}", f"{each.high:.3f}"] for each in estimate.blocks
    )
    output.print_table(["values summed", "alpha (ecf)", "low", "high"], rows)
    output.print_text(str(estimate), f"Report: {report}" if report else "Add --out DIR to plot both checks.")
