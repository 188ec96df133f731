"""What nets learnt from N sequences, against what their windows said: claim 9."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from ....figures.core import layout, marks, style
from ..results import LEARNT_SHARE, Results

_SHARE = "Share of the weight learnt"
_HALF = {"color": style.INK, "linewidth": 0.7}


def shares(results: Results) -> Figure:
    tasks = {run.task: run.held_out for run in results.learning}
    sizes = sorted({run.n for run in results.learning})
    colours = dict(zip(sizes, colormaps["viridis"](np.linspace(0.85, 0, len(sizes))), strict=True))
    figure, grid = style.figure(max(math.ceil(len(tasks) / 3), 1), 3, sharey=True, squeeze=False)
    for ax in grid.flat[len(tasks) :]:
        ax.set_visible(False)
    for ax, (task, held_out) in zip(grid.flat, tasks.items(), strict=False):
        for n, colour in colours.items():
            runs = [run for run in results.learning if (run.task, run.n) == (task, n)]
            for run in runs:
                ax.plot(run.lags, run.shares, color=colour, linestyle="none", marker=".", markersize=4)
            if runs:
                ax.plot(runs[0].lags, np.median([run.shares for run in runs], axis=0), color=colour)
        ax.axhline(LEARNT_SHARE, **_HALF)
        ax.set(title=style.literal(task) + " (held out)" * held_out, xlabel="Lag $\\ell$", xlim=(0, None))
    figure.supylabel(_SHARE)
    layout.legend(figure, {f"$N$ = {n:,}": {"color": colour} for n, colour in colours.items()})
    return figure


def predictions(results: Results) -> Figure:
    learnt = np.array([share for run in results.learning for share in run.shares])
    tasks = [run.task for run in results.learning for _ in run.lags]
    calibrated = [each for each in results.predictors if each.calibrated][:4]
    figure, grid = style.figure(2, 2, height=5.2, sharey=True)
    kinds = {
        "development task": marks.dots(style.GREY, "o", hollow=True, size=3),
        "held-out task": marks.dots(style.PALETTE[0], "o", size=3),
        "edge of the window": {"color": style.PALETTE[1], "linewidth": 1.1},
        "calibrated bar": {"color": style.INK, "linewidth": 1.1, "linestyle": "--"},
    }
    for ax, predictor in zip(grid.flat, calibrated, strict=True):
        values, held_out = style.positive(predictor.values), np.isin(tasks, predictor.tested_on)
        for among, kind in ((~held_out, "development task"), (held_out, "held-out task")):
            ax.plot(values[among], learnt[among], **kinds[kind])
        if any(each.values == predictor.values and not each.calibrated for each in results.predictors):
            ax.axvline(1, **kinds["edge of the window"], zorder=5)
        ax.axvline(predictor.bar, **kinds["calibrated bar"], zorder=5)
        ax.axhline(LEARNT_SHARE, **_HALF)
        style.log_axis(ax, "x")
        name = style.literal(predictor.name.partition(",")[0])
        ax.set_xlabel(name[0].upper() + name[1:])
    figure.supylabel(_SHARE)
    layout.legend(figure, kinds)
    return figure


def reasons(results: Results) -> Figure:
    figure, (growth, focus) = style.figure(1, 2, height=3)
    for run in results.learning:
        options = marks.dots(style.CELLS[run.cell].colour, style.CELLS[run.cell].marker, size=3.2)
        growth.plot(style.positive(run.initial), style.positive(run.early), **options)
        focus.plot(run.lags, style.positive(run.focus), **options)
    growth.axline((0.2, 0.2), (0.1, 0.1), color=style.INK, linewidth=0.8, linestyle="--")
    growth.set(title="Training changes the margins", xlabel="Margin at initialisation", ylabel="Early margin")
    focus.axhline(LEARNT_SHARE, **_HALF)
    focus.set(title="A detected lag is a blur", xlabel="Lag $\\ell$", ylabel="Share learnt by the best step")
    style.log_axis(growth, "xy")
    style.log_axis(focus, "xy")
    cells = {style.CELLS[run.cell] for run in results.learning}
    layout.legend(
        figure,
        {look.name: marks.dots(look.colour, look.marker) for look in style.CELLS.values() if look in cells},
    )
    return figure
