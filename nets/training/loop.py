"""The one training loop, for any module, loss and source of batches."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import torch

from ...base.checks import check_count, check_positive
from ...base.progress import Progress, silent
from ...base.writing import plain
from ...records.storage.job_result import Checkpoint
from ..net import RecurrentNet
from .losses import squared_error
from .snapshots import Snapshot, restore_snapshot, section, take_snapshot, to_arrays, to_tensors
from .step import training_step

# Saturating units and clipping can keep a runaway loss finite.
BLOW_UP = 100


@dataclass(frozen=True)
class LossHistory:
    """The losses at each of `steps`, which start at 0.

    `train_loss` is the mean since the entry before, and at step 0 the loss of the first batch.
    `validation_loss` is empty without validation. `best_step` is the step whose weights the model was left
    with. `status` is ``ok``, ``stopped`` by the callback, or ``diverged``, which has a `reason`.
    """

    steps: tuple[int, ...] = ()
    train_loss: tuple[float, ...] = ()
    validation_loss: tuple[float, ...] = ()
    best_step: int = 0
    status: str = "ok"
    reason: str | None = None


class Checkpoints(Protocol):
    """Where training resumes from, and where it saves itself when that is due."""

    @property
    def latest(self) -> Checkpoint | None: ...

    def due(self) -> bool: ...

    def save(self, checkpoint: Checkpoint) -> None: ...


def train(
    model: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
    batches: Callable[[int], Any],
    *,
    steps: int,
    loss: Callable[[Any, Any], torch.Tensor] = squared_error,
    clip: float | None = None,
    schedule: Callable[[int], float] | None = None,
    validate: Callable[[Any], float | torch.Tensor] | None = None,
    every: int = 50,
    keep_best: bool = True,
    callback: Callable[[LossHistory], bool | None] | None = None,
    checkpoints: Checkpoints | None = None,
    progress: Progress = silent,
) -> LossHistory:
    """Train `model` in place.

    The losses are looked at before the first step, after each `every` steps, and after the last. In
    between, the host never waits for the device.

    Parameters
    ----------
    model, optimizer
        Any module, and an optimizer of its parameters.
    batches
        ``batches(step)``, for step = 0, 1, ..., returns whatever `loss` takes. It should depend on the step
        alone, as those of `fresh_batches` and `epoch_batches` do; it is asked twice for step 0.
    steps
        The number of updates.
    loss
        ``loss(model, batch)`` returns a scalar tensor. By default it is the mean squared error of a batch of
        (inputs, targets), without the NaN targets.
    clip
        The largest norm of the whole gradient.
    schedule
        ``schedule(step)`` multiplies the optimizer's learning rates, which are put back at the end.
    validate
        ``validate(model)`` returns a loss. It runs in eval mode, without gradients.
    every
        The number of steps between looks.
    keep_best
        End with the weights, and the optimizer's state, of the look with the least validation loss.
    callback
        ``callback(history)`` runs at each look, in eval mode, with the model as it is at
        ``history.steps[-1]``. It can record anything, and stops the training by returning True.
    checkpoints
        A job's ``context.checkpoints``. Training then resumes where it was interrupted and, on the CPU,
        ends with the same bits. Neither what the callback recorded nor torch's random state is saved.
    progress
        Told of the stage ``training``.

    Returns
    -------
    History
        Its status is ``diverged`` if a loss or a weight stopped being finite, or the validation loss ended
        above 100 times its first value.

    Examples
    --------
    >>> model, x = torch.nn.Linear(1, 1), torch.linspace(-1, 1, 9)[:, None]
    >>> history = train(model, torch.optim.SGD(model.parameters(), 0.3), lambda step: (x, 2 * x), steps=100)
    >>> history.steps, round(model.weight.item(), 3)
    ((0, 50, 100), 2.0)
    """
    steps, every = check_count("steps", steps, least=0), check_count("every", every)
    if clip is not None:
        check_positive("clip", clip)
    was_training = model.training
    descent = _Descent(model, optimizer, batches, loss, clip, schedule)
    history, best = _resume(checkpoints.latest if checkpoints else None, model, optimizer)
    try:
        while history.status == "ok" and history.steps[-1:] != (steps,):
            if history.steps:
                step = min(history.steps[-1] + every, steps)
                train_loss = descent.advance(
                    history.steps[-1], step, lambda done: progress("training", done, steps)
                )
            else:
                step, train_loss = 0, descent.first_loss()
            history = _look(history, step, train_loss, model, validate, keep_best)
            if history.best_step == step and keep_best and validate:
                best = take_snapshot(model, optimizer)
            if history.status == "ok" and callback and callback(history):
                history = replace(history, status="stopped")
            if history.status == "ok" and checkpoints and checkpoints.due():
                checkpoints.save(_checkpoint(history, take_snapshot(model, optimizer), best))
    finally:
        descent.scale_rates(1.0)
        model.train(was_training)
    if best:
        restore_snapshot(best, model, optimizer)
    optimizer.zero_grad()
    progress("training", steps, steps)
    return _judge_end(history)


class _Descent:
    """The updates between two looks."""

    def __init__(
        self,
        model: torch.nn.Module,
        optimizer: torch.optim.Optimizer,
        batches: Callable[[int], Any],
        loss: Callable[[Any, Any], torch.Tensor],
        clip: float | None,
        schedule: Callable[[int], float] | None,
    ) -> None:
        self.model, self.optimizer, self.batches, self.loss = model, optimizer, batches, loss
        self.clip, self.schedule = clip, schedule
        compiled = loss is squared_error and type(model) is RecurrentNet
        self.whole_step = training_step(model, optimizer, clip=clip) if compiled else None
        self.rates = [group["lr"] for group in optimizer.param_groups]
        self.parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]

    def first_loss(self) -> float:
        self.model.eval()
        with torch.no_grad():
            return float(self.loss(self.model, self.batches(0)))

    def advance(self, start: int, stop: int, starting: Callable[[int], None]) -> float:
        """Take the steps from `start` up to `stop`, and return their mean loss."""
        self.model.train()
        losses = []
        with torch.enable_grad():
            for step in range(start, stop):
                starting(step)
                losses.append(self.update(step))
        return float(torch.stack(losses).cpu().double().mean())

    def update(self, step: int) -> torch.Tensor:
        if self.schedule:
            self.scale_rates(self.schedule(step))
        if self.whole_step:
            return self.whole_step(*self.batches(step))
        for parameter in self.parameters:
            parameter.grad = None
        value = self.loss(self.model, self.batches(step))
        value.backward()
        if self.clip is not None:
            torch.nn.utils.clip_grad_norm_(self.parameters, self.clip)
        self.optimizer.step()
        return value.detach()

    def scale_rates(self, factor: float) -> None:
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * factor


def _look(
    history: LossHistory,
    step: int,
    train_loss: float,
    model: torch.nn.Module,
    validate: Callable[[Any], float | torch.Tensor] | None,
    keep_best: bool,
) -> LossHistory:
    """Add the losses at `step` to the history, or end it as diverged."""
    model.eval()
    with torch.no_grad():
        validation = (float(validate(model)),) if validate else ()
    finite = all(map(math.isfinite, (train_loss, *validation)))
    if not finite or not all(parameter.isfinite().all() for parameter in model.parameters()):
        return _diverged(history, f"the {'weights were' if finite else 'loss was'} not finite by step {step}")
    is_best = not (keep_best and validation) or validation[0] < min(history.validation_loss, default=math.inf)
    return LossHistory(
        steps=(*history.steps, step),
        train_loss=(*history.train_loss, train_loss),
        validation_loss=history.validation_loss + validation,
        best_step=step if is_best else history.best_step,
    )


def _judge_end(history: LossHistory) -> LossHistory:
    losses = history.validation_loss
    if history.status == "ok" and losses and losses[-1] > BLOW_UP * losses[0] > 0:
        return _diverged(history, f"the validation loss rose from {losses[0]:.3g} to {losses[-1]:.3g}")
    return history


def _diverged(history: LossHistory, cause: str) -> LossHistory:
    reason = f"training diverged, as {cause}: lower the learning rate, or clip the gradient"
    return replace(history, status="diverged", reason=reason)


def _checkpoint(history: LossHistory, current: Snapshot, best: Snapshot) -> Checkpoint:
    return Checkpoint(plain(history), to_arrays(current, "current.") | to_arrays(best, "best."))


def _resume(
    checkpoint: Checkpoint | None, model: torch.nn.Module, optimizer: torch.optim.Optimizer
) -> tuple[LossHistory, Snapshot]:
    if checkpoint is None:
        return LossHistory(), {}
    tensors = to_tensors(checkpoint.tensors)
    restore_snapshot(section(tensors, "current"), model, optimizer)
    saved = checkpoint.values
    curves = (tuple(saved["steps"]), tuple(saved["train_loss"]), tuple(saved["validation_loss"]))
    return LossHistory(*curves, best_step=saved["best_step"]), section(tensors, "best")
