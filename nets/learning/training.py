"""Training one fresh net on one lag, for no longer than it takes to know whether it learns it."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray

from ...base import streams
from ...records.learning import LEARNT, Ending, LagRun, allowed
from ..adapter.preserving import random_state_kept
from ..devices import repeatable, seeded, to_device
from ..kernels.stock import compiled_layers
from ..training.step import training_step
from .designs import Design, Learner
from .task import Floats, PlantedTask, Sample

_SCORING_STEPS = 2**14
_SPLICES = 8
_CLEAR_MOVE = 1e-4

# A net is past saving once it does this much better on its training set than on fresh sequences, and its fresh
# score has fallen this far from its best.
_HOPELESS_GAP, _HOPELESS_FALL = 1.0, 0.25


def train_lag(
    design: Design, task: PlantedTask, *, n: int, lag: int, repeat: int = 0, rate_factor: float = 1.0
) -> LagRun:
    """Train on `n` sequences until `lag` is learnt, or can't be. `rate_factor` multiplies the learning rate."""
    settings = task.settings
    training, fresh = task.samples(n, lag, repeat)
    seed = int(streams.LEARNING_WEIGHTS.generator(settings.seed, repeat).integers(2**31))
    order = streams.LEARNING_ORDER.generator(settings.seed, repeat)
    with random_state_kept(), torch.inference_mode(False), repeatable():
        learner = design.learner(seed, settings)
        for group in learner.optimizer.param_groups if rate_factor != 1 else ():
            group["lr"] = group["lr"] * rate_factor
        with seeded(seed, learner.device):
            batches = _batches(len(training.inputs), settings.batch_size, order)
            ending, updates, scores, gap = _train(learner, task, training, fresh, batches)
            if ending == "learnt" and task.own is not None and _takes_shortcut(learner, fresh, lag):
                ending = "shortcut"
            elif ending in ("unfinished", "overfit") and _is_blind(learner, fresh, lag):
                ending = "blind"
    return LagRun(
        lag, repeat, ending, updates, [round(score, 4) for score in scores], round(gap, 4), rate_factor
    )


def checkpoints(steps: int) -> list[int]:
    """When a net is scored: about every tenth of the updates so far, so a short run is the start of a long one.

    >>> checkpoints(30)
    [5, 10, 15, 20, 25, 30]
    """
    marks = [0]
    while marks[-1] < steps:
        marks.append(min(marks[-1] + max(5, marks[-1] // 10), steps))
    return marks[1:]


def _train(
    learner: Learner, task: PlantedTask, training: Sample, fresh: Sample, batches: Iterator[NDArray[np.int64]]
) -> tuple[Ending, list[int], list[float], float]:
    step = training_step(learner.model, learner.optimizer, clip=task.settings.clip)
    targets = training.signal + training.noise
    # What each position's mean explains takes no memory, so it is left out of the dependency's variance.
    variance = float(np.nanmean(fresh.signal.var(0, dtype=float)))
    updates: list[int] = []
    scores: list[float] = []

    def gap() -> float:
        some = slice(0, 2 * len(fresh.inputs))
        outputs = _outputs(learner, training.inputs[some])
        error = (outputs - training.signal[some]) ** 2 - 2 * outputs * training.noise[some]
        return 1 - float(np.nanmean(error)) / variance - scores[-1]

    for mark in checkpoints(allowed(task.settings)):
        for rows in islice(batches, mark - (updates[-1] if updates else 0)):
            step(_sent(training.inputs[rows], learner), _sent(targets[rows], learner))
        outputs = _outputs(learner, fresh.inputs)
        updates.append(mark)
        if not np.isfinite(outputs).all() or np.abs(outputs).max() > 1e6 * (1 + task.settings.strength):
            return "diverged", updates, [*scores, min([0.0, *scores])], 0.0
        scores.append(1 - float(np.nanmean((outputs - fresh.signal) ** 2)) / variance)
        if scores[-1] >= LEARNT:
            return "learnt", updates, scores, gap()
        if scores[-1] < min(max(scores) - _HOPELESS_FALL, 0) and (found := gap()) > _HOPELESS_GAP:
            return "overfit", updates, scores, found
    return "unfinished", updates, scores, gap()


def _batches(count: int, size: int, generator: np.random.Generator) -> Iterator[NDArray[np.int64]]:
    """Rows of shuffled epochs, in batches of one size."""
    size, waiting = min(size, count), np.empty(0, np.int64)
    while True:
        if len(waiting) < size:
            waiting = np.concatenate([waiting, generator.permutation(count)])
        rows, waiting = waiting[:size], waiting[size:]
        yield rows


def _sent(values: Floats, learner: Learner) -> torch.Tensor:
    return to_device(values, learner.device).to(learner.dtype)


@torch.no_grad()
def _outputs(learner: Learner, inputs: Floats) -> NDArray[np.float64]:
    learner.model.eval()
    parts = np.array_split(inputs, min(math.ceil(inputs[..., 0].size / _SCORING_STEPS), len(inputs)))
    with compiled_layers(learner.model):
        outputs = torch.cat([learner.model(_sent(part.copy(), learner)) for part in parts])
    learner.model.train()
    return outputs.cpu().double().numpy()


def _is_blind(learner: Learner, fresh: Sample, lag: int) -> bool:
    """Whether the last output doesn't depend at all on the inputs from `lag` steps back on.

    A memory that fades below rounding is no blindness, so the oldest input that counts must count clearly.
    """
    inputs = fresh.inputs[:_SPLICES]

    def last(changed: int) -> NDArray[np.float64]:
        moved = inputs.copy()
        moved[:, :changed] += 1
        return _outputs(learner, moved)[:, -1]

    plain, old = last(0), inputs.shape[1] - lag
    if not np.array_equal(last(old), plain):
        return False
    moves = (np.abs(last(steps) - plain).max() for steps in range(old + 1, inputs.shape[1] + 1))
    return bool(next(filter(None, moves), 0) > _CLEAR_MOVE * plain.std())


def _takes_shortcut(learner: Learner, fresh: Sample, lag: int) -> bool:
    """Whether the net still explains the dependency once the steps that hold it come from another sequence.

    z is free of what later steps reveal linearly. This catches what they reveal in other ways.
    """
    length, scored = fresh.inputs.shape[1], int(np.isfinite(fresh.signal[0]).sum())
    ends = np.linspace(length - scored, length - 1, _SPLICES).astype(int)
    errors, variances = [], []
    for end in np.unique(ends):
        spliced = fresh.inputs.copy()
        spliced[:, : end - lag + 1] = np.roll(spliced[:, : end - lag + 1], len(spliced) // 2, axis=0)
        outputs, signal = _outputs(learner, spliced)[:, end - length], fresh.signal[:, end - length]
        errors.append(np.mean((outputs - signal) ** 2))
        variances.append(signal.var())
    return bool(1 - sum(errors) / sum(variances) >= LEARNT / 2)
