"""The precision that a device offers: whether it has float64, and whether it rounds float32 products."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor


def has_float64(device: torch.device) -> bool:
    """False on Apple's MPS, for one."""
    try:
        torch.empty(1, dtype=torch.float64, device=device)
    except TypeError:
        return False
    return True


def widened(tensor: Tensor) -> Tensor:
    """In float64: on its own device if that has it, and otherwise on the CPU."""
    return (tensor if has_float64(tensor.device) else tensor.cpu()).double()


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """On `device`, with float64 narrowed to float32 only if it must be."""
    narrow = tensor.dtype == torch.float64 and not has_float64(device)
    return (tensor.float() if narrow else tensor).to(device)


@contextmanager
def full_float32() -> Iterator[None]:
    """Keep torch from rounding the factors of float32 products to TF32 or bfloat16, then restore its settings.

    Torch has one overall setting and, from 2.9 on, one for each kind of operation. It raises an error on
    reading the first when the two disagree, so both are changed.
    """
    backends: Any = torch.backends
    kinds: list[Any] = [getattr(backends.mkldnn, op, None) for op in ("matmul", "conv", "rnn")]
    kinds = [kind for kind in (backends.cuda.matmul, *kinds) if hasattr(kind, "fp32_precision")]
    with ExitStack() as stack:
        for kind in kinds:
            stack.callback(_restore, kind, kind.fp32_precision)
        with suppress(RuntimeError):
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        for kind in kinds:
            kind.fp32_precision = "ieee"
        yield


def _restore(kind: Any, precision: str) -> None:
    """A precision that was inherited, from `torch.backends.fp32_precision`, goes on being inherited."""
    kind.fp32_precision = "none"
    if kind.fp32_precision != precision:
        kind.fp32_precision = precision
