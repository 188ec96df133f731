"""The first-order envelope as a running product over lags, with no logarithms or exponentials.

The products are kept in double precision, since those of a gate near 1/2 leave float32's range by lag 130.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from .compiling import inlined, kernel, record_type
from .memory import readable
from .simd import DOUBLE_LANES, Matrix, Vector, absolute, doubles, floats, peek, splat, widen
from .threads import claim, flush_denormals, launch, restore_denormals, thread_count

# A task is some sequences and one vector of units. Its scratch is a table with a row for each step, which holds
# that step's factors and then, for an anchor, four running products: of the gates, G, and the two extras.
_RATE, _RETENTION, _REST, _EXIT, _FIRST_EXTRA, _SECOND_EXTRA, _PRODUCTS = range(7)
_ENTRIES = _PRODUCTS + 4
_STRIDE = _ENTRIES * DOUBLE_LANES + 8  # The extra cache line spreads the rows over the cache's sets.
_TASKS = 16
# All anchors go back this many lags before any goes further, so that the sums stay in the first-level cache.
_LAGS_AT_ONCE = 24 if DOUBLE_LANES > 4 else 48


class _EnvelopeArguments(ctypes.Structure):
    _fields_ = (
        *(
            (name, ctypes.c_int64)
            for name in ("batch", "length", "units", "max_lag", "parts", "groups", "tasks")
        ),
        *((name, ctypes.c_int64) for name in ("rate", "retention", "rest", "exit", "first", "second")),
        *(
            (name, ctypes.c_int64)
            for name in ("anchors", "wanted", "sums", "scratch", "next_task", "next_thread")
        ),
    )


def envelope_sums(factors: Sequence[Tensor | None], lags: Sequence[int], anchors: Tensor) -> np.ndarray:
    """The sums over anchors, as (parts, lags, units).

    `factors` are the rates, retention, rest, exit or None, and then no extra factors or two: float32 tensors of
    one shape. The parts are the gate product and the first order, then the two extras and the total if any.
    """
    tensors = [None if factor is None else readable(factor) for factor in factors]
    assert tensors[0] is not None
    batch, length, units = tensors[0].shape
    vectors, max_lag, parts = -(-units // DOUBLE_LANES), max(lags), 5 if len(factors) > 4 else 2
    groups = min(batch, -(-_TASKS // vectors))
    addresses = [0 if tensor is None else tensor.data_ptr() for tensor in tensors]
    job = _EnvelopeArguments(batch, length, units, max_lag, parts, groups, groups * vectors, *addresses)
    threads, marks = thread_count(job.tasks), readable(anchors)
    wanted = np.isin(np.arange(max_lag + 1), lags).astype(np.float32)
    sums = marks.new_zeros(groups, vectors, max_lag + 1, parts, 2 * DOUBLE_LANES)
    scratch = marks.new_empty(threads, length + 1, 2 * _STRIDE)
    job.anchors, job.wanted = marks.data_ptr(), wanted.ctypes.data
    job.sums, job.scratch = sums.data_ptr(), scratch.data_ptr()
    launch(_envelope, job, threads)
    total = sums.numpy().view(np.float64).sum(0)[:, lags]
    return total.transpose(2, 1, 0, 3).reshape(parts, len(lags), -1)[..., :units]


@kernel(record_type(_EnvelopeArguments))
def _envelope(job: Any) -> None:
    mode, vectors = flush_denormals(), job.tasks // job.groups
    scratch = job.scratch + 8 * _STRIDE * (job.length + 1) * claim(job, "next_thread")
    task = claim(job, "next_task")
    while task < job.tasks:
        rows = (job.max_lag + 1) * job.parts
        sums = doubles(job.sums + 8 * DOUBLE_LANES * rows * task, rows, DOUBLE_LANES, DOUBLE_LANES)
        for sequence in range(task // vectors, job.batch, job.groups):
            _fill_table(job, scratch, sequence, task % vectors * DOUBLE_LANES)
            anchors = floats(job.anchors + 4 * sequence * job.length, 1, job.length, 0)
            for first in range(0, job.max_lag + 1, _LAGS_AT_ONCE):
                stop, early = min(first + _LAGS_AT_ONCE, job.max_lag + 1), _next_anchor(anchors, job.max_lag)
                while early < job.length:
                    late = _next_anchor(anchors, early + 1)
                    if job.parts == 2:
                        _go_back(job, scratch, sums, early, late, first, stop, False)
                    else:
                        _go_back(job, scratch, sums, early, late, first, stop, True)
                    early = _next_anchor(anchors, late + 1)
        task = claim(job, "next_task")
    restore_denormals(mode)


@inlined
def _next_anchor(anchors: Matrix, step: int) -> int:
    while step < anchors.columns and peek(anchors, 0, step) == 0:
        step += 1
    return min(step, anchors.columns)


@inlined
def _fill_table(job: Any, scratch: int, sequence: int, unit: int) -> None:
    sources = (job.rate, job.retention, job.rest, job.exit, job.first, job.second)
    for index in range(_ENTRIES):
        if job.parts == 2 and index in (_FIRST_EXTRA, _SECOND_EXTRA, _PRODUCTS + 2, _PRODUCTS + 3):
            continue
        column, address = _column(scratch, index), sources[index] if index < len(sources) else 0
        source = floats(address + 4 * sequence * job.length * job.units, job.length, job.units, job.units)
        for step in range(0 if address else job.max_lag, job.length):
            value = widen(source[step, unit] if address else splat(1.0))
            column[step, 0] = absolute(value) if index == _RATE else value
        column[job.length, 0] = widen(splat(0.0))


@inlined
def _column(scratch: int, index: int, count: int = 1) -> Matrix:
    return doubles(scratch + 8 * DOUBLE_LANES * index, 0, count * DOUBLE_LANES, _STRIDE)


@inlined
def _go_back(
    job: Any, scratch: int, sums: Matrix, early: int, late: int, first: int, stop: int, extras: bool
) -> None:
    """Take two anchors through the lags from `first` to `stop`, which halves the writes to `sums`.

    A lone last anchor is paired with the row past the last step, where the products stay zero.
    """
    wanted, source = floats(job.wanted, 1, stop, 0), late if late < job.length else early
    a, b = _read_products(scratch, early), _read_products(scratch, late)
    exits, rates = _column(scratch, _EXIT), _column(scratch, _RATE)
    exit_a, exit_b = exits[early, 0], exits[source, 0]
    for lag in range(first, stop):
        if peek(wanted, 0, lag) != 0:
            weights, row = (rates[early - lag, 0], rates[source - lag, 0]), lag * (5 if extras else 2)
            seen_a, seen_b = exit_a * a[1], exit_b * b[1]
            _add(sums, row, weights, a[0], b[0])
            _add(sums, row + 1, weights, seen_a, seen_b)
            if extras:
                _add(sums, row + 2, weights, a[2], b[2])
                _add(sums, row + 3, weights, a[3], b[3])
                _add(sums, row + 4, weights, seen_a + a[2] + a[3], seen_b + b[2] + b[3])
        a, b = _extend(a, scratch, early - lag), _extend(b, scratch, source - lag)
    _write_products(scratch, early, a, extras)
    _write_products(scratch, late, b, extras)


@inlined
def _add(sums: Matrix, row: int, weights: tuple, a: Vector, b: Vector) -> None:
    sums[row, 0] = sums[row, 0] + weights[0] * absolute(a) + weights[1] * absolute(b)


@inlined
def _extend(products: tuple, scratch: int, step: int) -> tuple:
    (gates, transport, one, two), at = products, (step, 0)
    retention, rest = _column(scratch, _RETENTION)[at], _column(scratch, _REST)[at]
    first, second = _column(scratch, _FIRST_EXTRA)[at], _column(scratch, _SECOND_EXTRA)[at]
    return gates * retention, transport * retention + gates * rest, one * first, two * second


@inlined
def _read_products(scratch: int, anchor: int) -> tuple:
    products = _column(scratch, _PRODUCTS, 4)
    gates, transport = products[anchor, 0], products[anchor, DOUBLE_LANES]
    return gates, transport, products[anchor, 2 * DOUBLE_LANES], products[anchor, 3 * DOUBLE_LANES]


@inlined
def _write_products(scratch: int, anchor: int, values: tuple, extras: bool) -> None:
    products = _column(scratch, _PRODUCTS, 4)
    products[anchor, 0], products[anchor, DOUBLE_LANES] = values[0], values[1]
    if extras:
        products[anchor, 2 * DOUBLE_LANES], products[anchor, 3 * DOUBLE_LANES] = values[2], values[3]
