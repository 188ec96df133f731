"""The residual e = -∂loss/∂ŷ of each scored step, and how a planted dependency changes it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...base.checks import check_choice

LossFunction = Callable[[Tensor, Tensor], Tensor]

_NAMED: dict[str, LossFunction] = {
    "mse": lambda outputs, targets: 0.5 * (outputs - targets).square(),
    "l1": partial(functional.l1_loss, reduction="none"),
    "huber": partial(functional.huber_loss, reduction="none"),
    "cross_entropy": partial(functional.cross_entropy, reduction="none"),
}
_DEFAULT_SHARE = 0.3


@dataclass(frozen=True)
class Loss:
    """A loss of outputs (steps, outputs) and their targets. `labels` says that the targets are classes."""

    function: LossFunction
    labels: bool
    ignored: int | None = None

    def shaped(self, targets: Tensor) -> Tensor:
        """Targets as (batch, time, values)."""
        return targets.reshape(*targets.shape[:2], -1)

    def scored(self, targets: Tensor) -> Tensor:
        """The steps whose first target is there: not NaN, and not a negative or ignored class."""
        first = self.shaped(targets)[..., 0]
        present = ~first.isnan()
        if self.labels:
            present &= first >= 0
        return present if self.ignored is None else present & (first != self.ignored)

    def residuals(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """e for outputs and targets of the shape (steps, values). It is 0 where a target is missing."""
        outputs = outputs.detach().requires_grad_()
        if self.labels and targets.shape[1] == 1 < outputs.shape[1]:
            targets = targets[:, 0].long()
        else:
            targets = torch.where(targets.isnan(), outputs.detach(), targets.to(outputs.dtype))
        value = self.function(outputs, targets)
        total = value.sum() * (self._steps_averaged(value, outputs, targets) if value.ndim == 0 else 1)
        return -torch.autograd.grad(total, outputs)[0]

    def response(self, outputs: Tensor, targets: Tensor, strength: float) -> Tensor:
        """The slope of each step's first residual as its first target moves by ± `strength`.

        It is 1 for squared error. For other losses it turns the targets' units into those of e, so that the
        window depends neither on the units of the targets nor on a constant factor in the loss.
        """
        # Exactly 1, even for a strength so small that adding it to a residual would be lost in rounding.
        if self.labels or self.function is _NAMED["mse"]:
            return outputs.new_ones(len(outputs))
        shift = torch.zeros_like(outputs)
        shift[:, 0] = strength
        rise = self.residuals(outputs, targets + shift) - self.residuals(outputs, targets - shift)
        return rise[:, 0] / (2 * strength)

    def _steps_averaged(self, value: Tensor, outputs: Tensor, targets: Tensor) -> int:
        """A mean stays the same when every step is given twice, and a sum doubles."""
        twice = self.function(torch.cat([outputs, outputs]), torch.cat([targets, targets]))
        return len(outputs) if (twice - value).abs() <= (twice - 2 * value).abs() else 1


def choose_loss(loss: str | LossFunction, targets: Tensor, outputs: int) -> Loss:
    """The loss that a user named or gave, checked against some `targets` and the number of `outputs`."""
    function = loss if callable(loss) else _NAMED[check_choice("loss", loss, _NAMED)]
    width = targets[0, 0].numel()
    classifiers = (nn.CrossEntropyLoss, nn.NLLLoss, nn.BCELoss, nn.BCEWithLogitsLoss)
    labels = (
        loss in ("cross_entropy", functional.cross_entropy, functional.binary_cross_entropy_with_logits)
        or loss in (functional.nll_loss, functional.binary_cross_entropy)
        or isinstance(loss, classifiers)
        or (callable(loss) and not targets.is_floating_point() and width == 1 < outputs)
    )
    if loss == "cross_entropy" and outputs == 1:
        function = partial(functional.binary_cross_entropy_with_logits, reduction="none")
    if width != outputs and not (labels and width == 1):
        hint = ', or pass loss="cross_entropy" for class labels' if width == 1 else ""
        raise ValueError(
            f"the model has {outputs} outputs and the targets have {width}: make them agree{hint}"
        )
    return Loss(function, labels, getattr(loss, "ignore_index", None))


def check_targets(loss: Loss, targets: Tensor, outputs: int) -> None:
    """`targets` are those of the scored steps, as (steps, values)."""
    if targets.isinf().any():
        raise ValueError("the targets hold infinity: replace it, or use NaN for a target that is missing")
    if loss.labels and targets.shape[1] == 1:
        wrong = (targets > max(outputs - 1, 1)) | ((targets % 1 != 0) & (outputs > 1))
        if wrong.any():
            raise ValueError(
                f"class labels must be whole numbers below {max(outputs, 2)}, since the model has {outputs} "
                f"outputs, got {targets[wrong][0].item()}"
            )


def default_strength(loss: Loss, targets: np.ndarray) -> float:
    """0.3 of the spread of the first target, or 0.3 for class labels."""
    if loss.labels:
        return _DEFAULT_SHARE
    first = targets[:, 0]
    spread = 1.4826 * np.median(np.abs(first - np.median(first))) or first.std()
    if spread == 0:
        raise ValueError("the targets are constant, so they set no scale for the dependency: pass strength=")
    return _DEFAULT_SHARE * float(spread)


def output_direction(loss: Loss, targets: np.ndarray, outputs: int) -> Tensor:
    """The first output or, for class labels, the contrast between the logits of the two commonest classes."""
    direction = torch.zeros(outputs, dtype=torch.float64, device="cpu")
    if not loss.labels or outputs == 1:
        direction[0] = 1
        return direction
    single = targets.shape[1] == 1
    counts = (
        np.bincount(targets[:, 0].astype(int), minlength=outputs) if single else np.nansum(targets, axis=0)
    )
    first, second = np.argsort(-counts, kind="stable")[:2]
    direction[first], direction[second] = 0.5**0.5, -(0.5**0.5)
    return direction
