"""The affine read-out, summed over fixed chunks.

BLAS splits its sums among threads, so through `nn.Linear` a seed would give another run for each thread count.
"""

import ctypes
from typing import Any

import torch
from torch import Tensor

from .compiling import inlined, kernel, record_type
from .matrices import (
    PANEL,
    add_outer_products,
    add_rows,
    clear,
    copy,
    multiply,
    pack,
    pack_transposed,
    packed_size,
    product,
    transpose,
)
from .memory import LINE, empty, readable, scratch
from .simd import Matrix, floats, part, poke
from .threads import claim, flush_denormals, launch, restore_denormals, thread_count

_BLOCK = 64  # rows at a time
_LEAST_CHUNK, _MOST_CHUNKS = 1024, 64
_INTEGERS = (
    "rows units outputs chunks operand_at sums_at scratch_size "
    "product h weight bias y d_h gradients total scratch next_chunk next_thread finished"
)


class _ReadoutArguments(ctypes.Structure):
    """Going backward, `y` holds the derivative for the outputs, and `total` receives those for weight and bias."""

    _fields_ = tuple((name, ctypes.c_int64) for name in _INTEGERS.split())


class Readout(torch.autograd.Function):
    """h·weightᵀ + bias, for contiguous float32 tensors whose shapes agree."""

    @staticmethod
    def forward(context: Any, h: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(h, weight)
        y = empty(*h.shape[:-1], len(weight))
        _run(_ReadoutArguments(bias=bias.data_ptr(), y=y.data_ptr()), h, weight)
        return y

    @staticmethod
    def backward(context: Any, d_y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        h, weight = context.saved_tensors
        outputs, units = weight.shape
        if torch.is_grad_enabled() or not torch._C._has_storage(d_y):
            flat = d_y.reshape(-1, outputs)
            return d_y @ weight, flat.T @ h.reshape(-1, units), flat.sum(0)
        d_y, d_h, total = readable(d_y), empty(*h.shape), empty(outputs * (units + 1))
        _run(_ReadoutArguments(y=d_y.data_ptr(), d_h=d_h.data_ptr(), total=total.data_ptr()), h, weight)
        d_weight, d_bias = total.split_with_sizes([outputs * units, outputs])
        return d_h, d_weight.view(outputs, units), d_bias


def lay_out_sums(job: Any, start: int) -> int:
    """Give `sum_gradients` its room in a thread's scratch from `start` on, and return where that ends."""
    job.operand_at = start
    job.sums_at = start + _BLOCK * LINE * (job.units // LINE + 1)
    return job.sums_at + LINE * job.outputs * (job.units // LINE + 1)


def _run(job: _ReadoutArguments, h: Tensor, weight: Tensor) -> None:
    outputs, units = weight.shape
    job.rows, job.units, job.outputs = h.numel() // units, units, outputs
    job.chunks = chunks = min(-(-job.rows // _LEAST_CHUNK), _MOST_CHUNKS)
    job.scratch_size = lay_out_sums(job, max(packed_size(units, outputs), packed_size(outputs, units)))
    threads = thread_count(chunks)
    private = min(threads, chunks) * job.scratch_size
    room = scratch(private + chunks * outputs * (units + 1))
    job.product, job.h, job.weight, job.scratch = (
        product.address,
        h.data_ptr(),
        weight.data_ptr(),
        room.data_ptr(),
    )
    job.gradients = job.scratch + 4 * private
    launch(_readout, job, threads)


@kernel(record_type(_ReadoutArguments))
def _readout(job: Any) -> None:
    chunk = claim(job, "next_chunk")
    if chunk >= job.chunks:
        return
    mode, size = flush_denormals(), job.outputs * (job.units + 1)
    own = job.scratch + 4 * job.scratch_size * claim(job, "next_thread")
    weight = floats(job.weight, job.outputs, job.units, job.units)
    packed = pack(own, weight) if job.total else floats(own, job.units, job.outputs, PANEL)
    if not job.total:
        pack_transposed(packed, 0, weight)
    while chunk < job.chunks:
        first, stop = chunk * job.rows // job.chunks, (chunk + 1) * job.rows // job.chunks
        h, y = _rows(job.h, first, stop, job.units), _rows(job.y, first, stop, job.outputs)
        if job.total:
            multiply(job, _rows(job.d_h, first, stop, job.units), y, packed, False, h)
            sum_gradients(job, job.gradients + 4 * chunk * size, h, y, own)
            if claim(job, "finished") == job.chunks - 1:
                add_rows(job.total, floats(job.gradients, job.chunks, size, size))
        else:
            copy(y, floats(job.bias, y.rows, y.columns, 0))
            multiply(job, y, h, packed, True, h)
        chunk = claim(job, "next_chunk")
    restore_denormals(mode)


@inlined
def _rows(address: int, first: int, stop: int, columns: int) -> Matrix:
    return floats(address + 4 * first * columns, stop - first, columns, columns)


@inlined
def sum_gradients(job: Any, address: int, h: Matrix, d_y: Matrix, own: int) -> None:
    """Put the gradients for the weight and the bias at `address`. `own` is the thread's scratch."""
    units, outputs, stride = job.units, job.outputs, LINE * (job.units // LINE + 1)
    operand = floats(own + 4 * job.operand_at, _BLOCK, units + 1, stride)
    sums = floats(own + 4 * job.sums_at, outputs, units + 1, stride)
    clear(sums)
    for row in range(_BLOCK):
        poke(operand, row, units, 1.0)
    for first in range(0, h.rows, _BLOCK):
        count = min(_BLOCK, h.rows - first)
        copy(part(operand, 0, count, 0, units), part(h, first, count, 0, units))
        add_outer_products(
            job, sums, part(d_y, first, count, 0, outputs), part(operand, 0, count, 0, units + 1)
        )
    copy(floats(address, outputs, units, units), sums)
    transpose(floats(address + 4 * outputs * units, 1, outputs, 0), part(sums, 0, outputs, units, 1))
