"""Marks that mean the same in every plot of an audit, and the legend that explains them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ...base.status import Status
from ...records.audit.parts import Window
from ...records.audit.result import AuditResult
from ..core import style
from .groups import Group

LINES: dict[str, dict[str, Any]] = {
    "predicted": {"linestyle": "-", "linewidth": 1.4},
    "predicted_paper": {"linestyle": (0, (4, 2)), "linewidth": 1.1},
    "from_signal": {"linestyle": (0, (1, 1.4)), "linewidth": 1.2},
}
NAMES = {
    "measured": "measured",
    "from_signal": "from the measured signal",
    "predicted": "predicted, exact envelope",
    "predicted_paper": "predicted, paper's envelope",
}
RULE: dict[str, Any] = {"color": style.GREY, "linewidth": 0.6, "zorder": 1.5}


class Keys:
    """The entries of a legend: one for each kind of mark that was really drawn."""

    def __init__(self, groups: Sequence[Group] = (), *, markers: bool = True) -> None:
        self._handles: dict[str, Artist] = {}
        for look in (group.look for group in groups if len(groups) > 1):
            self.line(look.name, color=look.colour, marker=look.marker if markers else "")

    def line(self, label: str, **options: Any) -> None:
        key = self._handles.setdefault(label, Line2D([], [], color=style.INK))
        # A curve and markers with one meaning share an entry.
        key.update(options)

    def marker(self, label: str, marker: str, *, hollow: bool = False) -> None:
        if label not in self._handles:
            self.line(label, **dots(style.INK, marker, hollow=hollow))

    def area(self, label: str) -> None:
        self._handles.setdefault(label, Patch(color=style.SHADE))

    def show(self, ax: Axes) -> None:
        if self._handles:
            ax.legend(self._handles.values(), list(self._handles), fontsize="small", frameon=False)


def dots(colour: Any, marker: str, *, hollow: bool = False, size: float = 5) -> dict[str, Any]:
    """The options of a line that is only markers. A white edge lifts a filled one off the curves."""
    return {
        "linestyle": "none",
        "marker": marker,
        "color": colour,
        "markersize": size
        * (0.9 if hollow else 1.1)
        * (0.85 if marker in "sD" else 1.15 if marker in "PX^>" else 1.0),
        "markerfacecolor": "white" if hollow else colour,
        "markeredgecolor": colour if hollow else "white",
        "markeredgewidth": 0.8 if hollow else 0.3,
        "zorder": 4,
    }


def windows(
    ax: Axes,
    keys: Keys,
    places: Iterable[float],
    rows: Sequence[Window],
    look: style.Look,
    *,
    kind: str = "measured",
    ceiling: int,
    size: float = 5,
    sideways: bool = False,
) -> None:
    """Draw windows with their intervals, and lower bounds as triangles that point past them.

    An interval with no upper end goes on, dotted, to `ceiling`.
    """
    known = [(place, row) for place, row in zip(places, rows, strict=True) if row.lag is not None]
    hollow, order = kind != "measured", -1 if sideways else 1
    for is_bound, marker in ((False, look.marker), (True, ">" if sideways else "^")):
        points = [(place, row.lag) for place, row in known if (row.status == Status.AT_LEAST) == is_bound]
        if points:
            options = dots(look.colour, marker, hollow=hollow, size=size)
            ax.plot(*np.array(points).T[::order], gid=kind + " bound" * is_bound, **options)
            label = "lower bound" if is_bound else NAMES[kind]
            keys.marker(label, marker if is_bound else "o", hollow=hollow and not is_bound)

    bars = [(place, row.lag if row.low is None else row.low, row.high or row.lag) for place, row in known]
    open_ends = [
        (place, row.lag, ceiling)
        for place, row in known
        if row.high is None and row.status != Status.AT_LEAST
    ]
    draw: Callable[..., Any] = ax.hlines if sideways else ax.vlines
    for spans, pattern in ((bars, "solid"), (open_ends, "dotted")):
        if spans:
            draw(*np.array(spans).T, colors=[look.colour], linestyles=pattern, linewidth=1, zorder=3)
    # Caps wider than the marker keep an interval visible where it is shorter than the marker is tall.
    ends = [
        (place, end)
        for place, row in known
        if row.status == Status.RESOLVED
        for end in (row.low, row.high)
        if end
    ]
    if ends and size >= 5:
        cap: dict[str, Any] = {
            "marker": "|" if sideways else "_",
            "markersize": 1.9 * size,
            "markeredgewidth": 0.7,
        }
        ax.plot(*np.array(ends).T[::order], linestyle="none", color=look.colour, gid="caps", **cap)


def evidence(
    ax: Axes, keys: Keys, group: Group, *, shift: float = 1, size: float = 5, estimates: bool = True
) -> None:
    """A model's measured windows against N, and `from_signal` at the N that are too large to measure."""
    measured = group.windows("measured")
    lacking = {row.n for row in measured if row.lag is None}
    estimated = [row for row in group.windows("from_signal") if estimates and row.n in lacking]
    ceiling = max(result.max_lag for result in group.results)
    for kind, rows in (("measured", measured), ("from_signal", estimated)):
        places = [row.n * shift for row in rows]
        windows(ax, keys, places, rows, group.look, kind=kind, ceiling=ceiling, size=size)


def max_lag(ax: Axes, results: Iterable[AuditResult]) -> int:
    """Rule the largest lag probed, which no measurement can pass, and return it."""
    lags = sorted({result.max_lag for result in results})
    for lag in lags:
        ax.axhline(lag, gid="max_lag", **RULE)
    _note(ax, "largest lag probed", 0, lags[-1])
    return lags[-1]


def fitted_lags(ax: Axes, keys: Keys, results: Iterable[AuditResult], *, upright: bool = False) -> None:
    """Shade the lags on which the predictions' one constant was fitted."""
    lags = [lag for result in results for fit in result.fits.values() if fit for lag in fit.lags]
    if lags:
        span = ax.axvspan if upright else ax.axhspan
        span(0, max(lags), color=style.SHADE, linewidth=0, zorder=0, gid="fitted")
        keys.area("lags used to fit the constant")


def thresholds(ax: Axes, keys: Keys, result: AuditResult, levels: Iterable[float]) -> None:
    """Rule the level that each sample size just detects. Call it once the vertical range is set."""
    bottom, top = ax.get_ylim()
    gap, previous = 0.1 * math.log(top / bottom), math.inf
    sizes = (row.n for row in result.windows.measured)
    for n, level in sorted(zip(sizes, style.positive(levels), strict=True)):
        if bottom < level < top and math.log(previous / level) >= gap:
            ax.axhline(level, gid="threshold", **RULE)
            _note(ax, f"N = {n:,}", 1, level)
            keys.line("detection threshold", **RULE)
            previous = level


def log_range(ax: Axes, values: Iterable[float | None], *, decades: float = 12) -> None:
    """A logarithmic vertical axis over the positive values, down to `decades` below the largest."""
    shown = style.positive(values)
    top = np.nanmax(shown) if np.isfinite(shown).any() else 1.0
    bottom = max(np.nanmin(shown, initial=top), top * 10**-decades)
    margin = max((top / bottom) ** 0.05, 1.2)
    ax.set_ylim(bottom / margin, top * margin)
    style.log_axis(ax, "y")


def sample_axis(ax: Axes, sizes: Iterable[int]) -> None:
    """A logarithmic axis of N, with its ticks at the sample sizes if they are evenly spread."""
    ticks = sorted(set(sizes)) or [1]
    ax.set_xlim(ticks[0] / 1.5, ticks[-1] * 1.5)
    style.log_axis(ax, "x")
    steps = np.diff(np.log(ticks))
    if len(steps) and steps.min() > 0.7 * steps.max() and ticks[-1] < 1e5:
        ticks = ticks[:: math.ceil(len(ticks) / 6)]
        ax.set_xticks(ticks, [f"{n:,}" for n in ticks])
    ax.set_xlabel("Independent sequences $N$")


def _note(ax: Axes, text: str, side: int, level: float) -> None:
    note = ax.annotate(
        text,
        (side, level),
        xycoords=ax.get_yaxis_transform(),
        xytext=(-1 if side else 3, 1),
        textcoords="offset points",
        ha="right" if side else "left",
        va="bottom",
        color="#555555",
        fontsize="x-small",
    )
    note.set_in_layout(False)
