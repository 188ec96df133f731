"""The jobs of a plan, and their results gathered as one record."""

from ...records.storage.documents import parse
from ..engine.jobs import Job
from ..engine.named import Study
from . import jobs as measuring
from .plan import PAPER_N, Plan
from .results import Measurements


def list_jobs(plan: Plan, seed: int) -> dict[str, list[Job]]:
    """The jobs under the field of `Measurements` that they fill."""
    return {
        "cells": [
            Job(trial.key, measuring.measure_cell, measuring.CellSettings(trial, plan.statistic_sequences))
            for trial in plan.cell_trials(seed)
        ],
        "tails": [
            Job(
                f"tails-{trial.key}",
                measuring.measure_tails,
                measuring.TailSettings(trial, plan.alphas, plan.tail_n),
            )
            for trial in plan.tail_trials(seed)
        ],
        "nulls": [
            Job(
                f"null-{trial.key}",
                measuring.measure_null,
                measuring.CellSettings(trial, plan.statistic_sequences),
            )
            for trial in plan.null_trials(seed)
        ],
        "learning": [
            Job(
                f"learning-{task.name}-{trial.key}",
                measuring.measure_learning,
                measuring.LearningSettings(trial, task, plan.probe_sequences),
            )
            for task, trial in plan.learning_trials(seed)
        ],
    }


def measure(study: Study, plan: Plan) -> tuple[Measurements, list[str]]:
    """Run the jobs that the folder lacks. Also returns the keys of those whose training diverged."""
    groups = list_jobs(plan, study.seed)
    results = study.run([job for jobs in groups.values() for job in jobs])
    diverged = [key for key, result in results.items() if result.values is None]
    values = {
        name: [results[job.key].values for job in jobs if job.key not in diverged]
        for name, jobs in groups.items()
    }
    return parse({"n": max(plan.n), "paper_n": PAPER_N, **values}, Measurements), diverged
