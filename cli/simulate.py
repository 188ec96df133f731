"""`learnwindow simulate`: check the thresholds and the windows by Monte Carlo."""

from typing import Annotated, Any

import typer

from ..simulate.detection.influences import DETECTORS
from . import options, output
from .options import Error, Gain
from .output import resumable

_ALL_DETECTORS = ",".join(DETECTORS)
_REGIMES = ("exponential:0.95", "polynomial:1", "logarithmic")
_ENVELOPE_HELP = f"As for predict; repeat the option for several. By default {', '.join(_REGIMES)}."
_TRIALS_HELP = "Trials for each window. A required N gets 2 to 4 times as many, an error rate 10 times."
_SHORTCUT_HELP = "Draw the mean of a large N from its stable law. It assumes the theory, and is marked so."


def simulate(
    envelope: Annotated[list[str] | None, typer.Option(help=_ENVELOPE_HELP)] = None,
    alpha: Annotated[str, typer.Option(help="The noise's tail indices, in (1, 2].")] = "2,1.8,1.5,1.2",
    detector: Annotated[str, typer.Option(help="The tests to compare.")] = _ALL_DETECTORS,
    n: Annotated[str, typer.Option(help="The sample sizes of the windows.")] = "8,32,128,512,2048",
    gain: Gain = 10.0,
    error: Error = 0.05,
    trials: Annotated[int, typer.Option(help=_TRIALS_HELP)] = 10_000,
    shortcut: Annotated[bool, typer.Option("--shortcut", help=_SHORTCUT_HELP)] = False,
    out: options.Out = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Check the thresholds and windows on simulated stable noise, and see what clipping buys."""
    from ..base.checks import check_count
    from ..studies.simulate.results import SimulationConfig
    from ..studies.simulate.study import run_simulation

    envelopes = {text: options.envelope(text) for text in envelope or _REGIMES}
    config = SimulationConfig(
        envelopes=tuple(envelopes),
        alphas=tuple(options.numbers("--alpha", alpha)),
        detectors=tuple(options.names(detector)),
        n=tuple(check_count("--n", size) for size in options.numbers("--n", n)),
        gain=gain,
        error=error,
        trials=trials,
        shortcut=shortcut,
        seed=seed,
    )
    with resumable(), output.progress_bars() as progress:
        outcome = run_simulation(
            config, envelopes, out=out, device=device, workers=workers, scheduler=scheduler, progress=progress
        )
    if json:
        output.print_json(outcome.summary)
    else:
        _print(outcome.summary)
        output.print_text(f"Report: {outcome.report}")


def _print(summary: dict[str, Any]) -> None:
    columns = ("claim", "measured", "verdict")
    output.print_table(columns, ([claim[column] for column in columns] for claim in summary["claims"]))
    output.print_text(summary["clipping"], *summary["notes"])
