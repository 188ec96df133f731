"""What the optimizer does to a gradient: its diagonal preconditioner, and the base rates of units."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

_CAP = 10
"""In medians. A weight whose second moment is 0 would otherwise drown the rest."""


def trained_parameters(model: nn.Module, optimizer: Optimizer | None) -> dict[str, nn.Parameter]:
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    if not trained:
        raise ValueError("no parameter of the model requires a gradient: call model.requires_grad_()")
    if optimizer is None:
        return trained
    if not hasattr(optimizer, "param_groups"):
        raise ValueError(f"optimizer must be a torch optimizer, got a {type(optimizer).__name__}")
    held = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
    trained = {name: parameter for name, parameter in trained.items() if id(parameter) in held}
    if not trained:
        raise ValueError("the optimizer holds none of this model's parameters: pass the one that trained it")
    return trained


class Preconditioner:
    """P = lr/(√v̂ + eps) for each weight. It is lr for plain descent, and 1 without an optimizer."""

    def __init__(self, parameters: list[nn.Parameter], optimizer: Optimizer | None) -> None:
        groups = {
            id(p): group for group in (optimizer.param_groups if optimizer else []) for p in group["params"]
        }
        stopped = not any(group.get("lr") for group in groups.values())
        rates, informative, plain = {}, [], []
        for parameter in parameters:
            group = groups.get(id(parameter), {})
            # A schedule that ended at 0 would wipe out the envelope, whose scale no window depends on.
            lr = float(group.get("initial_lr") or 1 if stopped else group["lr"])
            moment = _second_moment(optimizer, group, parameter) if optimizer else None
            if moment is None:
                plain.append((parameter, group))
                rates[id(parameter)] = torch.full_like(parameter.detach().real, lr)
            else:
                rates[id(parameter)] = lr / (moment.sqrt() + group["eps"])
                informative.append(rates[id(parameter)][moment > 0])
        self.notes = _plain_descent_notes(optimizer, plain, len(parameters)) if optimizer else []
        values = torch.cat([rate.flatten() for rate in informative or rates.values()])
        self.median = float(values[values > 0].median()) if values.any() else 1.0
        self._rates = rates

    def of(self, parameter: Tensor | None, *, capped: bool = True) -> Tensor | None:
        rate = self._rates.get(id(parameter))
        return rate.clamp(max=_CAP * self.median) if capped and rate is not None else rate

    def relative(self, parameter: Tensor) -> Tensor:
        rate = self._rates[id(parameter)].clamp(max=_CAP * self.median) / self.median
        return torch.complex(rate, rate) if parameter.is_complex() else rate


def base_rates(rows: Tensor, h: Tensor) -> Tensor:
    """Λ_q = Σ_j P_qj·h_j² / Σ_j h_j² for the preconditioner's `rows` (units, size of h); their mean at h = 0."""
    largest = h.abs().amax(-1, keepdim=True)
    weights = torch.where(largest > 0, h / largest, 1).square()
    return weights @ rows.T / weights.sum(-1, keepdim=True)


def _plain_descent_notes(
    optimizer: Optimizer, plain: list[tuple[nn.Parameter, dict[str, Any]]], count: int
) -> list[str]:
    """Name what was left out for the `plain` ones of `count` parameters, which have no second moment."""
    name = type(optimizer).__name__
    unread = [
        f"{name} was treated as plain gradient descent, so its own way of scaling the updates is not in the "
        "windows. Only Adam and its kin, RMSprop and Adagrad are read."
    ]
    if not plain or isinstance(optimizer, torch.optim.SGD):
        return []
    if not any(state.get("step", 1) for state in optimizer.state.values() if state):
        if not any("eps" in group for _, group in plain):
            return unread
        return [
            f"{name} has taken no step, so it has no scale for each weight yet, and was treated as plain gradient "
            "descent. Audit after some training steps to see its effect."
        ]
    if len(plain) == count:
        return unread
    # A parameter with no state at all has had no gradient, as in an unused head.
    if others := sum(bool(optimizer.state.get(parameter)) for parameter, _ in plain):
        return [
            f"{name} keeps no second moment for {others} of the {count} parameter tensors, as in Muon's groups. "
            "Those were treated as plain gradient descent, which can understate their weight against the rest."
        ]
    return []


def _second_moment(optimizer: Optimizer, group: dict[str, Any], parameter: nn.Parameter) -> Tensor | None:
    state = optimizer.state.get(parameter, {})
    if "exp_avg_sq" in state and "betas" in group:
        moment = state.get("max_exp_avg_sq", state["exp_avg_sq"]).real
        return moment / (
            1 - float(group["betas"][1]) ** max(float(state.get("step", group.get("step", 1))), 1)
        )
    if isinstance(optimizer, torch.optim.RMSprop) and state:
        return (state["square_avg"] - state.get("grad_avg", 0) ** 2).real.clamp(min=0)
    if isinstance(optimizer, torch.optim.Adagrad) and state and state["step"] > 0:
        return state["sum"].real
    return None
