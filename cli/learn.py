"""`learnwindow learn`: measure how far back training gets, by training."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from ..base.cells import CELL_NAMES
from .options import Device, Json, Out, Scheduler, Seed, Time, Workers, names, numbers
from .output import print_json, print_text, progress_bars, resumable


def learn(
    models: Annotated[
        list[str] | None,
        typer.Argument(help="module:function, for each function of yours that builds a model."),
    ] = None,
    cells: Annotated[
        str | None, typer.Option(help=f"Some of {','.join(CELL_NAMES)}. Without a model, gru.")
    ] = None,
    n: Annotated[str, typer.Option(help="Numbers of training sequences, separated by commas.")] = "32,512",
    steps: Annotated[int, typer.Option(help="The updates that training may take.")] = 1200,
    budget: Annotated[
        float, typer.Option(help="Below 1, forecast the windows from this share of the updates.")
    ] = 1.0,
    repeats: Annotated[int, typer.Option(help="Independent searches for each window.")] = 3,
    length: Annotated[int, typer.Option(help="The steps in a sequence.")] = 128,
    input_size: Annotated[int, typer.Option(help="The channels of a Gaussian input.")] = 1,
    data: Annotated[
        Path | None, typer.Option(help="Your own inputs: an .npz of sequences, or a table with --columns.")
    ] = None,
    columns: Annotated[
        str | None, typer.Option(help="For a table: the channels. The dependency is planted on the first.")
    ] = None,
    time: Time = None,
    strength: Annotated[float, typer.Option(help="The dependency's standard deviation.")] = 0.5,
    noise: Annotated[float, typer.Option(help="The size of the noise in the targets.")] = 0.5,
    noise_alpha: Annotated[float, typer.Option(help="The noise's stable index; 2 is Gaussian.")] = 2.0,
    optimizer: Annotated[str, typer.Option(help="adam, adamw, rmsprop, sgd or sgd_momentum.")] = "adam",
    learning_rate: Annotated[float, typer.Option(help="The learning rate.")] = 3e-3,
    batch_size: Annotated[int, typer.Option(help="The sequences in an update.")] = 16,
    clip: Annotated[float, typer.Option(help="The gradient's largest norm; 0 for no clipping.")] = 1.0,
    hidden_size: Annotated[int, typer.Option(help="For --cells: the number of units.")] = 32,
    retention: Annotated[float, typer.Option(help="For --cells: the memory kept per step at first.")] = 0.9,
    layer_norm: Annotated[bool, typer.Option("--layer-norm", help="For --cells: normalise.")] = False,
    batch_first: Annotated[
        bool,
        typer.Option(
            "--batch-first/--time-first", help="Which axis comes first, for your models and in an .npz."
        ),
    ] = True,
    channels_first: Annotated[
        bool | None,
        typer.Option(
            "--channels-first/--channels-last", help="Whether your models take channels before time."
        ),
    ] = None,
    seed: Seed = 0,
    out: Out = None,
    device: Device = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Train fresh nets on planted lags, and find the longest that they learn.

    Repeat the command to resume it. The exit status is 1 if a job failed.
    """
    from ..records.learning import LearningSettings, LearntWindowResult
    from ..studies.engine.named import JobsFailed
    from ..studies.learn import study
    from ..studies.learn.models import Recipe

    request = study.Request(
        models=models or [],
        cells=names(cells or ""),
        n=numbers("--n", n),
        recipe=Recipe(
            hidden_size, retention, layer_norm, optimizer, learning_rate, batch_first, channels_first
        ),
        settings=LearningSettings(
            steps,
            length,
            input_size,
            strength,
            noise,
            noise_alpha,
            batch_size,
            clip or None,
            repeats,
            budget,
            seed,
        ),
        data=data,
        columns=None if columns is None else names(columns),
        time=time,
    )
    try:
        # Whatever the user's own code prints must not end up in the JSON.
        with redirect_stdout(sys.stderr), resumable(), progress_bars() as progress:
            outcome = study.learn(
                request,
                out=out,
                device=device,
                workers=workers,
                scheduler=scheduler,
                progress=progress,
                announce=lambda sentence: print_text(sentence, stderr=True),
            )
    except JobsFailed as error:
        print_text(f"Error: {error}", stderr=True)
        raise typer.Exit(1) from None
    if json:
        print_json(outcome.summary)
    else:
        print_text(
            *str(LearntWindowResult.from_dict(outcome.summary)).splitlines(), f"Report: {outcome.report}"
        )
