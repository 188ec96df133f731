"""The report of `learnwindow tail`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ...base.documents import parse
from ...figures import tails
from ...figures.core import style
from ...figures.report.page import Panel, ReportTable, Section, write_report
from ...simulate.tails.estimate import TailEstimate
from .curves import TailCurves


def read(summary: dict[str, Any]) -> tuple[TailEstimate, TailCurves, str]:
    estimate = parse(summary["tail"], TailEstimate)
    curves = parse(summary["curves"], TailCurves)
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
    sums, misfit = (pd.DataFrame(map(asdict, rows)) for rows in (estimate.blocks, estimate.misfit))
    tables = [
        ReportTable("block_sums", sums, "The ECF estimate for sums of each size."),
        ReportTable("misfit", misfit, "The test of fit, by frequency.", folded=True),
    ]
    text = "An estimate below 2 does not show stable noise: data with a finite variance often give one."
    return Section("Is it stable?", [text], [Panel("checks", figure, caption)], tables)


def _tail(curves: TailCurves, estimate: TailEstimate) -> Section:
    figure, (left, right) = style.figure(1, 2, height=3.0)
    _plot_survival(curves, estimate.alpha, left)
    _plot_hill(curves, estimate.alpha, right)
    caption = (
        "The largest values. A stable tail below α = 2 ends as a straight line on the left. On the right, trust "
        "only a plateau: even for stable noise, Hill's estimate runs too high when α is near 2."
    )
    table = ReportTable(
        "tail", pd.DataFrame(asdict(curves)), f"Sizes are in scales of {estimate.scale:.4g}.", folded=True
    )
    return Section("The tail", panels=[Panel("tail", figure, caption)], tables=[table])


def _plot_survival(curves: TailCurves, alpha: float, ax: Axes) -> None:
    size = style.positive(curves.size)
    ax.plot(size, curves.share, "o", markersize=2.5, color=tails.SAMPLE, label="sample")
    if curves.fitted_share is not None:
        label = f"stable, α = {alpha:.2f}"
        ax.plot(size, style.positive(curves.fitted_share), "--", color=tails.STABLE, label=label)
    style.log_axis(ax, "xy")
    ax.set(title="The tail", xlabel="distance from the median, in scales", ylabel="share of values beyond")
    ax.set_ylim(curves.share[0] / 3, 1.2)
    ax.legend(loc="lower left")


def _plot_hill(curves: TailCurves, alpha: float, ax: Axes) -> None:
    hill = style.positive(curves.hill)
    ax.axhline(2, color=style.GREY, linestyle=":", label="finite variance above")
    ax.axhline(alpha, color=tails.STABLE, linestyle="--", linewidth=1, label=f"α = {alpha:.2f}")
    ax.plot(curves.k, hill, color=tails.SAMPLE, label="sample")
    style.log_axis(ax, "x")
    top = min(1.1 * np.fmax.reduce(hill, initial=2.5), 10.0)
    ax.set(title="Hill's estimate", xlabel="largest values used, k", ylabel="tail index", ylim=(0, top))
    ax.legend()
