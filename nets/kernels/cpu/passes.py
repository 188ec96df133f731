"""Joins the CPU kernels to torch: as a differentiable function, and as a tape."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from ..reference import PlainCell, State
from ..weights import NAMES, Tensors, needs_plain_step, step_by_step, weights_of
from .backward import backward
from .compiling import Kernel
from .forward import forward
from .job import KernelArguments, Shape, lay_out
from .matrices import product
from .memory import empty, readable, scratch
from .steps import STEPS
from .threads import launch, thread_count


class _Passes:
    """Runs the kernels for one kind of cell and one shape of input.

    At small sizes the interpreter's share of a pass is large, so all that can be is worked out once.
    """

    def __init__(self, name: str, shape: Shape, leak: float, eps: float) -> None:
        rows, units = shape.rows, shape.units
        self.parts, self.state_shape = 1 + shape.has_memory, (shape.batch, shape.length, units)
        self.weight_shapes = [(rows, shape.inputs), (rows, units), (rows,), *[(units,)] * 2 * shape.has_norm]
        self._sizes, self._steps = [math.prod(each) for each in self.weight_shapes], STEPS[name]
        self._jobs = lay_out(shape), lay_out(shape, per_sequence=True)
        for job in self._jobs:
            job.leak, job.eps, job.product = leak, eps, product.address

    def forward(self, x: Tensor, weights: Tensors, *, keep: bool, parts: int = 1) -> tuple[Tensor, State]:
        """The tape, which serves a backward pass only if `keep`, and the first `parts` parts of the state."""
        job, x = KernelArguments.from_buffer_copy(self._jobs[0]), readable(x)
        if not keep:
            job.records = 2
        tape = empty(job.batch * job.records * job.stride)
        states = tuple(empty(*self.state_shape) for _ in range(parts))
        job.x, job.hidden, job.step = x.data_ptr(), states[0].data_ptr(), self._steps[0].address
        if parts == 2:
            job.memory = states[1].data_ptr()
        self._run(forward, job, tape, weights)
        return tape, states

    def gradients(
        self,
        tape: Tensor,
        weights: Tensors,
        d_hidden: Tensor,
        *,
        per_sequence: bool = False,
        d_x: Tensor | None = None,
    ) -> list[Tensor]:
        """The gradient for each of the weights. The one for the input goes into `d_x`."""
        job = KernelArguments.from_buffer_copy(self._jobs[bool(per_sequence)])
        leading = (job.batch,) if per_sequence else ()
        result = empty(*leading, job.parameters)
        if per_sequence:
            job.gradients = result.data_ptr()
        else:
            job.total = result.data_ptr()
        if d_x is not None:
            job.d_x = d_x.data_ptr()
        self._run_backward(job, tape, weights, d_hidden)
        w, u, *vectors = result.split_with_sizes(self._sizes, -1)
        return [w.view(*leading, job.rows, job.inputs), u.view(*leading, job.rows, job.units), *vectors]

    def adjoints(self, tape: Tensor, weights: Tensors, d_hidden: Tensor) -> State:
        job = KernelArguments.from_buffer_copy(self._jobs[0])
        adjoints = tuple(empty(*self.state_shape) for _ in range(self.parts))
        job.hidden_adjoint = adjoints[0].data_ptr()
        if self.parts == 2:
            job.memory_adjoint = adjoints[1].data_ptr()
        self._run_backward(job, tape, weights, d_hidden)
        return adjoints

    def _run_backward(self, job: KernelArguments, tape: Tensor, weights: Tensors, d_hidden: Tensor) -> None:
        if d_hidden.shape != self.state_shape:
            raise ValueError(f"d_hidden must have the shape {self.state_shape}, got {tuple(d_hidden.shape)}")
        d_hidden = readable(d_hidden)
        job.d_hidden, job.step = d_hidden.data_ptr(), self._steps[1].address
        self._run(backward, job, tape, weights)

    def _run(self, kernel: Kernel, job: KernelArguments, tape: Tensor, weights: Tensors) -> None:
        # The kernels see only addresses, so this check is all that keeps them within the weights.
        for name, weight, shape in zip(NAMES, weights, self.weight_shapes, strict=False):
            if weight.shape != shape or weight.dtype is not torch.float32 or not weight.is_cpu:
                raise ValueError(
                    f"for float32 inputs on the CPU, the cell's {name} must be float32 on the CPU too, of shape "
                    f"{shape}; got {weight.dtype} on {weight.device}, of shape {tuple(weight.shape)}"
                )
        weights = [weight.contiguous() for weight in weights]
        job.weight_ih, job.weight_hh, job.bias, *norm = [weight.data_ptr() for weight in weights]
        if norm:
            job.norm_weight, job.norm_bias = norm
        threads = thread_count(job.chunks)
        private = min(threads, job.chunks) * job.scratch_size
        room = scratch(private + job.chunks * job.parameters)
        job.tape, job.scratch = tape.data_ptr(), room.data_ptr()
        if job.total:
            job.gradients = job.scratch + 4 * private
        launch(kernel, job, threads)


_cached_passes = functools.lru_cache(maxsize=256)(_Passes)


def describe(cell: PlainCell, x: Tensor) -> tuple[str, Shape, float, float]:
    """The cell's name, its shape on `x`, its fixed leak and its layer norm's epsilon."""
    norm = cell.norm
    batch, length, inputs = x.shape
    options = cell.state_parts == 2, "reset" in cell.blocks, norm is not None
    shape = Shape(batch, length, inputs, cell.hidden_size, sum(cell.block_sizes()), *options)
    return cell.name, shape, 1 - cell.retention, 0.0 if norm is None else norm.eps


def _prepare(cell: PlainCell, x: Tensor) -> tuple[_Passes, Tensors]:
    return _cached_passes(*describe(cell, x)), weights_of(cell)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, cell: PlainCell, passes: _Passes, x: Tensor, *weights: Tensor) -> Tensor:
        context.cell, context.passes = cell, passes
        tape, (hidden,) = passes.forward(x, weights, keep=True)
        context.save_for_backward(tape, x, *weights)
        return hidden

    @staticmethod
    def backward(context: Any, d_hidden: Tensor) -> tuple[Tensor | None, ...]:
        tape, x, *weights = context.saved_tensors
        if needs_plain_step(d_hidden):
            return None, None, *step_by_step(context.cell, [x, *weights], d_hidden)
        d_x = empty(*x.shape) if context.needs_input_grad[2] else None
        return None, None, d_x, *context.passes.gradients(tape, weights, d_hidden, d_x=d_x)


def hidden_states(cell: PlainCell, x: Tensor) -> Tensor:
    passes, weights = _prepare(cell, x)
    if torch.is_grad_enabled() and any(source.requires_grad for source in (*weights, x)):
        return _Recurrence.apply(cell, passes, x, *weights)
    return passes.forward(x, weights, keep=False)[1][0]


class KernelTape:
    """A `Tape` whose passes run in the kernels."""

    def __init__(self, cell: PlainCell, x: Tensor) -> None:
        self._passes, weights = _prepare(cell, x)
        self._weights = [weight.detach().clone() for weight in weights]
        self._tape, self.states = self._passes.forward(x, self._weights, keep=True, parts=cell.state_parts)

    def gradients(self, d_hidden: Tensor, *, per_sequence: bool = False) -> dict[str, Tensor]:
        gradients = self._passes.gradients(self._tape, self._weights, d_hidden, per_sequence=per_sequence)
        return dict(zip(NAMES, gradients, strict=False))

    def adjoints(self, d_hidden: Tensor) -> State:
        return self._passes.adjoints(self._tape, self._weights, d_hidden)


record = KernelTape
