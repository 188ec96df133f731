"""The report of `learnwindow simulate --noise`."""

from dataclasses import asdict
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ....base.documents import parse
from ....base.status import Status
from ....figures.core import layout, style
from ....figures.report.page import Panel, ReportTable, Section, write_report
from .results import NoiseSimulation, WindowRow

_LINEAR_UP_TO, _LOG_UP_TO = 200, 1e12


def read(summary: dict[str, Any]) -> tuple[NoiseSimulation]:
    return (parse(summary, NoiseSimulation),)


def write(folder: Path, result: NoiseSimulation) -> None:
    text = (
        "Each trial draws N of these values with replacement, shifts them in every other trial, and lets a detector "
        "say which it was. The intervals are at 95%, and allow for the trials and for the file being one sample."
    )
    needed = pd.DataFrame(asdict(row) | {"max_n": result.max_n[row.detector]} for row in result.required)
    caption = (
        "The N needed, the stable theory's, and the largest N that resampling reaches. Past that, N is blank."
    )
    table = ReportTable("required_samples", needed, caption)
    sections = [
        Section("The samples needed", [result.source(), text], tables=[table], notes=result.notes),
        _windows(result),
    ]
    write_report(folder, title="Detection under your own noise", answer=result.answer(), sections=sections)


def _windows(result: NoiseSimulation) -> Section:
    names, panels = result.config.envelopes, []
    for detector in result.config.detectors:
        figure, axes = layout.grid(len(names), columns=3, row_height=2.2, margin=0.4)
        for name, ax in zip(names, axes, strict=True):
            rows = [row for row in result.windows if (row.envelope, row.detector) == (name, detector)]
            _plot_windows(rows, result.max_n[detector], ax)
        layout.legend(figure)
        caption = (
            f"Windows of the {detector} detector on this noise, and by the theory of the closest stable law."
        )
        panels.append(Panel(f"windows_{detector}", figure, caption))
    table = ReportTable(
        "windows", pd.DataFrame(map(asdict, result.windows)), "Simulated windows.", folded=True
    )
    text = f"The signal at lag ℓ is {result.config.gain:g}·f(ℓ), with the envelope f named above each panel."
    return Section("Windows", [text], panels, [table])


def _plot_windows(rows: list[WindowRow], reach: int, ax: Axes) -> None:
    n = np.array([row.n for row in rows], dtype=float)
    lags = np.array([style.floats((row.lag, row.low, row.high, row.stable)) for row in rows]).T
    largest = np.max(lags, where=np.isfinite(lags), initial=0)
    lag, low, high, stable = np.log1p(lags) if largest > _LOG_UP_TO else lags
    logarithmic = _LINEAR_UP_TO < largest <= _LOG_UP_TO
    if logarithmic:
        lag, stable = style.positive(lag), style.positive(stable)
    if np.isfinite(stable).any():
        ax.plot(n, stable, marker="_", color=style.INK, linewidth=1, label="stable theory")
    bounds = np.array([row.status == Status.AT_LEAST for row in rows])
    for kept, marker, label in ((~bounds, "o", "simulated"), (bounds, "^", "lower bound")):
        if kept.any():
            bars = np.abs([lag - low, high - lag])[:, kept]
            ax.errorbar(
                n[kept], lag[kept], bars, fmt=marker, color=style.PALETTE[1], elinewidth=0.8, label=label
            )
    if reach < n[-1]:
        ax.axvspan(reach, 1.5 * n[-1], color=style.SHADE, zorder=0, label="beyond the sample")
    style.log_axis(ax, "xy" if logarithmic else "x")
    ax.set(
        title=style.literal(PurePath(rows[0].envelope).name[:22]),
        xlim=(n[0] / 1.5, 1.5 * n[-1]),
        xlabel="samples N",
        ylabel="ln(1 + H)" if largest > _LOG_UP_TO else "window H",
    )
