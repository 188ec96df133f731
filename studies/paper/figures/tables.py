"""The tables of `study paper`."""

from dataclasses import asdict

import pandas as pd

from ....figures.report.page import ReportTable
from ..results import EARLIER_THRESHOLD, LATEST_THRESHOLD, Results


def verdicts(results: Results) -> ReportTable:
    rows = [{"claim": number, **each} for number, each in enumerate(results.verdicts, 1)]
    return ReportTable("verdicts", pd.DataFrame(rows), "Each claim under each instrument that decides it.")


def checks(results: Results) -> ReportTable:
    caption = "Each part of each claim. Parts that are not decisive only inform."
    return ReportTable("checks", pd.DataFrame(map(asdict, results.checks)), caption, folded=True)


def readings(results: Results) -> ReportTable:
    names = ("cell", "optimizer", "seed", "instrument", "shape", "decay_length", "spread", "alpha")
    rows = [
        {name: getattr(reading, name) for name in names}
        | {"slope": reading.scaling.slope}
        | {name: getattr(reading.windows[-1], name) for name in ("n", "lag", "status")}
        for reading in results.readings
    ]
    return ReportTable(
        "readings", pd.DataFrame(rows), "Each net under each instrument, with its last window.", folded=True
    )


def tails(results: Results) -> ReportTable:
    rows = [
        {"cell": run.cell, "seed": run.seed, "counted": run.controlled}
        | {"alpha": case.alpha, "clipped": case.clipped, "gradient alpha": case.tail.alpha}
        | {"exponent": case.exponent}
        | {name: getattr(window, name) for name in ("n", "lag", "low", "high", "status")}
        for run in results.tails
        for case in run.cases
        for window in case.windows
    ]
    return ReportTable("heavy-tails", pd.DataFrame(rows), "The windows under each label noise.", folded=True)


def predictors(results: Results) -> ReportTable:
    rows = [
        {
            "predictor": each.name,
            "bar": each.bar,
            "held-out tasks": len(each.tested_on),
            "development": each.development.accuracy,
            "held out": each.held_out.accuracy,
            **{name.replace("_", " "): count for name, count in asdict(each.held_out).items()},
            **{f"task {task}": score.accuracy for task, score in each.by_task.items()},
        }
        for each in results.predictors
    ]
    caption = (
        "Balanced accuracies, where guessing gets 0.5. The counts are of the lags of its held-out tasks."
    )
    return ReportTable("predictors", pd.DataFrame(rows), caption)


def lags(results: Results) -> ReportTable:
    names = ("lag", "weight", "share", "initial margin", "early margin", "best step's share")
    rows = [
        {"task": run.task, "held out": run.held_out, "cell": run.cell, "seed": run.seed, "n": run.n}
        | dict(zip(names, values, strict=True))
        for run in results.learning
        for values in zip(run.lags, run.weights, run.shares, run.initial, run.early, run.focus, strict=True)
    ]
    caption = "Each lag of each net. The margins are those of one sequence, and grow as √N."
    return ReportTable("learnt-lags", pd.DataFrame(rows), caption, folded=True)


def nulls(results: Results) -> ReportTable:
    rows = [
        {
            "cell": run.cell,
            **{
                f"paper's window, {stage}, threshold {bar:g}": str(
                    getattr(run, stage).window(results.null_n, bar)
                )
                for bar in (EARLIER_THRESHOLD, LATEST_THRESHOLD)
                for stage in ("untrained", "trained")
            },
            f"planted window at N = {run.planted.n}": str(run.planted),
            "alarms with nothing planted": run.alarms,
            "tests": run.tests,
            "window without memory": run.memoryless.lag,
        }
        for run in results.nulls
    ]
    caption = f"Targets of pure noise. The paper's windows, and the one without memory, are at N = {results.null_n:,}."
    return ReportTable("null", pd.DataFrame(rows), caption)
