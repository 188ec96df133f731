"""Lets a kernel run on a device only once it has matched the reference there."""

import copy
import re
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor

from ..reference import PlainCell, ReferenceTape, Tape
from .engine import Engine, EngineTape

MAX_UNITS = 128
OLDEST_TRITON = (3, 6)
"""3.2 can't compile the kernels, and 3.5 fails in a compiler pass on the largest."""

_Result = TypeVar("_Result")
_verdicts: dict[tuple[torch.device, str, int, bool], bool] = {}
_reported: set[str] = set()
_checking = threading.Lock()


def vetted_kernels(cell: PlainCell, x: Tensor, *, may_check: bool = True) -> Engine | None:
    """The Triton kernels for this cell, if they take it and have passed their check on x's device."""
    if x.dtype != torch.float32 or cell.hidden_size > MAX_UNITS:
        return None
    key = x.device, cell.name, cell.hidden_size, cell.norm is not None
    if key not in _verdicts and may_check:
        with _checking:
            if key not in _verdicts:
                _verdicts[key] = bool(attempt(lambda: _check(cell, x.device), "the Triton kernels", x.device))
    return _kernels(cell) if _verdicts.get(key) else None


def attempt(work: Callable[[], _Result], route: str, device: torch.device) -> _Result | None:
    """Do the work that a faster route needs first, or warn that it failed, once for each cause.

    It runs in a thread of its own, as torch keeps its modes per thread: the caller's inference mode, autocast
    or checkpointing must neither reach the work nor see it.
    """

    def alone() -> _Result:
        with torch.autograd.set_multithreading_enabled(False):
            return work()

    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(alone).result()
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
    message = (
        f"{route} can't be used on {device} ({cause}). A slower route gives the same results; "
        "set the net's `fused` to False to run its plain step without this warning"
    )
    if message not in _reported:
        _reported.add(message)
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return None


def rounds_to_tf32() -> bool:
    """Whether the user has let torch round the factors of a float32 matrix product."""
    settings = torch.backends.cuda.matmul
    return settings.fp32_precision == "tf32" if hasattr(settings, "fp32_precision") else settings.allow_tf32


def require_close(name: str, found: Tensor, expected: Tensor, tolerance: float) -> None:
    error = float((found.to(expected) - expected).abs().max() / expected.abs().max().clamp(min=1e-4))
    if not error <= tolerance:
        raise ArithmeticError(f"{name} differs from the reference by {error:.1e} of its size")


def require_triton() -> None:
    """Raise an ImportError unless a Triton that can build the kernels is installed."""
    import triton

    if tuple(map(int, re.findall(r"\d+", triton.__version__)[:2])) < OLDEST_TRITON:
        oldest = ".".join(map(str, OLDEST_TRITON))
        raise ImportError(f"they need Triton {oldest} or later, not {triton.__version__}: upgrade torch")


def _kernels(cell: PlainCell) -> Engine:
    require_triton()
    from .launching import Kernels

    return Kernels(cell)


def _check(cell: PlainCell, device: torch.device) -> bool:
    """Compare all that both kernels write with the reference in float64, on a small cell of the same kind."""
    generator = torch.Generator().manual_seed(0)

    def draw(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, dtype=torch.float64, device="cpu")

    units = cell.hidden_size
    probe = type(cell)(
        3, units, layer_norm=cell.norm is not None, retention=0.7, generator=generator
    ).double()
    for weight in probe.parameters():
        weight.detach().add_(draw(*weight.shape) / (2 * weight.shape[-1] ** 0.5))
    if probe.norm is not None:
        # With few units, a small eps would magnify rounding until it looked like a fault.
        probe.norm.eps = 0.1
    x, d_hidden = draw(2, 5, 3), draw(2, 5, units)
    moved = copy.deepcopy(probe).to(device, torch.float32)
    found = _results(EngineTape(_kernels(moved), moved, x.to(device, torch.float32)), d_hidden)
    for name, expected in _results(ReferenceTape(probe, x), d_hidden).items():
        require_close(name, found[name], expected, 3e-2 if rounds_to_tf32() else 1e-4)
    return True


def _results(tape: Tape, d_hidden: Tensor) -> dict[str, Tensor]:
    return {
        "the state": torch.stack(tape.states),
        "the adjoint": torch.stack(tape.adjoints(d_hidden)),
        # Taken together, since a gradient of one number may be near zero by chance.
        "the gradient": torch.cat([part.flatten() for part in tape.gradients(d_hidden).values()]),
    }
