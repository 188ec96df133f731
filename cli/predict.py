"""`learnwindow predict`: the window of an envelope, or the sequences that a lag takes."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..base.status import Status
from . import options, output

if TYPE_CHECKING:
    from ..theory.envelopes.formulas import Envelope
    from ..theory.fitting.regimes import RegimeFit
    from ..theory.predictions import Prediction, SamplesRow, WindowRow

Scale = Annotated[float, typer.Option(help="The scale of one sequence's noise.")]
Gain = Annotated[float, typer.Option(help="The signal per unit of envelope.")]
Error = Annotated[float, typer.Option(help="The error rate allowed.")]

_ENVELOPE_HELP = (
    "exponential:RETENTION, polynomial:BETA, logarithmic, tempered:BETA,TAU, stretched:TAU,GAMMA, "
    "mixture:TAU,TAU,..., or a file with columns of lags and values."
)
USUAL_N = "1e2,1e3,1e4,1e5,1e6"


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
    from ..theory.criteria import kappa
    from ..theory.predictions import Noise, Prediction

    alphas = options.numbers("--alpha", alpha)
    kappas = {kappa(one) for one in alphas}
    sizes = options.numbers("--n", USUAL_N if n is None else n) if n is not None or lag is None else []
    lags = [] if lag is None else options.numbers("--lag", lag)
    f = read_envelope_option(envelope)
    regime = _fit(f) if extrapolate else None
    beyond = regime.families[regime.name].envelope if regime and regime.name else None
    predictions = [
        Prediction(f, Noise(one, name, scale, gain, error), beyond)
        for one in alphas
        for name in options.names(criterion) or [criterion]
    ]
    windows = [prediction.window(size) for prediction in predictions for size in sizes]
    samples = [prediction.samples(one) for prediction in predictions for one in lags]
    if plot is not None:
        _draw(plot, predictions, sizes or [row.n for row in samples], title=Path(envelope).name)

    if json:
        document: dict[str, Any] = {"kappa": kappas.pop() if len(kappas) == 1 else None, "windows": windows}
        if samples:
            document["required_samples"] = samples
        if regime:
            document["regime"] = {"name": regime.name, "statement": regime.statement}
        output.print_json(document)
    else:
        print_predictions(windows, samples)
        output.print_text(*_notes(f, windows, regime, plot))


def read_envelope_option(text: str) -> Envelope:
    """Read `--envelope`: a family with its numbers, or else the path of a table."""
    from ..theory.envelopes.custom import Tabulated
    from ..theory.predictions import ENVELOPE_FORMS, named_envelope

    if (named := named_envelope(text)) is not None:
        return named
    if not text or not Path(text).exists():
        raise ValueError(
            f"--envelope {text!r} is neither a file nor one of {ENVELOPE_FORMS}. "
            "For the windows of a formula, use: learnwindow derive FORMULA --n 1e3,1e6"
        )
    from ..datafiles.tables import read_envelope_columns

    (lag_name, value_name), lags, values = read_envelope_columns(text)
    against = "at lags 1, 2, 3 and so on" if lag_name is None else f"at the lags in column {lag_name!r}"
    output.print_text(f"Read the envelope from column {value_name!r}, {against}.", stderr=True)
    return Tabulated(lags, values)


def print_predictions(windows: list[WindowRow], samples: list[SamplesRow]) -> None:
    from ..theory.criteria import kappa

    def setting(row: WindowRow | SamplesRow) -> list[str]:
        return [f"{row.alpha:g}", f"{kappa(row.alpha):.4g}", row.criterion]

    first = ["alpha", "kappa", "criterion"]
    if windows:
        rows = (
            [*setting(row), _count(row.n), _marked(row.lag, row.log10_lag, row.status)] for row in windows
        )
        output.print_table([*first, "sequences", "window"], rows)
    if samples:
        rows = ([*setting(row), _count(row.lag), _marked(row.n, row.log10_n, row.status)] for row in samples)
        output.print_table([*first, "lag", "sequences needed"], rows)


def _count(value: float) -> str:
    return f"{value:,}" if value < 1e12 else f"{value:.4g}"


def _marked(value: float, log10: float, status: str) -> str:
    text = (
        _count(value) if math.isfinite(value) else f"10^{log10:.6g}" if math.isfinite(log10) else "infinite"
    )
    return {Status.AT_LEAST: f"at least {text}", "extrapolated": f"{text} (extrapolated)"}.get(status, text)


def _notes(f: Envelope, windows: list[WindowRow], regime: RegimeFit | None, plot: Path | None) -> list[str]:
    from ..theory.envelopes.custom import Tabulated

    notes = []
    if isinstance(f, Tabulated):
        first, last = f.lags[[0, -1]]
        notes.append(
            f"The file runs from f({first:g}) = {f.values[0]:.4g} to f({last:g}) = {f.values[-1]:.4g}."
        )
        if first > 1 and any(row.status == Status.NONE for row in windows):
            notes.append(f"A window of 0 says nothing about the lags under {first:g}: add shorter lags.")
    if regime:
        notes.append(regime.statement)
    if regime is None and any(row.status == Status.AT_LEAST for row in windows):
        notes.append(
            "A window that reaches the last lag is a lower bound: add longer lags, or --extrapolate."
        )
    return notes + ([f"Wrote {plot}"] if plot else [])


def _fit(envelope: Envelope) -> RegimeFit:
    from ..theory.envelopes.custom import Tabulated

    if not isinstance(envelope, Tabulated):
        raise ValueError("--extrapolate is for an envelope read from a file: a formula holds at every lag")
    from ..theory.fitting.regimes import fit_regime

    return fit_regime(envelope.lags, envelope.values)


def _draw(path: Path, predictions: list[Prediction], sizes: list[float], *, title: str) -> None:
    import numpy as np

    from ..figures.scaling import write_scaling

    low, high = (min(end(sizes), 1e300) for end in (min, max))
    if high < 100 * low:
        low, high = max(low / 100, 1), high * 100
    grid = np.geomspace(float(low), float(high), 200)
    write_scaling(path, [prediction.curve(grid) for prediction in predictions], title=title)
