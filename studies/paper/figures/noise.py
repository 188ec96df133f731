"""Real gradients under stable label noise, and on targets that are nothing but noise."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ....figures.audit.windows import WINDOW
from ....figures.core import layout, marks, style
from ..results import EARLIER_THRESHOLD, LATEST_THRESHOLD, NoiseCase, Results
from .common import entries, shifts, window_axes, window_curve


def heavy_tails(results: Results) -> Figure:
    figure, (plain, clipped, law) = style.figure(1, 3, height=3)
    cases = [case for run in results.tails if run.controlled for case in run.cases]
    alphas = list(dict.fromkeys(case.alpha for case in cases))
    looks = dict(zip(alphas, style.looks(f"α = {alpha:g}" for alpha in alphas).values(), strict=True))
    for ax, flag, title in ((plain, False, "Mean gradient"), (clipped, True, "Each sequence clipped")):
        for (alpha, look), shift in zip(looks.items(), shifts(len(looks)), strict=True):
            seeds = [case.windows for case in cases if (case.alpha, case.clipped) == (alpha, flag)]
            window_curve(ax, seeds, look, shift=shift, top=results.max_lag)
        window_axes(ax, (row.n for case in cases for row in case.windows), results.max_lag)
        top = max((row.high or row.lag or 0 for case in cases for row in case.windows), default=0) + 1
        ax.set(title=title, ylim=(-0.04 * top, 1.1 * top))
    plain.set_ylabel(WINDOW)
    _exponents(law, cases, looks)
    lines = {
        "clipped": marks.dots(style.INK, "o", hollow=True),
        "$1/\\kappa$": {"color": style.INK, "linewidth": 0.9},
    }
    layout.legend(figure, entries(looks.values()) | lines)
    return figure


def _exponents(ax: Axes, cases: list[NoiseCase], looks: dict[float, style.Look]) -> None:
    alphas = np.linspace(min(looks, default=1.5) - 0.05, 2, 40)
    ax.plot(alphas, 1 - 1 / alphas, color=style.INK, linewidth=0.9)
    ax.axhline(0.5, **marks.RULE)
    for case in cases:
        look = looks[case.alpha]
        options = marks.dots(look.colour, look.marker, hollow=case.clipped, size=4)
        ax.plot(case.alpha + 0.025 * case.clipped, *style.floats([case.exponent]), **options)
    ax.set(
        title="Growth of the margin", xlabel="Index $\\alpha$ of the label noise", ylabel="Exponent of $N$"
    )


def null(results: Results) -> Figure:
    figure, row = style.figure(1, 2, sharey=True)
    shown = [EARLIER_THRESHOLD, LATEST_THRESHOLD]
    for ax, stage, title in zip(
        row, ("untrained", "trained"), ("Untrained", "Trained on noise"), strict=True
    ):
        for run in results.nulls:
            statistic, look = getattr(run, stage), style.CELLS[run.cell]
            values = style.positive(statistic.strength(results.null_n))
            ax.plot(
                statistic.lags, values, color=look.colour, marker=look.marker, markersize=3.5, linewidth=0.9
            )
            shown.extend(values)
        for threshold, pattern in ((LATEST_THRESHOLD, "--"), (EARLIER_THRESHOLD, ":")):
            ax.axhline(threshold, color=style.INK, linewidth=0.9, linestyle=pattern)
        ax.set(title=title, xlabel="Lag $\\ell$")
    marks.log_range(row[0], shown)
    row[0].set_ylabel("$|\\bar\\psi|\\,N^{1/\\kappa}/\\sigma$")
    thresholds = {
        f"threshold {threshold:g}": {"color": style.INK, "linewidth": 0.9, "linestyle": pattern}
        for threshold, pattern in ((LATEST_THRESHOLD, "--"), (EARLIER_THRESHOLD, ":"))
    }
    layout.legend(figure, entries(style.CELLS[run.cell] for run in results.nulls) | thresholds)
    return figure
