"""Which runs a sample complexity takes: a race of learning rates on one seed, then the winner on others."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...base.checks import check_count, check_positive
from ...records.retrieval import LearningCurve, SampleComplexity


@dataclass(frozen=True)
class RunLimits:
    """One run on fresh batches, tested `every` so many steps, until the `threshold` or `max_prompts`."""

    learning_rate: float
    seed: int
    threshold: float
    max_prompts: int
    batch_size: int
    every: int


@dataclass(frozen=True)
class Search:
    """The settings of `sample_complexity`. Whoever runs the trials asks for `pending` until it is empty."""

    threshold: float
    learning_rates: tuple[float, ...]
    repeats: int
    max_prompts: int
    batch_size: int = 64
    every: int = 10
    seed: int = 0

    def __post_init__(self) -> None:
        check_positive("threshold", self.threshold)
        if not self.learning_rates:
            raise ValueError("learning_rates is empty: give at least one rate")
        rates = dict.fromkeys(check_positive("each learning rate", rate) for rate in self.learning_rates)
        object.__setattr__(self, "learning_rates", tuple(rates))
        for name, least in (("repeats", 1), ("batch_size", 1), ("every", 1), ("seed", 0)):
            object.__setattr__(self, name, check_count(name, getattr(self, name), least=least))
        cap = check_count("max_prompts", self.max_prompts, least=self.batch_size)
        object.__setattr__(self, "max_prompts", cap)

    @property
    def raced(self) -> int:
        """The number of tuning runs."""
        return len(self.learning_rates) if len(self.learning_rates) > 1 else 0

    def pending(self, done: Sequence[LearningCurve]) -> list[RunLimits]:
        """The trials that can run side by side after those `done`, which are in the order given here."""
        first_seed = self.seed * (self.repeats + 1)
        if len(done) < self.raced:
            to_beat = min((run.n for run in done if run.reached), default=self.max_prompts)
            return [self._trial(self.learning_rates[len(done)], first_seed, to_beat)]
        # The winner of a race was in part lucky, so its seed is not among those reported.
        rate = min(done[: self.raced], key=_rank).learning_rate if self.raced else self.learning_rates[0]
        repeats = range(len(done) - self.raced, self.repeats)
        return [self._trial(rate, first_seed + 1 + repeat, self.max_prompts) for repeat in repeats]

    def result(self, done: Sequence[LearningCurve]) -> SampleComplexity:
        return SampleComplexity.of(done[self.raced :], done[: self.raced], self.threshold)

    def _trial(self, rate: float, seed: int, max_prompts: int) -> RunLimits:
        return RunLimits(rate, seed, self.threshold, max_prompts, self.batch_size, self.every)


def _rank(run: LearningCurve) -> tuple[float, bool, float]:
    """Fewest prompts first; among runs that never got there, the least error without diverging."""
    return run.n if run.reached else float("inf"), run.reason is not None, run.least_error
