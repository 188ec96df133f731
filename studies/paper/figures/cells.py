"""The five cells under the three instruments: claims 1 to 7."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ....base.cells import PAPER_CELLS
from ....base.status import Status
from ....figures.audit.windows import WINDOW
from ....figures.core import marks, style
from ..results import EARLIER_THRESHOLD, INSTRUMENTS, LATEST_THRESHOLD, Reading, Results
from .common import cell_legend, shifts, window_axes, window_curve

_TITLES = {"paper": "Paper", "exact": "Exact", "planted": "Planted"}
_ENVELOPES = {"paper": "paper's envelope", "exact": "exact envelope", "planted": "planted $\\Delta/\\sigma$"}
_THIN = {"linewidth": 0.8, "markersize": 2.8, "markevery": [-1]}
_DECAY = "Decay length (steps)"


def envelopes(results: Results) -> Figure:
    figure, grid = style.figure(3, 3, height=6.6)
    views = (("adamw", "AdamW", False), ("adamw", "AdamW", True), ("sgd", "SGD", False))
    for row, (optimizer, name, log_lags) in zip(grid, views, strict=True):
        for ax, instrument in zip(row, INSTRUMENTS, strict=True):
            shown: list[float] = []
            for reading in (r for r in _select(results, instrument, optimizer) if r.envelope):
                relative = np.array(reading.envelope) / reading.envelope[0]
                look = _look(reading)
                ax.plot(reading.lags, relative, color=look.colour, marker=look.marker, **_THIN)
                shown.extend(relative)
            marks.log_range(ax, shown, decades=10)
            if log_lags and shown:
                style.log_axis(ax, "x")
            else:
                ax.set_xlim(0, 1.03 * results.max_lag)
            ax.set(title=f"{name}: {_ENVELOPES[instrument]}", xlabel="Lag $\\ell$")
        row[0].set_ylabel("Relative to the first lag")
    cell_legend(figure)
    return figure


def windows(results: Results) -> Figure:
    figure, grid = style.figure(2, 2, height=5, sharey=True)
    by_instrument = {
        name: {cell: [r.windows for r in _select(results, name) if r.cell == cell] for cell in PAPER_CELLS}
        for name in INSTRUMENTS
    }
    panels = {
        f"Paper's estimator, threshold {EARLIER_THRESHOLD:g}": {
            c: [w] for c, w in results.earlier_windows.items()
        },
        f"Paper's estimator, threshold {LATEST_THRESHOLD:g}": by_instrument["paper"],
        "Predicted from the exact envelope": by_instrument["exact"],
        "Measured with a planted dependency": by_instrument["planted"],
    }
    for ax, (title, cells) in zip(grid.flat, panels.items(), strict=True):
        for (cell, seeds), shift in zip(cells.items(), shifts(len(cells)), strict=True):
            window_curve(ax, seeds, style.CELLS[cell], shift=shift, top=results.max_lag)
        window_axes(
            ax, (row.n for seeds in cells.values() for seed in seeds for row in seed), results.max_lag
        )
        ax.set_title(title)
    figure.supylabel(WINDOW)
    cell_legend(figure, bounds=True)
    return figure


def spectra(results: Results) -> Figure:
    figure, grid = style.figure(2, 3, height=4.6, sharex=True)
    for (upper, lower), instrument in zip(grid.T, INSTRUMENTS, strict=True):
        readings = _select(results, instrument)
        _scatter(upper, readings, lambda r: (r.spread, r.decay_length))
        _scatter(lower, readings, lambda r: (r.spread, r.windows[-1].lag), bounds=True)
        upper.set_title(_TITLES[instrument])
        lower.set_ylim(-0.04 * results.max_lag, 1.06 * results.max_lag)
        lower.set_xlabel("Standard deviation of $\\ln\\tau$")
        lower.set_ylabel(f"Window at $N$ = {max((r.windows[-1].n for r in readings), default=0):,}")
    grid[0, 0].set_ylabel(_DECAY)
    cell_legend(figure, bounds=True)
    return figure


def tail_indices(results: Results) -> Figure:
    figure, row = style.figure(1, 3, sharey=True)
    for ax, instrument in zip(row, INSTRUMENTS, strict=True):
        _scatter(ax, _select(results, instrument), lambda r: (r.decay_length, r.alpha))
        ax.set(title=_TITLES[instrument], xlabel=_DECAY)
    row[0].set_ylabel("Tail index $\\alpha$ of the noise")
    cell_legend(figure)
    return figure


def scaling(results: Results) -> Figure:
    figure, row = style.figure(1, 3, height=3)
    titles = ("Paper's $N$, paper's $f$", "Measured $N$, exact $f$", "Measured $N$, paper's $f$")
    for ax, instrument, title in zip(row, INSTRUMENTS, titles, strict=True):
        for reading in _select(results, instrument):
            if reading.scaling.slope is not None:
                x, y = np.array(reading.scaling.predictor), np.log(reading.scaling.required)
                look = _look(reading)
                ax.plot(x - x.mean(), y - y.mean(), **marks.dots(look.colour, look.marker, size=3.2))
        if np.ptp(ax.get_xlim()) > 60:  # One fast envelope would squeeze all the others into a line.
            ax.set_xscale("symlog", linthresh=10, linscale=1.25)
            ax.xaxis.set_major_formatter("{x:g}")
        ends = np.clip(ax.get_ylim(), -10, 10)
        ax.plot(ends, ends, color=style.INK, linewidth=0.8, linestyle="--", scaley=False)
        ax.set(title=title, xlabel="$-\\kappa\\,\\ln f(\\ell)$, centred")
    row[0].set_ylabel("$\\ln N(\\ell)$, centred")
    cell_legend(figure)
    return figure


def _select(results: Results, instrument: str, optimizer: str = "adamw") -> list[Reading]:
    return [r for r in results.readings if (r.instrument, r.optimizer) == (instrument, optimizer)]


def _look(reading: Reading) -> style.Look:
    return style.CELLS[reading.cell]


def _scatter(
    ax: Axes,
    readings: list[Reading],
    point: Callable[[Reading], tuple[float | None, float | None]],
    *,
    bounds: bool = False,
) -> None:
    for reading in readings:
        marker = "^" if bounds and reading.windows[-1].status == Status.AT_LEAST else _look(reading).marker
        ax.plot(*style.floats(point(reading)), **marks.dots(_look(reading).colour, marker))
