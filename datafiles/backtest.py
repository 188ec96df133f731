"""A panel split in time, scaled on its training part, and cut into windows with several horizons."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .forecast import carry_forward
from .long_format import Panel

TRAINING, VALIDATION, TEST = range(3)

_VALIDATION_SHARE = 0.2  # Of the rows before the test part.
_FEWEST_VALUES = 4
_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Backtest:
    """The rows of all series, laid end to end. A window is known by its origin: the row of its last input.

    Attributes
    ----------
    inputs, target : ndarray
        (rows, channels) without holes, and (rows,) with NaN where it is missing.
    part : ndarray
        Whether each row is for `TRAINING`, `VALIDATION` or `TEST`. In each series they come in that order.
    age, remaining : ndarray
        How many rows of its series come before each row, and after it.
    times : ndarray
    horizons : tuple of int
        How many rows after the origin each target lies, in rising order.
    names : tuple of str
        The channels. The sine and cosine of a calendar feature share a name.
    """

    inputs: np.ndarray
    target: np.ndarray
    part: np.ndarray
    age: np.ndarray
    remaining: np.ndarray
    times: np.ndarray
    horizons: tuple[int, ...]
    names: tuple[str, ...]

    def origins(self, length: int, first: int, last: int | None = None) -> np.ndarray:
        """In time order, the windows of `length` rows with a target, all of whose targets lie in these parts."""
        rows = np.flatnonzero((self.age >= length - 1) & (self.remaining >= self.horizons[-1]))
        last = first if last is None else last
        rows = rows[(self.part[rows + 1] >= first) & (self.part[rows + self.horizons[-1]] <= last)]
        scored = np.zeros(len(rows), dtype=bool)
        for horizon in self.horizons if len(rows) else ():
            scored |= ~np.isnan(self.target[rows + horizon])
        rows = rows[scored]
        return rows[np.argsort(self.times[rows], kind="stable")]

    def windows(self, origins: np.ndarray, length: int) -> np.ndarray:
        """(windows, length, channels)."""
        return self.inputs.take(origins[:, None] + np.arange(1 - length, 1), axis=0)

    def targets(self, origins: np.ndarray) -> np.ndarray:
        """The shape of `origins`, and then the horizons."""
        return self.target[origins[..., None] + self.horizons]


def make_backtest(
    panel: Panel,
    channels: tuple[str, ...],
    horizons: tuple[int, ...],
    *,
    test_share: float,
    standardise: bool,
    calendar: bool,
) -> tuple[Backtest, list[str]]:
    """The backtest with these columns as its `channels`, and notes on how it was made.

    The target is scaled series by series, so that each counts alike, and the other columns over all series.
    A missing input repeats the last known value of its series.
    """
    sizes = np.diff(panel.starts)
    series = np.repeat(np.arange(len(sizes)), sizes)
    age = np.arange(len(series)) - panel.starts[series]
    part, notes = _parts(panel, series, (age + 0.5) / sizes[series], test_share)
    training = part == TRAINING

    centre, spread = _scales(panel.values[:, 0], training, series)
    if not (usable := spread > 0).any():
        raise ValueError(
            f"the target {panel.columns[0]!r} is constant, or has under {_FEWEST_VALUES} values, in the "
            f"{training.sum():,} rows that would train the net: bring more rows, or choose another target"
        )
    if not usable.all():
        notes.append(f"Left out {np.sum(~usable):,} series that are constant or absent in the training part.")
    kept = usable[series]

    def column(name: str, *, filled: bool) -> np.ndarray:
        values = panel.values[kept, panel.columns.index(name)]
        if name == panel.columns[0]:
            mean, deviation = centre[series[kept]], spread[series[kept]]
        else:
            mean, deviation = np.nan_to_num(_scales(values, training[kept], np.zeros(len(values), dtype=int)))
        values = values - mean
        if filled:
            values[(age[kept] == 0) & np.isnan(values)] = 0
            values = carry_forward(values[:, None])[:, 0]
        # A column that is constant in training has taught the net nothing, so it stays at 0.
        scaled = values / np.where(deviation > 0, deviation, np.inf) if standardise else values + mean
        return scaled.astype(np.float32)

    features = _calendar(panel, kept) if calendar else []
    inputs = [*(column(name, filled=True) for name in channels), *(values for _, values in features)]
    if (missing := np.isnan(panel.values)).any():
        notes.append(
            f"A missing input repeats the last known value, and a missing target ({missing[:, 0].sum():,} of "
            f"{len(missing):,}) is not scored."
        )
    backtest = Backtest(
        inputs=np.column_stack(inputs),
        target=column(panel.columns[0], filled=False),
        part=part[kept],
        age=age[kept],
        remaining=(sizes[series] - 1 - age)[kept],
        times=panel.times[kept],
        horizons=horizons,
        names=(*channels, *(name for name, _ in features)),
    )
    return backtest, notes


def seasons(step_seconds: float | None) -> list[int]:
    """The steps in a day and a week or, for slower data, in a year."""
    if step_seconds is None:
        return []
    periods = (_DAY, 7 * _DAY) if step_seconds < 7 * _DAY else (365.25 * _DAY,)
    return [round(period / step_seconds) for period in periods if period > 1.5 * step_seconds]


def _parts(
    panel: Panel, series: np.ndarray, position: np.ndarray, test_share: float
) -> tuple[np.ndarray, list[str]]:
    """Cut all series at the same two times, so that none shows the future of another, if they run side by side."""
    shares = [(1 - test_share) * (1 - _VALIDATION_SHARE), 1 - test_share]
    if panel.time and len(panel.starts) > 2:
        part = np.searchsorted(np.quantile(panel.times, shares), panel.times).astype(np.int8)
        trained = np.bincount(series, part == TRAINING) >= _FEWEST_VALUES
        if (part == TEST).any() and trained[series[part == TEST]].mean() >= 0.5:
            return part, []
    notes = ["The series share too few times to be cut at one, so each is split by its own length."]
    return np.searchsorted(shares, position).astype(np.int8), notes * (len(panel.starts) > 2)


def _scales(values: np.ndarray, training: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each group's mean and standard deviation in training. The latter is 0 if it has too few values."""
    # Dividing by the largest value first keeps the squares of huge and tiny units in range.
    unit = np.nanmax(np.abs(values[training]), initial=0) or 1.0
    found = pd.Series(np.where(training, values, np.nan) / unit).groupby(groups).agg(["mean", "std", "count"])
    return unit * np.array([found["mean"], found["std"].where(found["count"] >= _FEWEST_VALUES, 0)])


def _calendar(panel: Panel, kept: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """A sine and a cosine for each cycle that is longer than a step, and that the data go through twice."""
    if not panel.is_calendar:
        raise ValueError("--calendar needs dates, and none were found: name their column with --time")
    seconds = panel.times[kept] / 1e6
    step, span = np.median(np.abs(np.diff(seconds))), np.ptp(seconds)
    cycles = {"time of day": _DAY, "day of week": 7 * _DAY, "time of year": 365.2425 * _DAY}
    return [
        (name, wave(2 * np.pi * (seconds % period) / period).astype(np.float32))
        for name, period in cycles.items()
        if 1.5 * step < period <= span / 2
        for wave in (np.sin, np.cos)
    ]
