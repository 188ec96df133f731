"""Each cell's arithmetic between the matrix products, for one step of one chunk.

Going forward, a step turns the pre-activations in the record `now` into values, and puts the new state in the
record `after`. Going backward, it takes the adjoint of the new state, fills `d` with the derivatives for the
pre-activations, and leaves in the adjoint what reaches the earlier state without passing through a weight.
A tangent step is the transpose of that: it takes the changes of the pre-activations in `d`, and moves the change
of the state on by one step.
"""

from typing import Any

from .activations import sigmoid, tanh
from .compiling import inlined, kernel
from .job import JOB, adjoint_parts, block, hidden, memory, section
from .simd import LANES, MATRIX, Matrix, Vector, peek, poke, splat, total

_forward, _backward = kernel(JOB, MATRIX, MATRIX), kernel(JOB, MATRIX, MATRIX, MATRIX, MATRIX)


@inlined
def _leak(candidate: Matrix, h: Matrix, new_h: Matrix, at: tuple[int, int], update: Vector) -> None:
    """h ← (1-s)·h + s·tanh(·), which all cells but the LSTM share."""
    value, old = tanh(candidate[at]), h[at]
    candidate[at] = value
    new_h[at] = old + update * (value - old)


@inlined
def _leak_back(
    candidate: Matrix, h: Matrix, d_candidate: Matrix, d_h: Matrix, at: tuple[int, int], update: Vector
) -> Vector:
    """Returns the derivative for s."""
    value, old, adjoint = candidate[at], h[at], d_h[at]
    d_candidate[at] = adjoint * update * (1.0 - value * value)
    d_h[at] = adjoint * (1.0 - update)  # As a difference it would stop fading where denormals are flushed.
    return adjoint * (value - old)


@_forward
def const_forward(job: Any, now: Matrix, after: Matrix) -> None:
    candidate, h, new_h, update = block(job, now, 0), hidden(job, now), hidden(job, after), splat(job.leak)
    for row in range(now.rows):
        for unit in range(0, h.columns, LANES):
            _leak(candidate, h, new_h, (row, unit), update)


@_backward
def const_backward(job: Any, now: Matrix, after: Matrix, adjoint: Matrix, d: Matrix) -> None:
    candidate, h, update = block(job, now, 0), hidden(job, now), splat(job.leak)
    d_candidate, d_h = block(job, d, 0), adjoint_parts(job, adjoint)[0]
    for row in range(now.rows):
        for unit in range(0, h.columns, LANES):
            _leak_back(candidate, h, d_candidate, d_h, (row, unit), update)


@_forward
def shared_forward(job: Any, now: Matrix, after: Matrix) -> None:
    candidate, h, new_h = block(job, now, 0), hidden(job, now), hidden(job, after)
    gate = section(now, job.units, 1)
    for row in range(now.rows):
        gate[row, 0] = sigmoid(gate[row, 0])
    for row in range(now.rows):
        update = splat(peek(gate, row, 0))
        for unit in range(0, h.columns, LANES):
            _leak(candidate, h, new_h, (row, unit), update)


@_backward
def shared_backward(job: Any, now: Matrix, after: Matrix, adjoint: Matrix, d: Matrix) -> None:
    candidate, h = block(job, now, 0), hidden(job, now)
    d_candidate, d_h = block(job, d, 0), adjoint_parts(job, adjoint)[0]
    for row in range(now.rows):
        update, d_update = splat(peek(now, row, h.columns)), splat(0.0)
        for unit in range(0, h.columns, LANES):
            d_update += _leak_back(candidate, h, d_candidate, d_h, (row, unit), update)
        poke(d, row, h.columns, total(d_update * update * (1.0 - update)))


@_forward
def diag_forward(job: Any, now: Matrix, after: Matrix) -> None:
    candidate, gate, h, new_h = block(job, now, 0), block(job, now, 1), hidden(job, now), hidden(job, after)
    for row in range(now.rows):
        for unit in range(0, h.columns, LANES):
            update = sigmoid(gate[row, unit])
            _leak(candidate, h, new_h, (row, unit), update)
            gate[row, unit] = update


@_backward
def diag_backward(job: Any, now: Matrix, after: Matrix, adjoint: Matrix, d: Matrix) -> None:
    candidate, gate, h = block(job, now, 0), block(job, now, 1), hidden(job, now)
    d_candidate, d_gate, d_h = block(job, d, 0), block(job, d, 1), adjoint_parts(job, adjoint)[0]
    for row in range(now.rows):
        for unit in range(0, h.columns, LANES):
            update = gate[row, unit]
            d_update = _leak_back(candidate, h, d_candidate, d_h, (row, unit), update)
            d_gate[row, unit] = d_update * update * (1.0 - update)


@_forward
def lstm_forward(job: Any, now: Matrix, after: Matrix) -> None:
    candidate, forget, write = block(job, now, 0), block(job, now, 1), block(job, now, 2)
    output, c, new_c, new_h = block(job, now, 3), memory(job, now), memory(job, after), hidden(job, after)
    # Two short loops let the processor overlap more iterations than one long chain would.
    for row in range(now.rows):
        for unit in range(0, c.columns, LANES):
            at = row, unit
            g, f, i = tanh(candidate[at]), sigmoid(forget[at]), sigmoid(write[at])
            new_c[at] = f * c[at] + i * g
            candidate[at], forget[at], write[at] = g, f, i
    for row in range(now.rows):
        for unit in range(0, c.columns, LANES):
            at = row, unit
            o = sigmoid(output[at])
            output[at], new_h[at] = o, o * tanh(new_c[at])


@_backward
def lstm_backward(job: Any, now: Matrix, after: Matrix, adjoint: Matrix, d: Matrix) -> None:
    candidate, forget, write = block(job, now, 0), block(job, now, 1), block(job, now, 2)
    d_candidate, d_forget, d_write = block(job, d, 0), block(job, d, 1), block(job, d, 2)
    output, d_output, c, new_c = block(job, now, 3), block(job, d, 3), memory(job, now), memory(job, after)
    d_h, d_c = adjoint_parts(job, adjoint)
    for row in range(now.rows):
        for unit in range(0, c.columns, LANES):
            at = row, unit
            g, f, i, o, old, shown = candidate[at], forget[at], write[at], output[at], c[at], tanh(new_c[at])
            d_shown = d_h[at] * o
            d_new = d_c[at] + d_shown * (1.0 - shown * shown)
            d_candidate[at] = d_new * i * (1.0 - g * g)
            d_forget[at] = d_new * f * old * (1.0 - f)
            d_write[at] = d_new * i * g * (1.0 - i)
            d_output[at] = d_shown * shown * (1.0 - o)
            d_h[at], d_c[at] = splat(0.0), d_new * f


@_backward
def lstm_tangent(job: Any, now: Matrix, after: Matrix, change: Matrix, d: Matrix) -> None:
    candidate, forget, write = block(job, now, 0), block(job, now, 1), block(job, now, 2)
    d_candidate, d_forget, d_write = block(job, d, 0), block(job, d, 1), block(job, d, 2)
    output, d_output, c, new_c = block(job, now, 3), block(job, d, 3), memory(job, now), memory(job, after)
    d_h, d_c = adjoint_parts(job, change)
    for row in range(now.rows):
        for unit in range(0, c.columns, LANES):
            at = row, unit
            g, f, i, o, shown = candidate[at], forget[at], write[at], output[at], tanh(new_c[at])
            written = i * (d_candidate[at] * (1.0 - g * g) + d_write[at] * g * (1.0 - i))
            d_new = f * (d_c[at] + d_forget[at] * c[at] * (1.0 - f)) + written
            d_h[at], d_c[at] = o * (d_new * (1.0 - shown * shown) + d_output[at] * shown * (1.0 - o)), d_new


@_forward
def torch_gru_forward(job: Any, now: Matrix, after: Matrix) -> None:
    """The reset gate scales the recurrent part of the candidate, so that part is a fourth block."""
    candidate, keep, reset = block(job, now, 0), block(job, now, 1), block(job, now, 2)
    recurrent, h, new_h = block(job, now, 3), hidden(job, now), hidden(job, after)
    for row in range(now.rows):
        for unit in range(0, h.columns, LANES):
            at = row, unit
            keep[at], reset[at] = sigmoid(keep[at]), sigmoid(reset[at])
    for row in range(now.rows):
        for unit in range(0, h.columns, LANES):
            at = row, unit
            n = tanh(candidate[at] + reset[at] * recurrent[at])
            candidate[at], new_h[at] = n, n + keep[at] * (h[at] - n)


@_backward
def torch_gru_backward(job: Any, now: Matrix, after: Matrix, adjoint: Matrix, d: Matrix) -> None:
    candidate, keep, reset = block(job, now, 0), block(job, now, 1), block(job, now, 2)
    d_candidate, d_keep, d_reset = block(job, d, 0), block(job, d, 1), block(job, d, 2)
    recurrent, d_recurrent, h = block(job, now, 3), block(job, d, 3), hidden(job, now)
    d_h = adjoint_parts(job, adjoint)[0]
    for row in range(now.rows):
        for unit in range(0, h.columns, LANES):
            at = row, unit
            n, z, r, old, passed = candidate[at], keep[at], reset[at], h[at], recurrent[at]
            d_new = d_h[at]
            d_n = d_new * (1.0 - z)
            d_drive = d_n * (1.0 - n * n)
            d_candidate[at], d_recurrent[at] = d_drive, d_drive * r
            d_keep[at], d_reset[at] = d_n * z * (old - n), d_drive * r * passed * (1.0 - r)
            d_h[at] = d_new * z


@_backward
def torch_gru_tangent(job: Any, now: Matrix, after: Matrix, change: Matrix, d: Matrix) -> None:
    candidate, keep, reset = block(job, now, 0), block(job, now, 1), block(job, now, 2)
    d_candidate, d_keep, d_reset = block(job, d, 0), block(job, d, 1), block(job, d, 2)
    recurrent, d_recurrent, h = block(job, now, 3), block(job, d, 3), hidden(job, now)
    d_h = adjoint_parts(job, change)[0]
    for row in range(now.rows):
        for unit in range(0, h.columns, LANES):
            at = row, unit
            n, z, r = candidate[at], keep[at], reset[at]
            d_drive = d_candidate[at] + r * (d_recurrent[at] + d_reset[at] * recurrent[at] * (1.0 - r))
            d_h[at] = z * d_h[at] + (1.0 - z) * (d_drive * (1.0 - n * n) + d_keep[at] * z * (h[at] - n))


# A GRU is a DiagGate whose candidate sees r·h.
STEPS = {
    "const": (const_forward, const_backward),
    "shared": (shared_forward, shared_backward),
    "diag": (diag_forward, diag_backward),
    "gru": (diag_forward, diag_backward),
    "lstm": (lstm_forward, lstm_backward),
    "torch_gru": (torch_gru_forward, torch_gru_backward),
}
TANGENT_STEPS = {"lstm": lstm_tangent, "torch_gru": torch_gru_tangent}
