"""Claim 9: whether a window tells which lags a net learns, and whether anything tells it better.

A window says that the gradient would reveal a lag. Learning it also takes telling the lag from its neighbours,
which needs more. So besides the windows as they stand, two predictors are tried, each with one calibrated bar,
and each judged only on tasks that had no part in choosing it or its bar.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ....base.types import Array
from ..plan import FINAL_TASKS
from ..results import LATEST_THRESHOLD, LEARNT_SHARE, Check, LearningRun, Predictor, Score
from .verdicts import check, median_text

Mask = NDArray[np.bool_]

GOOD = 0.8
"""The balanced accuracy of a predictor that tells what is learnt."""

INITIAL, EARLY, PAPER = "window at initialisation", "early window", "paper's estimator"
RAISED_INITIAL, RAISED_EARLY = "initial margin, raised bar", "early margin, raised bar"
POOLED = "pooled early margin / ℓ"
BASELINE, FINAL_BASELINE = "N/ℓ², which ignores the net", "N/ℓ², on the final tasks"


def _initial(run: LearningRun) -> Array:
    return np.sqrt(run.n) * np.array(run.initial)


def _early(run: LearningRun) -> Array:
    return np.sqrt(run.n) * np.array(run.early)


def _pooled(run: LearningRun) -> Array:
    """The lags share one recurrence, so the evidence of all of them sharpens each, and a short one first."""
    return np.linalg.norm(_early(run)) / np.array(run.lags)


def _baseline(run: LearningRun) -> Array:
    return run.n / np.square(run.lags)


@dataclass(frozen=True)
class _Rule:
    """A predictor's values at a run's lags, and its `bar`, or None to calibrate it. `final` narrows its test."""

    measure: Callable[[LearningRun], Array]
    bar: float | None = None
    final: bool = False

    def tested_on(self, run: LearningRun) -> bool:
        return run.task in {task.name for task in FINAL_TASKS} if self.final else run.held_out


_RULES = {
    INITIAL: _Rule(_initial, 1.0),
    EARLY: _Rule(_early, 1.0),
    PAPER: _Rule(lambda run: run.statistic.strength(run.n), LATEST_THRESHOLD),
    RAISED_INITIAL: _Rule(_initial),
    RAISED_EARLY: _Rule(_early),
    BASELINE: _Rule(_baseline),
    POOLED: _Rule(_pooled, final=True),
    FINAL_BASELINE: _Rule(_baseline, final=True),
}


def score_predictors(runs: Sequence[LearningRun]) -> list[Predictor]:
    learnt = np.array([share >= LEARNT_SHARE for run in runs for share in run.shares], dtype=bool)
    tasks = np.array([run.task for run in runs for _ in run.lags])
    predictors = []
    for name, rule in _RULES.items():
        tested = tuple(dict.fromkeys(run.task for run in runs if rule.tested_on(run)))
        held_out = np.isin(tasks, tested)
        values = np.array([value for run in runs for value in rule.measure(run)])
        bar = rule.bar or calibrate(values[~held_out], learnt[~held_out])
        called = values >= bar
        by_task = {task: score(called, learnt, tasks == task) for task in dict.fromkeys(tasks.tolist())}
        pooled = score(called, learnt, ~held_out), score(called, learnt, held_out)
        predictors.append(
            Predictor(name, rule.bar is None, bar, tuple(values.tolist()), tested, by_task, *pooled)
        )
    return predictors


def score(called: Mask, learnt: Mask, among: Mask | bool = True) -> Score:
    cases = called & learnt, ~called & learnt, called & ~learnt, ~called & ~learnt
    return Score(*(int(np.sum(case & among)) for case in cases))


def calibrate(values: Array, learnt: Mask) -> float:
    """The bar with the best balanced accuracy, midway between two values. It is 1 with nothing to go by."""
    levels = np.unique(values[values > 0])
    bars = np.sqrt(levels[:-1] * levels[1:])
    if not len(bars) or learnt.all() or not learnt.any():
        return 1.0
    return float(max(bars, key=lambda bar: score(values >= bar, learnt).accuracy or 0))


def learning_checks(predictors: Sequence[Predictor]) -> list[Check]:
    named = {predictor.name: predictor for predictor in predictors}
    rivals = (RAISED_EARLY, BASELINE), (POOLED, FINAL_BASELINE)
    return [*map(_tells, predictors), *(_beats(named[ours], named[theirs]) for ours, theirs in rivals)]


def _tells(predictor: Predictor) -> Check:
    """Each task is one repeat. A calibrated predictor is tested on its held-out tasks only."""
    tasks = predictor.tested_on if predictor.calibrated else predictor.by_task
    accuracies = [predictor.by_task[task].accuracy for task in tasks]
    outcomes = [None if accuracy is None else accuracy >= GOOD for accuracy in accuracies]
    measured = f"balanced accuracy {median_text([predictor.held_out.accuracy])} on held-out tasks"
    decisive = predictor.name in (INITIAL, EARLY)
    return check(9, "it tells which lags are learnt", predictor.name, outcomes, measured, decisive=decisive)


def _beats(ours: Predictor, theirs: Predictor) -> Check:
    pairs = [(ours.by_task[task].accuracy, theirs.by_task[task].accuracy) for task in ours.tested_on]
    gains = [None if first is None or second is None else first - second for first, second in pairs]
    better = [None if gain is None else gain > 0 for gain in gains]
    measured = f"median gain in balanced accuracy {median_text(gains, '+.2f')}"
    return check(9, "it beats N/ℓ²", ours.name, better, measured, decisive=False)
