"""One whole update of any module under squared error."""

from collections.abc import Callable

import torch
from torch import Tensor

from ...base.checks import check_positive
from .losses import squared_error


def training_step(
    model: torch.nn.Module, optimizer: torch.optim.Optimizer, *, clip: float | None
) -> Callable[[Tensor, Tensor], Tensor]:
    """A function of (inputs, targets) that updates `model` once, and returns the loss before the update.

    The loss is the mean squared error over the targets that are not NaN, as a detached scalar on the model's
    device. `clip` is the largest norm of the whole gradient. The optimizer's settings are read at each call.
    """
    if clip is not None:
        check_positive("clip", clip)
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]

    def step(inputs: Tensor, targets: Tensor) -> Tensor:
        for parameter in parameters:
            parameter.grad = None
        with torch.enable_grad():
            loss = squared_error(model, (inputs, targets))
            loss.backward()
        if clip is not None:
            torch.nn.utils.clip_grad_norm_(parameters, clip)
        optimizer.step()
        return loss.detach()

    return step
