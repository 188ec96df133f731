"""What `study paper` measures, and what it concludes. A `Series` has one value for each of the `lags` beside it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...base.status import Status
from ...records.audit.parts import Series, SparseSeries, Tail, Window
from ...records.audit.result import AuditResult
from ...records.claims import Verdict

INSTRUMENTS = ("paper", "exact", "planted")
LEARNT_SHARE = 0.5
"""A lag is learnt when the output holds at least this share of its weight."""

LATEST_THRESHOLD = 20.0
EARLIER_THRESHOLD = 0.1
"""The detection thresholds in two versions of the author's code."""


@dataclass(frozen=True)
class PaperStatistic:
    """The `mean` of the paper's ψ at each lag, with the tail index and the scale fitted to it there."""

    lags: tuple[int, ...]
    mean: Series
    alpha: Series
    scale: Series

    def strength(self, n: float) -> NDArray[np.float64]:
        """|mean ψ|·N^(1/κ)/σ, which is compared with the threshold. It does not grow where α ≤ 1."""
        scale = np.array(self.scale)
        ratio = np.divide(np.abs(self.mean), scale, out=np.zeros_like(scale), where=scale > 0)
        return ratio * n ** (1 - 1 / np.maximum(self.alpha, 1))

    def window(self, n: int, threshold: float = LATEST_THRESHOLD) -> Window:
        """The largest lag detected. The paper's estimator gives no interval."""
        lag = int(np.max(self.lags, where=self.strength(n) > threshold, initial=0))
        if lag == self.lags[-1]:
            return Window(n, lag, lag, None, Status.AT_LEAST, "The window reaches the largest lag probed.")
        return Window(n, lag, lag, lag, Status.RESOLVED if lag else Status.NONE)

    def required(self, threshold: float = LATEST_THRESHOLD) -> SparseSeries:
        """The N at which each lag reaches the threshold."""
        alpha = np.array(self.alpha)
        with np.errstate(divide="ignore", over="ignore"):
            sizes = (threshold / self.strength(1)) ** (alpha / (alpha - 1))
        return tuple(float(n) if a > 1 and n < np.inf else None for n, a in zip(sizes, alpha, strict=True))


@dataclass(frozen=True)
class CellRun:
    """One net trained on the multi-lag task, under the audit and under the paper's estimator."""

    cell: str
    optimizer: str
    seed: int
    validation_loss: float
    audit: AuditResult
    statistic: PaperStatistic


@dataclass(frozen=True)
class NoiseCase:
    """The measured windows under label noise of index `alpha`, with each sequence's gradient `clipped` or not.

    `tail` is estimated from the gradients. `exponent` is the slope of ln(margin) on ln N, which should be 1/κ.
    """

    alpha: float
    clipped: bool
    tail: Tail
    exponent: float | None
    windows: tuple[Window, ...]


@dataclass(frozen=True)
class TailRun:
    """One net, probed with as many fresh `sequences` under each kind of label noise."""

    cell: str
    seed: int
    sequences: int
    strength: float
    cases: tuple[NoiseCase, ...]

    @property
    def controlled(self) -> bool:
        """Whether the label noise sets the gradients' tail. It doesn't if Gaussian labels already give heavy ones."""
        return all(case.tail.alpha_used == 2 for case in self.cases if case.alpha == 2 and not case.clipped)


@dataclass(frozen=True)
class NullRun:
    """Both estimators on targets that are pure noise.

    `untrained` and `trained` are the paper's statistic. With no dependency planted, the midpoint test on `n`
    fresh sequences raised `alarms` in `tests` decisions at the lags within its window, `planted`. `memoryless`
    is the window that the audit gives a model that sees only the present input, at the paper's N.
    """

    cell: str
    seed: int
    untrained: PaperStatistic
    trained: PaperStatistic
    planted: Window
    alarms: int
    tests: int
    memoryless: Window


@dataclass(frozen=True)
class LearningRun:
    """One net trained on `n` sequences of a `task`, and the `shares` of its `weights` that it learnt.

    `initial` and `early` are each lag's margin for one sequence, at its own weight, before training and at
    `early_step`. `statistic` is the paper's at that step, and `focus` the share of each lag that the best step
    along its matched direction would learn then.
    """

    task: str
    held_out: bool
    cell: str
    seed: int
    n: int
    lags: tuple[int, ...]
    weights: Series
    shares: Series
    initial: Series
    early: Series
    early_step: int
    focus: SparseSeries
    statistic: PaperStatistic


@dataclass(frozen=True)
class Measurements:
    """All finished jobs. Windows are compared at `n` sequences, and those of the paper's estimator at `paper_n`."""

    n: int
    paper_n: int
    cells: tuple[CellRun, ...]
    tails: tuple[TailRun, ...]
    nulls: tuple[NullRun, ...]
    learning: tuple[LearningRun, ...]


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
