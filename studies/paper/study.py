"""The claims of Livi, "Learnability Window in Gated Recurrent Neural Networks" (arXiv 2512.05790).

`plan` and `schedule` say what to run, and `measuring` runs it. `claims` judges the finished jobs, which takes
no training, so repeating the command on a finished folder only judges and draws again.
"""

from ...records.storage.writing import plain
from ..engine.named import Findings, Study
from .claims.judging import judge
from .plan import SIZES, Plan
from .schedule import measure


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
