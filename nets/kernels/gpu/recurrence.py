"""The persistent kernels: one thread block takes one sequence through all of its steps.

The number of weight blocks tells the cells apart: 1 is ConstGate, 2 DiagGate, 3 the GRU and 4 the LSTM. Vectors
have WIDTH lanes, a power of two, of which the first UNITS are live and the rest stay at zero.

A step's record holds, for each unit: the candidate's pre-activation (normalised, under layer norm), each gate,
the h that entered, and then the GRU's r·h or the c that entered the LSTM.

Each step loads what the next will need, so that the wait for memory overlaps the arithmetic. The loops are
`while` loops because Triton 3.6's interpreter can't take a `range` whose end is an argument.
"""

# Triton reads annotations as part of a kernel, so only compile-time constants have them, and not tuples that grow.
# mypy: allow-untyped-defs, allow-incomplete-defs, disable-error-code="assignment, misc"

import triton
import triton.language as tl

from .tiles import normalise, normalise_back, open_matrices, product, receive, request, sigmoid, tanh, write

GRU, LSTM = tl.constexpr(3), tl.constexpr(4)


@triton.jit
def _advance(candidate, gates, h, c, leak):
    """The new h and c. Only the LSTM has a use for c."""
    if len(gates) + 1 == LSTM:
        forget, admit, output = gates
        c = forget * c + admit * candidate
        h = output * tanh(c)
    else:
        if len(gates) > 0:
            leak = gates[0]
        h += leak * (candidate - h)
    return h, c


@triton.jit
def _advance_back(candidate, gates, h, c, leak, d_h, d_c):
    """The derivatives for the candidate, for the gates that `_advance` reads, and for the h and c that entered."""
    d_gates = ()
    if len(gates) + 1 == LSTM:
        forget, admit, output = gates
        shown = tanh(forget * c + admit * candidate)
        d_new = d_c + d_h * output * (1.0 - shown * shown)
        d_candidate, d_gates = d_new * admit, (d_new * c, d_new * candidate, d_h * shown)
        d_h, d_c = tl.zeros_like(d_h), d_new * forget
    else:
        if len(gates) > 0:
            leak, d_gates = gates[0], (d_h * (candidate - h),)
        d_candidate = d_h * leak
        d_h -= d_candidate
    return d_candidate, d_gates, d_h, d_c


# Nothing that varies between calls is specialised on, so the binary that checks itself is the one that runs.
@triton.jit(do_not_specialize=["length", "keep"])
def forward(
    drives,  # (batch, time, BLOCKS, UNITS): W x + b
    packed,  # (BLOCKS, WIDTH / SPAN, WIDTH, SPAN): U
    norm,  # (2, UNITS): layer norm's weight and bias
    hidden,  # out, (batch, time, UNITS)
    memory,  # out, likewise, for the LSTM
    records,  # out if keep, (batch, time, FIELDS, UNITS)
    precisions,  # out if keep and NORM, (batch, time)
    length,
    keep,
    leak,
    eps,
    BLOCKS: tl.constexpr,
    FIELDS: tl.constexpr,
    UNITS: tl.constexpr,
    WIDTH: tl.constexpr,
    HELD: tl.constexpr,
    NORM: tl.constexpr,
):
    live = tl.arange(0, WIDTH) < UNITS
    matrices = open_matrices(packed, BLOCKS, WIDTH, HELD)
    if NORM:
        gain, shift = receive(request(norm, 0, True, 2, UNITS, WIDTH))
    step = tl.program_id(0).to(tl.int64) * length
    end = step + length
    h, c = tl.zeros((WIDTH,), tl.float32), tl.zeros((WIDTH,), tl.float32)
    coming = request(drives, step, True, BLOCKS, UNITS, WIDTH)
    while step < end:
        inputs = receive(coming)
        coming = request(drives, step + 1, step + 1 < end, BLOCKS, UNITS, WIDTH)
        gates = ()
        for block in tl.static_range(1, BLOCKS):
            gates += (sigmoid(inputs[block] + product(matrices[block], h)),)
        seen, entering = h, (h,)
        if BLOCKS == GRU:
            seen = gates[1] * h
            entering += (seen,)
        if BLOCKS == LSTM:
            entering += (c,)
        drive = inputs[0] + product(matrices[0], seen)
        if NORM:
            drive, precision = normalise(drive, live, eps, UNITS)
            tl.store(precisions + step, precision, keep != 0)
            candidate = tanh(gain * drive + shift)
        else:
            candidate = tanh(drive)
        record = (drive,) + gates + entering  # noqa: RUF005 (Triton has no starred expressions)
        write(records, step, keep != 0, record, UNITS)
        h, c = _advance(candidate, gates, h, c, leak)
        write(hidden, step, True, (h,), UNITS)
        if BLOCKS == LSTM:
            write(memory, step, True, (c,), UNITS)
        step += 1


@triton.jit(do_not_specialize=["length", "for_weights"], do_not_specialize_on_alignment=["d_hidden"])
def backward(
    d_hidden,  # (batch, time, UNITS)
    packed,  # as in forward, with each block transposed
    norm,
    records,
    precisions,
    d_drives,  # out if for_weights, (batch, time, BLOCKS, UNITS)
    d_norm,  # out if for_weights and NORM, (batch, 2, UNITS)
    hidden_adjoint,  # out unless for_weights, (batch, time, UNITS)
    memory_adjoint,  # likewise, for the LSTM
    length,
    for_weights,
    leak,
    BLOCKS: tl.constexpr,
    FIELDS: tl.constexpr,
    UNITS: tl.constexpr,
    WIDTH: tl.constexpr,
    HELD: tl.constexpr,
    NORM: tl.constexpr,
):
    live = tl.arange(0, WIDTH) < UNITS
    matrices = open_matrices(packed, BLOCKS, WIDTH, HELD)
    if NORM:
        gain, shift = receive(request(norm, 0, True, 2, UNITS, WIDTH))
    sequence = tl.program_id(0).to(tl.int64)
    start = sequence * length
    step = start + length - 1
    zero = tl.zeros((WIDTH,), tl.float32)
    d_h, d_c, d_gain, d_shift = zero, zero, zero, zero
    coming = request(records, step, True, FIELDS, UNITS, WIDTH)
    coming_direct = request(d_hidden, step, True, 1, UNITS, WIDTH)
    if NORM:
        precision = tl.load(precisions + step)
    while step >= start:
        record = receive(coming)
        d_h += receive(coming_direct)[0]
        coming = request(records, step - 1, step > start, FIELDS, UNITS, WIDTH)
        coming_direct = request(d_hidden, step - 1, step > start, 1, UNITS, WIDTH)
        drive, h, c = record[0], record[BLOCKS], record[FIELDS - 1]
        gates = ()
        for block in tl.static_range(1, BLOCKS):
            gates += (record[block],)
        write(hidden_adjoint, step, for_weights == 0, (d_h,), UNITS)
        if BLOCKS == LSTM:
            write(memory_adjoint, step, for_weights == 0, (d_c,), UNITS)
        candidate = tanh(gain * drive + shift if NORM else drive)
        d_candidate, d_gates, d_h, d_c = _advance_back(candidate, gates, h, c, leak, d_h, d_c)
        d_drive = d_candidate * (1.0 - candidate * candidate)
        if NORM:
            d_gain, d_shift = d_gain + d_drive * drive, d_shift + d_drive
            d_drive = normalise_back(d_drive * gain, drive, precision, live, UNITS)
            precision = tl.load(precisions + step - 1, step > start, other=0.0)
        d_seen = product(matrices[0], d_drive)
        if BLOCKS == GRU:
            d_gates += (d_seen * h,)
            d_seen *= gates[1]
        d_h += d_seen
        d_inputs = (d_drive,)
        for block in tl.static_range(1, BLOCKS):
            d_inputs += (d_gates[block - 1] * gates[block - 1] * (1.0 - gates[block - 1]),)
            d_h += product(matrices[block], d_inputs[block])
        write(d_drives, step, for_weights != 0, d_inputs, UNITS)
        step -= 1
    if NORM:
        write(d_norm, sequence, for_weights != 0, (d_gain, d_shift), UNITS)
