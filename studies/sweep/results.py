"""The parts of a sweep's `summary.json`: an entry for each trial, and the windows over seeds."""

from collections.abc import Sequence
from typing import Any

from ...records.audit.aggregate import windows_over_seeds
from ...records.audit.parts import WINDOW_KINDS
from ...records.audit.result import AuditResult
from ...records.storage.job_result import JobResult
from ..engine.jobs import JobFailure
from .jobs import Trial

Entry = dict[str, Any]

# What a sweep varies besides the seed.
AXES = ("cell", "optimizer", "noise_alpha", "train_size")


def run_entry(trial: Trial, outcome: JobResult | JobFailure) -> Entry:
    names = ("cell", "optimizer", "seed", "noise_alpha", "train_size", "key")
    entry = {name: getattr(trial, name) for name in names}
    if isinstance(outcome, JobFailure):
        return entry | {"status": "failed", "reason": outcome.reason, "training": None}
    return entry | outcome.values


def aggregates(runs: Sequence[Entry]) -> list[Entry]:
    """For each combination with an audited net: those nets' seeds, and each kind of window over them."""
    groups: dict[tuple[Any, ...], list[Entry]] = {}
    for run in runs:
        if run["status"] == "ok":
            groups.setdefault(tuple(run[axis] for axis in AXES), []).append(run)
    return [dict(zip(AXES, point, strict=True)) | _over_seeds(group) for point, group in groups.items()]


def _over_seeds(group: Sequence[Entry]) -> Entry:
    results = [AuditResult.from_dict(run) for run in group]
    windows = {kind: windows_over_seeds(results, kind) or None for kind in WINDOW_KINDS}
    return {"seeds": [run["seed"] for run in group], "windows": windows}


def training_notes(runs: Sequence[Entry]) -> list[str]:
    """Warn of nets whose best checkpoint is the untrained one."""
    untrained = [
        run["key"]
        for run in runs
        if run["status"] == "ok" and run["training"]["best_step"] == 0 < run["training"]["steps"][-1]
    ]
    if not untrained:
        return []
    return [
        f"Training never lowered the validation loss of {', '.join(untrained)}, so what was audited is the "
        "untrained net. Try a lower learning rate, or more data."
    ]
