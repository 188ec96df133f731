"""Plots of the look-back: the loss against the history, the missed lags, and the channels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from ..base.status import Status
from ..records.lookback import ChannelGain, LookbackResult, LossCurve, MissedLag, duration
from .core import marks, style

_NET, _LINEAR, _RETRAINED = style.PALETTE[0], style.PALETTE[1], style.INK
_BASELINES = {"mean": ("mean", ":"), "last": ("last value", "--"), "seasonal": ("a season ago", "-.")}
_LOSSES = {"mse": "mean squared error", "l1": "mean absolute error", "huber": "Huber loss"}
_HEADROOM = 2.0


def plot_lookback(result: LookbackResult, ax: Axes | None = None) -> Axes:
    """Draw the held-out loss against the history, for the net and the ridge regression, over the baselines.

    The recommended length is a vertical line within its interval, and nets that were really retrained are black
    dots. A baseline far above the curves is only listed in the legend.

    Parameters
    ----------
    result : LookbackResult
        From `nets.lookback`.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(result, LookbackResult):
        raise ValueError(f"result must come from nets.lookback, got a {type(result).__name__}")
    with style.drawing(ax) as ax:
        _curve(ax, result.histories, result.net, _NET, "net")
        _curve(ax, result.histories, result.linear, _LINEAR, "ridge regression", filled=False)
        if result.retrained is not None:
            losses = style.floats(result.retrained.curve.loss)
            ax.plot(result.retrained.lengths, losses, label="net, retrained", **marks.dots(_RETRAINED, "D"))
        _recommendation(ax, result)
        top = np.nanmax(style.floats([*result.net.high, *result.linear.high]))
        for name, (label, dashes) in _BASELINES.items():
            if (level := getattr(result.baselines, name)) is None:
                continue
            if level <= _HEADROOM * top:
                ax.axhline(level, color=style.GREY, linewidth=0.8, linestyle=dashes, label=label)
            else:
                ax.plot([], [], linestyle="none", label=f"{label}: {level:.3g}, off the scale")
        lowest = np.nanmin(style.floats([*result.net.low, *result.linear.low]))
        style.log_axis(ax, "xy" if lowest > 0 else "x")
        _history_axis(ax, result)
        ax.set_ylabel(f"Held-out {_LOSSES[result.loss]}")
        ax.legend(fontsize="small", frameon=False)
    return ax


def draw_gains(ax: Axes, gains: Sequence[ChannelGain | MissedLag]) -> None:
    """A row for each, the first at the top, with its share of the loss and the interval."""
    rows = np.arange(len(gains))
    ax.hlines(rows, [each.low for each in gains], [each.high for each in gains], color=_NET, linewidth=1.0)
    ax.plot([each.gain for each in gains], rows, **marks.dots(_NET, "o"))
    ax.axvline(0, **marks.RULE)
    ax.set_yticks(rows, [style.literal(_label(each)) for each in gains])
    ax.set(ylim=(len(gains) - 0.4, -0.6), xlabel="Share of the loss saved")
    ax.xaxis.set_major_formatter(ticker.PercentFormatter(1))


def _label(gain: ChannelGain | MissedLag) -> str:
    if isinstance(gain, ChannelGain):
        return gain.name[:40]
    return f"{'change in ' * gain.change}{gain.channel[:40]}, lag {gain.lag}"


def _curve(
    ax: Axes, histories: Sequence[int], curve: LossCurve, colour: str, label: str, *, filled: bool = True
) -> None:
    """Only one interval is `filled`, since two colours would mix to the grey of the recommendation."""
    bounds = style.floats(curve.low), style.floats(curve.high)
    if filled:
        ax.fill_between(histories, *bounds, color=colour, alpha=0.13, linewidth=0)
    else:
        ax.plot(histories, np.transpose(bounds), color=colour, linewidth=0.5, alpha=0.6)
    ax.plot(
        histories,
        style.floats(curve.loss),
        color=colour,
        marker="o",
        markersize=2.5,
        label=label,
        zorder=2 + filled,
    )


def _recommendation(ax: Axes, result: LookbackResult) -> None:
    advice = result.recommended.net
    if advice.high is not None and advice.high > advice.low:
        ax.axvspan(advice.low, advice.high, color=style.SHADE, zorder=0)
    label = f"recommended: {'at least ' * (advice.status == Status.AT_LEAST)}{advice.length:,}"
    ax.axvline(advice.length, color=_NET, linewidth=0.9, linestyle=(0, (4, 2)), label=label)


def _history_axis(ax: Axes, result: LookbackResult) -> None:
    """Ticks at the recommended length, and at histories far enough apart, each also in the file's own time."""
    ticks, gap = [result.recommended.net.length], np.log(result.histories[-1] / result.histories[0]) / 10
    seconds = result.step_seconds
    # The roundest times come first, and so get the ticks.
    for history in sorted(
        result.histories, key=lambda k: float(duration(k, seconds).split()[0]) if seconds else k
    ):
        if all(abs(np.log(history / other)) > gap for other in ticks):
            ticks.append(history)
    ax.set_xticks(ticks, [f"{k:,}\n{duration(k, seconds)}" if seconds else f"{k:,}" for k in ticks])
    ax.set_xlabel("History (steps)")
