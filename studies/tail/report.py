"""The report of `learnwindow tail`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from ...figures import tails
from ...figures.core import style
from ...figures.report.page import Panel, ReportTable, Section, write_report
from ...records.tail_curves import TailCurves
from ...simulate.tails.estimate import TailEstimate


def read(summary: dict[str, Any]) -> tuple[TailEstimate, TailCurves, str]:
    estimate = TypeAdapter(TailEstimate).validate_python(summary["tail"])
    curves = TypeAdapter(TailCurves).validate_python(summary["curves"])
    source = ", ".join(filter(None, (summary["config"]["file"], summary["config"]["column"])))
    return estimate, curves, source


def write(folder: Path, estimate: TailEstimate, curves: TailCurves, source: str) -> None:
    sections = [_checks(estimate), _tail(curves, estimate)]
    write_report(folder, title=f"The tails of {source}", answer=str(estimate), sections=sections)


def _checks(estimate: TailEstimate) -> Section:
    figure, (left, right) = style.figure(1, 2, height=3.0)
    tails.plot_block_sums(estimate, left)
    tails.plot_tail_fit(estimate, right)
    caption = (
        "The two checks behind the verdict. Left: sums of stable values keep their α, while sums of values with "
        "a finite variance drift to 2. Right: the misfit of the best symmetric stable law, over the range that "
        "samples truly drawn from it show."
    )
    tables = [
        ReportTable(
            "block_sums",
            pd.DataFrame(map(asdict, estimate.blocks)),
            "The ECF estimate for sums of each size.",
        ),
        ReportTable(
            "misfit",
            pd.DataFrame(map(asdict, estimate.misfit)),
            "The test of fit, by frequency.",
            folded=True,
        ),
    ]
    text = "An estimate below 2 does not show stable noise: data with a finite variance often give one."
    return Section("Is it stable?", [text], [Panel("checks", figure, caption)], tables)


def _tail(curves: TailCurves, estimate: TailEstimate) -> Section:
    figure, (left, right) = style.figure(1, 2, height=3.0)
    tails.plot_survival(curves, estimate.alpha, left)
    tails.plot_hill(curves, estimate.alpha, right)
    caption = (
        "The largest values. A stable tail below α = 2 ends as a straight line on the left. On the right, trust "
        "only a plateau: even for stable noise, Hill's estimate runs too high when α is near 2."
    )
    table = ReportTable(
        "tail", pd.DataFrame(asdict(curves)), f"Sizes are in scales of {estimate.scale:.4g}.", folded=True
    )
    return Section("The tail", panels=[Panel("tail", figure, caption)], tables=[table])
