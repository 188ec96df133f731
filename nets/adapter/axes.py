"""Which axes of a model's output are the sequences and time, and whether it reads time where we expect it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..cells import Cell
from ..recurrent import Recurrent
from .layout import Layout

Function = Callable[[Tensor], Tensor]

FAILURES = (RuntimeError, TypeError, LookupError, ValueError, AssertionError, AttributeError)
"""How a model says that it can't take some input."""


@torch.no_grad()
def output_axes(call: Function, example: Tensor, shape: Sequence[int], layout: Layout) -> tuple[int, ...]:
    """The output's batch axis and, if it has one, its time axis. That may be shorter than the input's."""
    count, steps = example.shape[:2]
    usual = (0, 1) if layout.batch_first else (1, 0)
    orders = ((0, 2), usual, usual[::-1]) if layout.channels_first else (usual, usual[::-1], (0, 2))
    pairs = [
        (batch, time) for batch, time in orders if len(shape) > max(batch, time) and shape[batch] == count
    ]
    for batch, time in pairs:
        if shape[time] == steps:
            return (batch,) if _is_horizon(call, example, time) else (batch, time)
    for batch, time in pairs:
        if 1 < shape[time] < steps and _follows_last_steps(call, example, time):
            return batch, time
    if shape and shape[0] == count:
        return (0,)
    if tuple(shape[:2]) == (1, count):
        return (1,)
    raise ValueError(
        f"for {count} sequences of {steps} steps the model's output has the shape {tuple(shape)}: it must "
        "have an output for each step or for each sequence. Check batch_first"
    )


def _is_horizon(call: Function, example: Tensor, axis: int) -> bool:
    """Whether an axis as long as the input holds forecasts from its end, as with a day in and a day out.

    Without the last step, a time axis gets shorter or, if padded, keeps its first value.
    """
    try:
        whole, shorter = call(example), call(example[:, :-1])
    except FAILURES:
        return False
    return whole.shape == shorter.shape and not torch.allclose(
        whole.select(axis, 0), shorter.select(axis, 0), atol=1e-5 * float(whole.abs().max())
    )


def _follows_last_steps(call: Function, example: Tensor, axis: int) -> bool:
    """Whether a short axis has an output for each of the last steps, as after a convolution without padding.

    Then each further step that is changed, counting back from the end, moves one more output. Forecasts from the
    end of the input all move at once.
    """
    whole, other = call(example).movedim(axis, 0), other_values(example)
    size, steps = len(whole), example.shape[1]

    def moved(last: int) -> int:
        changed = call(torch.cat([example[:, : steps - last], other[:, steps - last :]], 1)).movedim(axis, 0)
        moves = (changed - whole).abs().reshape(size, -1).amax(1) > rounding(whole)
        return int((moves.cumsum(0) > 0).sum())

    if moved(1) > 1:
        return False
    reach = moved(size)
    if (moved(size - 1), moved(size - 2)) == (reach - 1, reach - 2):
        return True
    if size > 2 and 1 < moved(steps // 2) < moved(steps) == size:
        raise ValueError(
            f"the model gives {size} outputs along {steps} steps, as after pooling or a stride, and a lag needs "
            "each output's step: return only the last one, or put each at its step, with NaN targets between"
        )
    return False


@torch.no_grad()
def check_time_axis(model: nn.Module, call: Function, example: Tensor) -> None:
    """Refuse (sequences, channels, time), which would otherwise pass for a few steps of many channels."""
    if example.ndim != 3 or example.shape[2] in (1, example.shape[1]):
        return
    steps, channels = example.shape[1:]
    with ExitStack() as stack:
        watcher = stack.enter_context(_Runs())
        for module in model.modules():
            if isinstance(module, Cell | Recurrent):
                stack.enter_context(module.register_forward_pre_hook(watcher.note_cell))
        call(example)
    runs = watcher.runs
    # The first layer may get a padded input, and a wide one may follow a linear layer.
    if runs and all(length not in (steps, None) for length, _ in runs):
        length, width = runs[0][0] or 0, runs[0][1]
        if (width == steps and channels <= length < 2 * channels) or length == channels > steps:
            raise ValueError(
                f"the inputs were read as a length of {steps} with {channels} channels, but the model runs along "
                "their last axis: for (sequences, channels, time), pass channels_first=True (--channels-first). If "
                "time is second after all, pass channels_first=False (--channels-last)"
            )


class _Runs(TorchFunctionMode):
    """Notes the steps and the channels that each convolution or recurrence gets. Packed steps count as None."""

    def __init__(self) -> None:
        super().__init__()
        self.runs: list[tuple[int | None, int]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name == "conv1d" and args:
            self.runs.append((args[0].shape[-1], args[0].shape[-2]))
        elif name in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
            x, batch_first = args[0], args[-1]
            self.runs.append((x.shape[int(batch_first)] if x.ndim == 3 else None, x.shape[-1]))
        return func(*args, **(kwargs or {}))

    def note_cell(self, _: nn.Module, given: tuple[Tensor, ...]) -> None:
        self.runs.extend((x.shape[1], x.shape[-1]) for x in given[:1])


def rounding(values: Tensor) -> Tensor:
    """How far two results may differ by rounding alone, of which an FFT spreads some over every step."""
    return (200 * torch.finfo(values.dtype).eps + 1e-9) * values.abs().max()


def other_values(inputs: Tensor) -> Tensor:
    """Inputs that differ nearly everywhere, while each channel keeps to the values that it takes."""
    steps = inputs.flatten(0, 1)
    order = torch.randperm(len(steps), generator=torch.Generator().manual_seed(0), device="cpu")
    return steps[order.to(steps.device)].view_as(inputs)
