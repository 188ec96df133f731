"""The claims of Livi, "Learnability Window in Gated Recurrent Neural Networks" (arXiv 2512.05790).

`plan` says what to run, and `jobs` runs it. `claims` judges the finished jobs, which takes
no training, so repeating the command on a finished folder only judges and draws again.
"""

from ...records.storage.documents import parse
from ...records.storage.writing import plain
from ..engine.jobs import Job
from ..engine.named import Findings, Study
from . import jobs
from .claims.judging import judge
from .plan import PAPER_N, SIZES, Plan
from .results import Measurements


def conduct(study: Study) -> Findings:
    plan = SIZES[study.size]
    measured, diverged = measure(study, plan)
    claims, results = judge(measured)
    notes = [_size_note(study.size, plan)]
    if diverged:
        notes.append(f"Training diverged in {', '.join(diverged)}. Tests that need these nets can't tell.")
    if wild := [f"{run.cell} of seed {run.seed}" for run in measured.tails if not run.controlled]:
        notes.append(
            f"Claim 8 leaves out {', '.join(wild)}: their gradients are heavy-tailed even under Gaussian labels."
        )
    return Findings(claims, plain(results), notes)


def _size_note(size: str, plan: Plan) -> str:
    config = plan.cell_config()
    assert config.task is not None
    setting = (
        f"{config.net.hidden_size} units, sequences of {config.task.length} steps, {config.training.steps:,} "
        f"updates, lags up to {config.audit.max_lag}, {plan.seeds} seed{'s' * (plan.seeds > 1)}"
    )
    caveats = {
        "smoke": "It checks the installation, and its verdicts mean nothing.",
        "quick": "The paper's nets are far larger, so a claim that fails here may hold there.",
        "laptop": "Claims 8 and 9 and the null test use the nets of size quick. The paper's nets are larger still.",
        "full": "This is the paper's configuration.",
    }
    return f"Size {size}: {setting}. {caveats[size]}"


def list_jobs(plan: Plan, seed: int) -> dict[str, list[Job]]:
    """The jobs under the field of `Measurements` that they fill."""
    return {
        "cells": [
            Job(trial.key, jobs.measure_cell, jobs.CellSettings(trial, plan.statistic_sequences))
            for trial in plan.cell_trials(seed)
        ],
        "tails": [
            Job(
                f"tails-{trial.key}",
                jobs.measure_tails,
                jobs.TailSettings(trial, plan.alphas, plan.tail_n),
            )
            for trial in plan.tail_trials(seed)
        ],
        "nulls": [
            Job(
                f"null-{trial.key}",
                jobs.measure_null,
                jobs.CellSettings(trial, plan.statistic_sequences),
            )
            for trial in plan.null_trials(seed)
        ],
        "learning": [
            Job(
                f"learning-{task.name}-{trial.key}",
                jobs.measure_learning,
                jobs.LearningSettings(trial, task, plan.probe_sequences),
            )
            for task, trial in plan.learning_trials(seed)
        ],
    }


def measure(study: Study, plan: Plan) -> tuple[Measurements, list[str]]:
    """Run the jobs that the folder lacks. Also returns the keys of those whose training diverged."""
    groups = list_jobs(plan, study.seed)
    results = study.run([job for group in groups.values() for job in group])
    diverged = [key for key, result in results.items() if result.values is None]
    values = {
        name: [results[job.key].values for job in group if job.key not in diverged]
        for name, group in groups.items()
    }
    return parse({"n": max(plan.n), "paper_n": PAPER_N, **values}, Measurements), diverged
