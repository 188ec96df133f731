"""`learnwindow run`: train gated nets, and measure how far back they can learn."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from ..base.status import Status
from .interruption import resumable
from .options import Device, Json, Out, Scheduler, Time, Workers, names
from .output import print_json, print_table, print_text, progress_bars


def run(
    config: Annotated[str, typer.Argument(help="smoke, quick, laptop, paper, or a TOML file.")] = "quick",
    out: Out = None,
    cells: Annotated[str | None, typer.Option(help="Some of const,shared,diag,gru,lstm.")] = None,
    seeds: Annotated[str | None, typer.Option(help="Seeds separated by commas, such as 0,1,2.")] = None,
    data: Annotated[Path | None, typer.Option(help="A table with your own time series.")] = None,
    target: Annotated[str | None, typer.Option(help="The column of --data to forecast.")] = None,
    time: Time = None,
    device: Device = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Train gated nets, measure their learnability windows, and overlay the theory.

    Repeat the command to resume it. The exit status is 1 if a job failed, or no net could be audited.
    """
    from ..studies.sweep.study import run as run_sweep

    with resumable(), progress_bars() as progress:
        outcome = run_sweep(
            config,
            out=out,
            cells=None if cells is None else names(cells),
            seeds=None if seeds is None else _seeds(seeds),
            data=data,
            target=target,
            time=time,
            device=device,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
            announce=lambda sentence: print_text(sentence, stderr=True),
        )
    summary = outcome.summary
    if json:
        print_json(summary)
    else:
        _print_windows(summary["aggregates"])
        print_text(*_remarks(summary), f"Report: {outcome.report}")
    statuses = {entry["status"] for entry in summary["runs"]}
    if "failed" in statuses or "ok" not in statuses:
        raise typer.Exit(1)


def _seeds(text: str) -> list[int]:
    try:
        return [int(name) for name in names(text)]
    except ValueError:
        raise ValueError(
            f"--seeds takes whole numbers separated by commas, such as 0,1, got {text!r}"
        ) from None


def _print_windows(groups: list[Mapping[str, Any]]) -> None:
    """A row for each combination and a column for each sample size, with `from_signal` if measuring ends."""
    beyond = any(row["lag"] is None for group in groups for row in group["windows"]["measured"])
    kinds = ("measured", "from_signal") if beyond else ("measured",)
    lines = [
        (
            {**group, "window": kind},
            {row["n"]: row for row in group["windows"][kind] if row["lag"] is not None},
        )
        for group in groups
        for kind in kinds
    ]
    sizes = sorted({n for _, by_size in lines for n in by_size})
    if not sizes:
        print_text("No window could be measured." + " The report shows the envelopes." * bool(groups))
        return
    # Each audit may have chosen its own sample sizes. The report has them all.
    shared = [n for n in sizes if all(n in {row["n"] for row in g["windows"]["measured"]} for g in groups)]
    sizes = shared if len(shared) > 2 else sizes
    axes = ("optimizer", "noise_alpha", "train_size", "window")
    labels = ["cell", *(axis for axis in axes if len({tags[axis] for tags, _ in lines}) > 1)]
    several = any(len(group["seeds"]) > 1 for group in groups)
    spread = "median and range over seeds" if several else "with its interval"
    print_text(f"The longest lag that N sequences detect ({spread}):")
    rows = (
        [*(tags[label] or "fresh" for label in labels), *(_entry(by_size.get(n)) for n in sizes)]
        for tags, by_size in lines
    )
    print_table([*labels, *(f"N = {n:,}" for n in sizes)], rows)


def _entry(window: Mapping[str, Any] | None) -> str | None:
    """A window, short enough for six columns on a terminal."""
    if window is None:
        return None
    lag, low, high = window["lag"], window["low"], window["high"]
    if window["status"] == Status.AT_LEAST:
        return f">= {lag}"
    interval = "" if low == high else f" ({low}+)" if high is None else f" ({low}-{high})"
    return f"{lag or 'none'}{interval}"


def _remarks(summary: Mapping[str, Any]) -> list[str]:
    """The notes, the first reason for each kind of unresolved window, and the jobs that gave no windows."""
    reasons: dict[str, str] = {}
    groups = summary["aggregates"]
    told = [{(row["n"], row["reason"]) for row in group["windows"]["measured"]} for group in groups]
    for group in groups:
        for row in group["windows"]["measured"]:
            if row["reason"]:
                shared = all((row["n"], row["reason"]) in each for each in told)
                where = f"N = {row['n']:,}" if shared else f"{group['cell']}, N = {row['n']:,}"
                reasons.setdefault(row["status"], f"{where}: {row['reason']}")
    lost = [
        f"{entry['key']}: {'failed: ' * (entry['status'] == 'failed')}{entry['reason']}"
        for entry in summary["runs"]
        if entry["status"] != "ok"
    ]
    return [*summary["notes"], *reasons.values(), *lost]
