"""`learnwindow predict`: the window of an envelope, or the sequences that a lag takes."""

from pathlib import Path
from typing import Annotated

import typer

from . import options, output
from .options import USUAL_N, Error, Gain, Scale

_ENVELOPE_HELP = f"{options.ENVELOPE_FORMS}, or a file with columns of lags and values."


def predict(
    envelope: Annotated[str, typer.Option(help=_ENVELOPE_HELP)],
    alpha: Annotated[str, typer.Option(help="The noise's tail index in (1, 2], or several.")] = "2",
    n: Annotated[str | None, typer.Option(help=f"Numbers of sequences. By default {USUAL_N}.")] = None,
    lag: Annotated[str | None, typer.Option(help="Ask instead how many sequences these lags take.")] = None,
    scale: Scale = 1.0,
    gain: Gain = 1.0,
    error: Error = 0.05,
    criterion: Annotated[str, typer.Option(help="mean, fano, lan or optimal, or several.")] = "mean",
    extrapolate: Annotated[
        bool, typer.Option("--extrapolate", help="Fit a file's regime, and follow it past the last lag.")
    ] = False,
    plot: Annotated[Path | None, typer.Option(help="Draw the window against N to a PNG, PDF or SVG.")] = None,
    json: options.Json = False,
) -> None:
    """Predict the window for N sequences from an envelope, or the N that a lag takes."""
    from ..theory.predictions import Noise, PredictionTable

    alphas, criteria = options.numbers("--alpha", alpha), options.names(criterion) or [criterion]
    noises = [Noise(one, name, scale, gain, error) for one in alphas for name in criteria]
    sizes = options.numbers("--n", USUAL_N if n is None else n) if n is not None or lag is None else []
    lags = [] if lag is None else options.numbers("--lag", lag)
    table = PredictionTable(options.envelope(envelope), noises, sizes, lags, extrapolate=extrapolate)
    if plot is not None:
        from ..figures.scaling import write_scaling

        write_scaling(plot, table.curves(), title=Path(envelope).name)
    if json:
        output.print_json(table.document())
    else:
        for headings, rows in table.tables():
            output.print_table(headings, rows)
        output.print_text(*table.notes(), *([f"Wrote {plot}"] if plot else []))
