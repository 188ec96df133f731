"""One whole update of any module under squared error, in compiled kernels as far as they apply."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ...base.checks import check_positive
from ..kernels import backend
from ..kernels.stock import compiled_layers
from ..kernels.weights import weights_of
from ..net import RecurrentNet
from .losses import squared_error


def training_step(
    model: nn.Module, optimizer: torch.optim.Optimizer, *, clip: float | None
) -> Callable[[Tensor, Tensor], Tensor]:
    """A function of (inputs, targets) that updates `model` once, and returns the loss before the update.

    The loss is the mean squared error over the targets that are not NaN, as a detached scalar on the model's
    device. `clip` is the largest norm of the whole gradient. The optimizer's settings are read at each call.
    The parameters' `grad` may be overwritten in place by the next call.
    """
    if clip is not None:
        check_positive("clip", clip)
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    compiled = _CompiledGradient(model, parameters) if type(model) is RecurrentNet else None

    layers = compiled_layers(model)

    def outputs(inputs: Tensor) -> Tensor:
        with layers:
            return model(inputs)

    def step(inputs: Tensor, targets: Tensor) -> Tensor:
        loss = compiled(inputs, targets) if compiled else None
        if loss is None:
            for parameter in parameters:
                parameter.grad = None
            with torch.enable_grad():
                loss = squared_error(outputs, (inputs, targets))
                loss.backward()
        if not (getattr(model, "fused", True) and backend.descend(optimizer, clip)):
            if clip is not None:
                nn.utils.clip_grad_norm_(parameters, clip)
            optimizer.step()
        return loss.detach()

    return step


class _CompiledGradient:
    """Gives a built-in net's loss and sets its gradients without autograd, or gives None if it can't."""

    def __init__(self, net: RecurrentNet, trained: list[nn.Parameter]) -> None:
        self._net, self._trained = net, trained
        self._weights: list[Tensor] = []

    def __call__(self, inputs: Tensor, targets: Tensor) -> Tensor | None:
        net = self._net
        cell, readout = net.cell, net.readout
        if type(readout) is not nn.Linear or readout.bias is None or not vars(type(cell)).get("has_kernels"):
            return None
        if any(map(backend.is_altered, (net, cell, readout))):
            return None
        weights = [*weights_of(cell), readout.weight, readout.bias]
        if not all(w.is_leaf and not (w._backward_hooks or w._post_accumulate_grad_hooks) for w in weights):
            return None
        if list(map(id, weights)) != list(map(id, self._weights)):
            self._allocate(weights)
        loss = backend.error_and_gradient(cell, weights, inputs, targets, self._flat) if self._plain else None
        if loss is None:
            return None
        for weight, gradient in zip(weights, self._gradients, strict=True):
            weight.grad = gradient if weight.requires_grad else None
        return torch.from_numpy(np.array(loss, np.float32))

    def _allocate(self, weights: list[Tensor]) -> None:
        sizes, known = [weight.numel() for weight in weights], set(map(id, weights))
        # Weights that are tied, or trained without being the net's, are left to autograd.
        self._plain = len(known) == len(weights) and known.issuperset(map(id, self._trained))
        self._weights, self._flat = weights, torch.empty(sum(sizes) + 2, dtype=torch.float32, device="cpu")
        parts = self._flat[:-2].split(sizes)
        self._gradients = [part.view(weight.shape) for part, weight in zip(parts, weights, strict=True)]
