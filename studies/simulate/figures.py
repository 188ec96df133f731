"""Simulated error rates, required samples and windows, over the theory's curves."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import PurePath
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from ...base.status import Status
from ...figures.core import style
from ...figures.core.style import Look
from ...simulate.detection.influences import DETECTORS
from .results import ErrorCurves, Limits, RequiredLine, WindowCurve

_COLOURS = [style.PALETTE[k] for k in (1, 2, 4, 0, 3, 5, 6)]
_LOOKS = {
    name: Look(name, colour, marker)
    for name, colour, marker in zip(DETECTORS, cycle(_COLOURS), cycle(style.MARKERS))
}
_BOUNDS = {
    "mean": ("exact, for the mean", style.INK, "-"),
    "fano": ("Fano", style.INK, "--"),
    "lan": ("LAN", style.INK, ":"),
    "optimal": ("best test, large N", style.GREY, "-."),
}
_WINDOW_AXES = {"logarithmic": "window H", "polynomial": "window H", "exponential": "ln(1 + H)"}


def alpha_looks(alphas: Sequence[float]) -> dict[float, Look]:
    looks = style.looks(f"α = {alpha!r}".removesuffix(".0") for alpha in alphas)
    return dict(zip(alphas, looks.values(), strict=True))


def plot_errors(curves: ErrorCurves, error: float, ax: Axes) -> None:
    """Error against N. Where no error was seen there is no point."""
    for criterion, sizes in curves.bounds.items():
        label, colour, dashes = _BOUNDS[criterion]
        ax.plot(style.positive(sizes), curves.errors, dashes, color=colour, linewidth=1, label=label)
    for detector in dict.fromkeys(point.detector for point in curves.points):
        rows = [(p.n, p.rate, p.low, p.high) for p in curves.points if p.detector == detector and p.rate > 0]
        _points(ax, np.reshape(rows, (-1, 4)), _LOOKS[detector], label=detector, **_nested(detector))
    ax.axhline(error, color=style.GREY, linewidth=0.6, zorder=1)
    style.log_axis(ax, "xy")
    ax.set(xlim=(0.8, 5 * curves.predicted_n), ylim=(min(30 * curves.errors[0], error / 3), 0.6))
    ax.set(title=f"α = {curves.alpha:g}, Δ = {curves.signal:.2g}σ", xlabel="samples N", ylabel="error rate")


def plot_required(lines: Sequence[RequiredLine], alpha: float, ax: Axes) -> None:
    """Required N against the signal, with each fitted exponent beside the theory's."""
    ax.set(title=f"α = {alpha:g}", xlabel="signal Δ/σ", ylabel="required N")
    for line in lines:
        look, rows = _LOOKS[line.detector], np.array([(p.signal, p.n, p.low, p.high) for p in line.points])
        theory = f"κ = {line.expected:.3g}" if line.detector == "mean" else f"{line.expected:g}"
        _points(ax, rows, look, label=f"{look.name} {line.exponent:.2f} ({theory})", **_nested(line.detector))
        ax.plot(rows[:, 0], line.factor * rows[:, 0] ** -line.exponent, color=look.colour, linewidth=0.9)
    if not lines:
        style.say(ax, "out of the search's reach")
        return
    style.log_axis(ax, "xy")
    ax.legend(loc="lower left", handlelength=1, labelspacing=0.25, borderaxespad=0.2, fontsize=7)


def plot_simulated_windows(curves: Sequence[WindowCurve], looks: Mapping[float, Look], ax: Axes) -> None:
    """The windows of one envelope, on axes that make its closed form straight."""
    growth = curves[0].growth
    transform = np.log1p if growth == "exponential" else np.asarray
    shown = style.floats if growth == "logarithmic" else style.positive
    for curve in curves:
        look = looks[curve.alpha]
        ax.plot(curve.curve_n, transform(shown(curve.curve_lag)), color=look.colour, linewidth=1)
        for bound, shortcut in dict.fromkeys((p.status == Status.AT_LEAST, p.shortcut) for p in curve.points):
            points = [
                p for p in curve.points if (p.status == Status.AT_LEAST, p.shortcut) == (bound, shortcut)
            ]
            rows = np.array([(p.n, p.lag, p.low, p.high) for p in points], dtype=float)
            rows[:, 1] = shown(rows[:, 1])
            rows[:, 1:] = transform(rows[:, 1:])
            face = "white" if shortcut else look.colour
            _points(ax, rows, look, marker="^" if bound else look.marker, markerfacecolor=face)
    detected = any(point.lag for curve in curves for point in curve.points)
    style.log_axis(ax, "xy" if detected and growth != "logarithmic" else "x")
    ax.set(
        title=style.literal(PurePath(curves[0].envelope).name[:22]),
        xlabel="samples N",
        ylabel=_WINDOW_AXES[growth],
    )
    if not detected:
        style.say(ax, "no window: raise the gain or N")


def plot_concentration(limits: Sequence[Limits], looks: Mapping[float, Look], ax: Axes) -> None:
    for each in limits:
        look, n, theory = looks[each.alpha], np.array(each.n), 1 - 1 / each.alpha
        label = f"{look.name}: {each.rate:.3f} ({theory:.3f})"
        ax.plot(n, each.spread, look.marker, color=look.colour, label=label)
        ax.plot(n, each.spread[0] * (n / n[0]) ** -theory, color=look.colour, linewidth=1)
    style.log_axis(ax, "xy")
    ax.set(title="Concentration of the mean", xlabel="samples N", ylabel="typical |mean|/σ")
    ax.legend(title="fitted rate (1/κ)", title_fontsize=7.5, handlelength=1, alignment="left")


def plot_lan(limits: Sequence[Limits], looks: Mapping[float, Look], ax: Axes) -> None:
    for each in limits:
        look = looks[each.alpha]
        ax.plot(each.n, each.distance, marker=look.marker, color=look.colour, linewidth=1, label=look.name)
    style.log_axis(ax, "x")
    ax.axhspan(0, limits[0].resolution, color=style.SHADE, zorder=0, label="within chance")
    ax.set(
        title="Approach to the LAN limit", xlabel="samples N", ylabel="Kolmogorov distance", ylim=(0, None)
    )
    ax.legend()


def alpha_keys(looks: Mapping[float, Look]) -> dict[str, dict[str, Any]]:
    return {k.name: {"color": k.colour, "marker": k.marker, "linewidth": 1} for k in looks.values()}


def _nested(detector: str) -> dict[str, Any]:
    """The detectors often coincide, so each is drawn smaller than the one before, and on top of it."""
    rank = list(DETECTORS).index(detector)
    return {
        "markersize": max(6 - 0.6 * rank, 2),
        "markeredgewidth": 0.3,
        "markeredgecolor": "white",
        "zorder": 3 + rank,
    }


def _points(ax: Axes, rows: NDArray[np.float64], look: Look, **options: Any) -> None:
    """Rows of x, y, and the two ends of y's interval."""
    x, y, low, high = rows.T
    options = {"marker": look.marker, "zorder": 3, **options}
    ax.errorbar(x, y, np.abs([y - low, high - y]), linestyle="", color=look.colour, elinewidth=0.8, **options)
