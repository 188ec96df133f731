"""The window against the number of sequences, for several kinds of noise and criteria."""

import io
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..base.types import PathLike
from ..records.storage.writing import write_bytes
from ..theory.predictions import ScalingCurve
from .core import style

_DASHES: dict[str, Any] = {"mean": "-", "fano": "--", "lan": "-.", "optimal": ":"}
_FORMATS = ("png", "pdf", "svg")

# The window is drawn as it is up to 10^3, on a log axis up to 10^30, and beyond that as its count of digits.
_LINEAR_UP_TO, _LOG_UP_TO = 3, 30


def plot_scaling(curves: Sequence[ScalingCurve], ax: Axes | None = None) -> Axes:
    """Draw H_N against N, with a colour for each α and a kind of line for each criterion."""
    ax = style.axes(ax)
    colours = dict(zip(dict.fromkeys(curve.alpha for curve in curves), itertools.cycle(style.PALETTE)))
    largest = max(np.max(curve.log10_lag, where=np.isfinite(curve.log10_lag), initial=-1) for curve in curves)
    with style.context():
        for curve in curves:
            heights = style.positive(curve.log10_lag) if largest > _LOG_UP_TO else 10**curve.log10_lag
            line: dict[str, Any] = {"color": colours[curve.alpha], "linestyle": _DASHES[curve.criterion]}
            ax.plot(curve.n, np.where(curve.measured, heights, np.nan), **line)
            past_the_table = ~curve.measured | np.append(~curve.measured[1:], False)
            ax.plot(curve.n, np.where(past_the_table, heights, np.nan), alpha=0.35, **line)
        style.log_axis(ax, "xy" if largest > _LINEAR_UP_TO else "x")
        if largest <= _LINEAR_UP_TO:
            ax.set_ylim(bottom=0)
        if largest < 0:
            style.say(ax, "No lag is detectable with this few sequences")
        ax.set_xlim(curves[0].n[0], curves[0].n[-1])
        ax.set_xlabel("Independent sequences $N$")
        ax.set_ylabel(r"$\log_{10}$ of the window $H_N$" if largest > _LOG_UP_TO else "Window $H_N$ (steps)")
        ax.legend(handles=_legend(curves, colours), loc="upper left", bbox_to_anchor=(1.01, 1))
    return ax


def _legend(curves: Sequence[ScalingCurve], colours: dict[float, str]) -> list[Line2D]:
    handles = [Line2D([], [], color=colour, label=f"α = {alpha:g}") for alpha, colour in colours.items()]
    for criterion in dict.fromkeys(curve.criterion for curve in curves):
        handles.append(Line2D([], [], color=style.INK, linestyle=_DASHES[criterion], label=criterion))
    if not all(curve.measured.all() for curve in curves):
        handles.append(Line2D([], [], color=style.INK, alpha=0.35, label="past the table's last lag"))
    return handles


def write_scaling(path: PathLike, curves: Sequence[ScalingCurve], *, title: str) -> None:
    """Save the plot in the format that the file's suffix names."""
    suffix = Path(path).suffix.lower().lstrip(".")
    if suffix not in _FORMATS:
        raise ValueError(f"a plot's file name must end in .png, .pdf or .svg, got {str(path)!r}")
    figure, ax = style.figure(width=6.4)
    content = io.BytesIO()
    with style.context():
        plot_scaling(curves, ax).set_title(style.literal(title))
        figure.savefig(content, format=suffix, dpi=200)
    write_bytes(path, content.getvalue())
