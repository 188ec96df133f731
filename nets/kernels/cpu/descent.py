"""Clipping and the update of torch's Adam, AdamW and SGD in one call, on the optimizer's own state."""

import ctypes
import math
import struct
from typing import Any

import torch
from numba import float32
from torch import Tensor
from torch.optim import optimizer as optimizers

from .compiling import inlined, kernel, record_at, record_type
from .simd import LANES, floats, peek, poke, root, splat, total
from .threads import flush_denormals, launch, restore_denormals

_ADDRESSES = ("size", "weight", "gradient", "first", "second", "steps")
_NUMBERS = ("rate", "decay", "shrink", "beta1", "beta2", "eps")
_ROW = struct.Struct(f"{len(_ADDRESSES)}q{len(_NUMBERS)}d")
_ROW_SIZE = _ROW.size
_UNUSUAL = ("amsgrad", "maximize", "capturable", "differentiable", "nesterov", "dampening")
_RUN = 4096  # squares that are summed in float32 before they join a float64


class _Tensor(ctypes.Structure):
    """One parameter. `first` is its momentum, `decay` adds to its gradient, and `shrink` is AdamW's decay."""

    _fields_ = (*((n, ctypes.c_int64) for n in _ADDRESSES), *((n, ctypes.c_double) for n in _NUMBERS))


class _Arguments(ctypes.Structure):
    _fields_ = (("tensors", ctypes.c_int64), ("count", ctypes.c_int64), ("clip", ctypes.c_double))


_tensor_at = record_at(record_type(_Tensor))


def descend(optimizer: torch.optim.Optimizer, clip: float | None) -> bool:
    """Clip the gradients and take the optimizer's step. If the kernel can't, do nothing and return False.

    It can't before the optimizer has made its state, so the first step is always torch's.
    """
    if not _is_plain(optimizer):
        return False
    rows, changed = [], []
    for group in optimizer.param_groups:
        if (rule := _rule(optimizer, group)) is None:
            return False
        names, numbers = rule
        for weight in group["params"]:
            if (gradient := weight.grad) is None:
                continue
            state, size = optimizer.state.get(weight, {}), weight.numel()
            tensors = weight, gradient, *map(state.get, names)
            addresses = list(map(_address, tensors, (size, size, size, size, 1)))
            if not all(addresses):
                return False
            rows.append(_ROW.pack(size, *addresses, *(0,) * (3 - len(names)), *numbers))
            changed.append(weight)
    table = ctypes.create_string_buffer(b"".join(rows))
    launch(_descend, _Arguments(ctypes.addressof(table), len(rows), clip or 0.0), 1)
    torch.autograd.graph.increment_version(changed)
    vars(optimizer)["_opt_called"] = True  # A scheduler warns without it.
    return True


def _is_plain(optimizer: torch.optim.Optimizer) -> bool:
    own_step = vars(optimizer).get("step")
    return (
        type(optimizer) in (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD)
        and (own_step is None or hasattr(own_step, "_wrapped_by_lr_sched"))
        and not (optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks)
        and not (optimizers._global_optimizer_pre_hooks or optimizers._global_optimizer_post_hooks)
    )


def _rule(optimizer: torch.optim.Optimizer, group: dict[str, Any]) -> tuple[tuple[str, ...], tuple] | None:
    """The names of a parameter's state, and the group's `_NUMBERS`."""
    if any(map(group.get, _UNUSUAL)):
        return None
    rate, decay = group["lr"], group["weight_decay"]
    if type(optimizer) is torch.optim.SGD:
        return ("momentum_buffer",) * bool(group["momentum"]), (rate, decay, 0, group["momentum"], 0, 0)
    decoupled = group.get("decoupled_weight_decay", type(optimizer) is torch.optim.AdamW)
    decays = (0, decay) if decoupled else (decay, 0)
    return ("exp_avg", "exp_avg_sq", "step"), (rate, *decays, *group["betas"], group["eps"])


def _address(tensor: Any, size: int) -> int:
    """Where the tensor's `size` float32 numbers lie in a row, or 0 if they don't."""
    plain = type(tensor) in (Tensor, torch.nn.Parameter) and tensor.dtype is torch.float32 and tensor.is_cpu
    dense = plain and tensor.layout is torch.strided and tensor.is_contiguous() and tensor.numel() == size
    return tensor.data_ptr() if dense else 0


@kernel(record_type(_Arguments))
def _descend(job: Any) -> None:
    mode, scale = flush_denormals(), 1.0
    if job.clip:
        squares = 0.0
        for index in range(job.count):
            squares += _squared_norm(_tensor_at(job.tensors + index * _ROW_SIZE))
        scale = job.clip / (math.sqrt(squares) + 1e-6)
        if scale > 1:  # A NaN passes, as it does in torch.
            scale = 1.0
    for index in range(job.count):
        _update(_tensor_at(job.tensors + index * _ROW_SIZE), scale)
    restore_denormals(mode)


@inlined
def _squared_norm(tensor: Any) -> float:
    gradient, squares = floats(tensor.gradient, 1, tensor.size, 0), 0.0
    for start in range(0, tensor.size, _RUN):
        run = splat(0.0)
        for at in range(start, min(start + _RUN, tensor.size), LANES):
            run += gradient[0, at] * gradient[0, at]
        squares += total(run)
    return squares


@inlined
def _update(tensor: Any, scale: float) -> None:
    weight, gradient = floats(tensor.weight, 1, tensor.size, 0), floats(tensor.gradient, 1, tensor.size, 0)
    first, second = floats(tensor.first, 1, tensor.size, 0), floats(tensor.second, 1, tensor.size, 0)
    rate, beta1, beta2, unbias = tensor.rate, tensor.beta1, tensor.beta2, 1.0
    if tensor.steps:
        counter = floats(tensor.steps, 1, 1, 0)
        steps = peek(counter, 0, 0) + float32(1)
        poke(counter, 0, 0, steps)
        rate, unbias = rate / (1 - math.pow(beta1, steps)), 1 / math.sqrt(1 - math.pow(beta2, steps))
    kept, decay, eps = 1 - tensor.rate * tensor.shrink, tensor.decay, tensor.eps
    for at in range(0, tensor.size, LANES):
        value, move = weight[0, at], gradient[0, at] * scale
        gradient[0, at] = move
        move += value * decay
        if tensor.second:
            mean = first[0, at] + (move - first[0, at]) * (1 - beta1)
            square = second[0, at] * beta2 + move * move * (1 - beta2)
            first[0, at], second[0, at] = mean, square
            move = mean / (root(square) * unbias + eps)
        elif tensor.first:
            move += first[0, at] * beta1
            first[0, at] = move
        weight[0, at] = value * kept - move * rate
