"""How many prompts a learner needs on a retrieval task, and what the study of that measured."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..base.status import Status
from .audit.aggregate import over_seeds
from .audit.parts import Window


@dataclass(frozen=True)
class LearningCurve:
    """One training run: the test `errors` after so many `prompts`, until it `reached` the threshold or ended.

    `reason` says why it diverged, if it did.
    """

    learning_rate: float
    seed: int
    prompts: tuple[int, ...]
    errors: tuple[float, ...]
    reached: bool
    reason: str | None = None

    @property
    def n(self) -> int:
        """The prompts that the run needed if it `reached` the threshold, and otherwise a lower bound."""
        return self.prompts[-1] if self.prompts else 0

    @property
    def least_error(self) -> float:
        return min(self.errors, default=float("inf"))


@dataclass(frozen=True)
class SampleComplexity:
    """The number of prompts `n` after which the test error first falls below `threshold`.

    `n` is the median of the `runs`, one for each seed, and `low` to `high` is their range. A run that did not
    get there counts as a lower bound: `high` is then None, and `status` is ``at_least`` if `n` depends on it.
    The `tuning` runs, one for each rate of the grid on a seed of their own, chose the `learning_rate`.
    """

    n: int
    low: int
    high: int | None
    status: Status
    threshold: float
    learning_rate: float
    runs: tuple[LearningCurve, ...] = field(repr=False)
    tuning: tuple[LearningCurve, ...] = field(repr=False)

    @classmethod
    def of(
        cls, runs: Sequence[LearningCurve], tuning: Sequence[LearningCurve], threshold: float
    ) -> "SampleComplexity":
        """Sum up the runs of several seeds at one learning rate."""
        median = over_seeds(
            [_as_window(run.n, run.n, run.n if run.reached else None, run.reached) for run in runs]
        )
        return cls(
            n=median.lag or 0,
            low=median.low or 0,
            high=median.high,
            status=Status.AT_LEAST if median.status == Status.AT_LEAST else Status.RESOLVED,
            threshold=threshold,
            learning_rate=runs[0].learning_rate,
            runs=tuple(runs),
            tuning=tuple(tuning),
        )

    @property
    def at_edge(self) -> bool:
        """Whether the chosen rate is the largest or smallest of several, so that a wider grid might do better."""
        rates = [run.learning_rate for run in self.tuning]
        return bool(rates) and self.learning_rate in (min(rates), max(rates))

    def as_window(self) -> Window:
        """The count in the form of a window, whose bounds are aggregated and drawn by the same rules."""
        return _as_window(self.n, self.low, self.high, self.status == Status.RESOLVED)

    def __str__(self) -> str:
        if self.status == Status.AT_LEAST:
            return f"at least {self.n:,}"
        if self.high is None:
            return f"{self.n:,} ({self.low:,} to no upper end)"
        return f"{self.n:,}" if self.low == self.high else f"{self.n:,} ({self.low:,} to {self.high:,})"


def _as_window(n: int, low: int, high: int | None, resolved: bool) -> Window:
    return Window(1, n, low, high, Status.RESOLVED if resolved else Status.AT_LEAST)


Experiment = Literal["lengths", "simple", "heads"]
LEARNERS = {"transformer": "Transformer", "rnn": "RNN", "feedforward": "feedforward net"}


@dataclass(frozen=True)
class Measurement:
    """What one `learner` needed on one task. Only a Transformer has `heads`."""

    experiment: Experiment
    learner: str
    length: int
    q: int
    heads: int | None
    needed: SampleComplexity


@dataclass(frozen=True)
class Construction:
    """The test `error` of the hand-built Transformer on one task."""

    length: int
    q: int
    error: float


@dataclass(frozen=True)
class RetrievalResults:
    """All that the study measured, with its `recipe` in words."""

    recipe: str
    measurements: tuple[Measurement, ...]
    constructions: tuple[Construction, ...]

    def of(self, experiment: Experiment, learner: str | None = None) -> list[Measurement]:
        """The measurements of one experiment, by q, length and heads."""
        chosen = (m for m in self.measurements if m.experiment == experiment and learner in (None, m.learner))
        return sorted(chosen, key=lambda m: (m.q, m.length, m.heads or 0))


def needs_retrieval(length: int, threshold: float) -> bool:
    """Whether the threshold lies below 1 - 2/N, about the error that is reached without looking anything up."""
    return threshold < 1 - 2 / length
