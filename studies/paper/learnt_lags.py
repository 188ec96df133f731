"""Which of a task's lags a net has learnt, and which its gradients could detect."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ...base.types import Array
from ...nets.auditing.gradients.projections import choose_plant, collect_evidence, input_direction
from ...nets.auditing.preparation import prepare
from ...nets.auditing.statistics.significance import noise_scale
from ...nets.training.tasks import MultiLagTask
from ...theory.criteria import separation


@torch.no_grad()
def learnt_shares(model: nn.Module, task: MultiLagTask, batches: Iterable[Tensor]) -> Array:
    """Regress the output on the task's lagged inputs, and divide each coefficient by its true weight."""
    first = max(task.lags)
    moments = np.zeros((len(task.lags) + 2,) * 2)
    for inputs in batches:
        output = model(inputs)[:, first:, 0].cpu().double().numpy()
        z = inputs.cpu().double().numpy() @ task.direction
        lagged = [z[:, first - lag : z.shape[1] - lag] for lag in task.lags]
        columns = np.stack([*lagged, np.ones_like(output), output]).reshape(len(moments), -1)
        moments += columns @ columns.T
    return np.linalg.solve(moments[:-1, :-1], moments[:-1, -1])[:-1] / task.weights


def own_margins(
    model: nn.Module,
    optimizer: Optimizer | None,
    task: MultiLagTask,
    sequences: tuple[Tensor, Tensor],
    *,
    error: float,
    seed: int = 0,
) -> Array:
    """For each of the task's lags, planted at its own weight: the signal over what one sequence detects.

    The task's noise is taken to be Gaussian, so a lag lies within the window of N sequences when √N times its
    margin is at least 1. As in an audit, the steps from the largest lag on are scored.
    """
    lags = np.array(task.lags)
    setup = prepare(model, *sequences, max_lag=max(task.lags), strength=1.0, optimizer=optimizer, seed=seed)
    evidence = collect_evidence(
        setup, choose_plant(setup, input_direction(setup, task.direction), lags), lags
    )
    shift = evidence.shift * np.abs(task.weights)
    return shift.mean(0) / (separation(2, error) * noise_scale(evidence.descent + shift / 2, 2))
