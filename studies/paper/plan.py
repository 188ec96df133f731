"""The sizes of the study, and the trials that each calls for."""

from dataclasses import dataclass, replace
from typing import Any

from ...base.cells import PAPER_CELLS
from ..sweep.config import Config, load_config
from ..sweep.jobs import Trial, list_trials

PAPER_N = 8000
"""The paper probes with this many sequences, and its estimator is read there."""


@dataclass(frozen=True)
class Task:
    """A task of claim 9, with its lags as they are for sequences of 128 steps."""

    name: str
    held_out: bool
    lags: tuple[int, ...]
    weights: tuple[float, ...]
    noise: float
    input_size: int | None = None


# The raised bar was chosen on the first two tasks and others like them, and the second predictor on all six.
TASKS = (
    Task("paper", False, (4, 8, 16, 24, 32), (0.6, 0.5, 0.4, 0.32, 0.26), 0.3),
    Task("signed", False, (5, 9, 19, 38), (0.78, 0.63, -0.52, -0.37), 0.6),
    Task("rising", True, (3, 7, 13, 21, 34), (0.2, 0.3, 0.45, 0.6, 0.8), 0.3),
    Task("noisy", True, (2, 6, 11, 18, 29), (0.7, -0.6, 0.6, 0.5, -0.5), 1.2),
    Task("scalar", True, (6, 14, 25, 44), (0.5, 0.6, -0.5, 0.5), 0.2, input_size=1),
    Task("wide", True, (1, 5, 10, 17, 27), (0.15, 0.8, -0.2, -0.7, 0.4), 0.4, input_size=12),
)
# No predictor was chosen with these in sight. Whoever develops a new one on them owes it new tasks.
FINAL_TASKS = (
    Task("falling", True, (2, 7, 12, 20, 31), (0.9, -0.7, 0.5, 0.35, -0.2), 0.3, input_size=2),
    Task("uneven", True, (3, 6, 10, 16, 26), (0.25, 0.9, -0.3, 0.8, 0.3), 0.5, input_size=3),
    Task("clean", True, (4, 9, 15, 22, 36), (-0.4, 0.4, 0.4, -0.4, 0.4), 0.1, input_size=6),
)


@dataclass(frozen=True)
class Plan:
    """A size of the study: the run preset that it builds on, and what it adds.

    Claims 1 to 7 use `cell_preset` instead, if there is one. `n` holds the sample sizes of the audits, and `tail_n`
    the largest for `tail_cells` under stable noise. `statistic_sequences` are given to the paper's estimator.
    Claim 9 trains `cells_per_task` cells on each of `tasks` and `train_sizes`, and probes them with
    `probe_sequences`.
    """

    preset: str
    seeds: int
    n: tuple[int, ...]
    statistic_sequences: int
    alphas: tuple[float, ...]
    tail_n: int
    tail_cells: tuple[str, ...]
    null_cells: tuple[str, ...]
    tasks: tuple[Task, ...]
    cells_per_task: int
    train_sizes: tuple[int, ...]
    probe_sequences: int
    learning_overrides: dict[str, Any]
    cell_preset: str | None = None

    def config(self, **overrides: Any) -> Config:
        return load_config({"preset": self.preset, "audit": {"n": self.n}}, overrides)

    def cell_config(self, **overrides: Any) -> Config:
        return replace(self, preset=self.cell_preset or self.preset).config(**overrides)

    def seed_list(self, seed: int) -> list[int]:
        """The seeds of the nets. Studies with different seeds share none."""
        return [1000 * seed + offset for offset in range(self.seeds)]

    def cell_trials(self, seed: int) -> list[Trial]:
        return list_trials(self.cell_config(optimizers=["adamw", "sgd"], seeds=self.seed_list(seed)))

    def tail_trials(self, seed: int) -> list[Trial]:
        return list_trials(self.config(cells=self.tail_cells, seeds=self.seed_list(seed)))

    def null_trials(self, seed: int) -> list[Trial]:
        noise: dict[str, Any] = {"lags": [], "weights": []}
        return [
            list_trials(self.config(cells=[cell], seeds=[1000 * seed + offset], task=noise))[0]
            for offset, cell in enumerate(self.null_cells)
        ]

    def learning_trials(self, seed: int) -> list[tuple[Task, Trial]]:
        """The cells take turns over the tasks, and each pair of a task and a cell has its own seed."""
        cells, trials = list(PAPER_CELLS), []
        for turn in range(len(self.tasks) * self.cells_per_task):
            task = self.tasks[turn // self.cells_per_task]
            config = self.config(
                cells=[cells[turn % len(cells)]],
                seeds=[1000 * seed + 100 + turn],
                train_sizes=self.train_sizes,
                task=self._task_settings(task),
                **self.learning_overrides,
            )
            trials += [(task, trial) for trial in list_trials(config)]
        return trials

    def _task_settings(self, task: Task) -> dict[str, Any]:
        base = self.config().task
        assert base is not None
        lags = [max(round(lag * base.length / 128), rank) for rank, lag in enumerate(task.lags, 1)]
        input_size = task.input_size or base.input_size
        return {"lags": lags, "weights": task.weights, "noise": task.noise, "input_size": input_size}


_QUICK = Plan(
    preset="quick",
    seeds=3,
    n=(4, 8, 16, 32, 64, 128),
    statistic_sequences=512,
    alphas=(2.0, 1.8, 1.6, 1.4),
    tail_n=64,
    tail_cells=("diag", "gru"),
    null_cells=("const", "gru", "lstm"),
    tasks=TASKS + FINAL_TASKS,
    cells_per_task=3,
    train_sizes=(8, 32, 128, 512),
    probe_sequences=256,
    learning_overrides={"training": {"batch_size": 16, "validation_size": 64}},
)
SIZES = {
    "smoke": replace(
        _QUICK,
        preset="smoke",
        seeds=1,
        n=(4, 16),
        statistic_sequences=64,
        alphas=(2.0, 1.4),
        tail_n=8,
        tail_cells=("gru",),
        null_cells=("gru",),
        tasks=(TASKS[1], FINAL_TASKS[0]),
        cells_per_task=1,
        train_sizes=(4, 64),
        probe_sequences=64,
        learning_overrides={},
    ),
    "quick": _QUICK,
    "laptop": replace(_QUICK, cell_preset="laptop", n=(*_QUICK.n, 256)),
    "full": replace(
        _QUICK,
        preset="paper",
        seeds=5,
        n=(4, 8, 16, 32, 64, 125, 250, 500),
        statistic_sequences=PAPER_N,
        tail_n=512,
        null_cells=tuple(PAPER_CELLS),
        cells_per_task=len(PAPER_CELLS),
        train_sizes=(125, 500, 2000, 8000),
        probe_sequences=2048,
        learning_overrides={},
    ),
}
