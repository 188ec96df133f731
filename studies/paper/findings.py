"""What `study paper` concludes from its measurements, as its summary holds it."""

from dataclasses import dataclass

from ...records.audit.parts import Series, SparseSeries, Window
from ...records.claims import Verdict
from .results import LearningRun, NullRun, TailRun

INSTRUMENTS = ("paper", "exact", "planted")
LEARNT_SHARE = 0.5
"""A lag is learnt when the output holds at least this share of its weight."""


@dataclass(frozen=True)
class Scaling:
    """The sequences `required` at some lags, against -κ·ln f there. The claim is a `slope` of 1 for ln N."""

    predictor: Series
    required: Series
    slope: float | None


@dataclass(frozen=True)
class Reading:
    """One trained net, as one instrument sees it.

    `shape` is ``exponential`` or ``polynomial``, or None if they fit `envelope` about equally well.
    `decay_length` is the lag over which the fitted exponential falls by e, and `spread` the standard deviation
    of ln τ over the units. `windows` has a row for each sample size, the last for the one that claims compare.
    """

    instrument: str
    cell: str
    optimizer: str
    seed: int
    lags: tuple[int, ...]
    envelope: Series
    shape: str | None
    decay_length: float | None
    spread: float | None
    alpha: float | None
    windows: tuple[Window, ...]
    scaling: Scaling


@dataclass(frozen=True)
class Check:
    """One `part` of a claim under one instrument: in how many of the repeats it `passed`, and `failed`.

    In the other repeats it could not be told. A check that is not `decisive` only informs.
    """

    claim: int
    part: str
    instrument: str
    measured: str
    passed: int
    failed: int
    repeats: int
    verdict: Verdict
    decisive: bool = True


@dataclass(frozen=True)
class Score:
    """Lags that were learnt or not, by whether they were predicted to be."""

    hits: int
    misses: int
    false_alarms: int
    rejections: int

    @property
    def accuracy(self) -> float | None:
        """The mean of the accuracies on learnt and on unlearnt lags, so that any constant answer gets 0.5."""
        learnt, unlearnt = self.hits + self.misses, self.false_alarms + self.rejections
        return (self.hits / learnt + self.rejections / unlearnt) / 2 if learnt and unlearnt else None


@dataclass(frozen=True)
class Predictor:
    """Calls a lag learnt when its value reaches `bar`, which is `calibrated` on the development tasks or given.

    `values` has an item for each lag of each run in turn. The tasks that it is `tested_on` are its held-out ones.
    """

    name: str
    calibrated: bool
    bar: float
    values: SparseSeries
    tested_on: tuple[str, ...]
    by_task: dict[str, Score]
    development: Score
    held_out: Score


@dataclass(frozen=True)
class Results:
    """The `results` of the summary. `earlier_windows` are the paper's estimator's at its earlier threshold."""

    max_lag: int
    readings: tuple[Reading, ...]
    earlier_windows: dict[str, tuple[Window, ...]]
    checks: tuple[Check, ...]
    verdicts: tuple[dict[str, Verdict], ...]
    tails: tuple[TailRun, ...]
    nulls: tuple[NullRun, ...]
    null_n: int
    learning: tuple[LearningRun, ...]
    predictors: tuple[Predictor, ...]
