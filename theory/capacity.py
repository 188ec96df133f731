"""What a linear recurrent net can store: its memory capacity lag by lag, and the furthest input it can recall."""

import decimal
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg, signal

from ..base.checks import check_between, check_count
from ..base.types import Array

_ROUNDING = 1e-13
"""A coupling this much weaker than the weights is taken for the rounding error of a zero."""

_GROWN_ROUNDING = 1e-9
"""The same, once some mode is known to be at the level of rounding, since that error grows along the basis."""

_PRIMES = (2_147_483_647, 2_147_483_629)


@dataclass(frozen=True)
class LinearCapacity:
    """The exact memory capacity of a linear reservoir.

    Attributes
    ----------
    per_lag : tuple of float
        ``per_lag[k]`` is MC_k, from k = 0, the present input.
    total : int
        The sum over all lags, also those past `max_lag`: the rank of [c, Ac, A²c, ...].
    state_size : int
        The number of units.
    notes : tuple of str
        Says if the rank is not full, or could change with the rounding of the weights.
    """

    per_lag: tuple[float, ...] = field(repr=False)
    total: int
    state_size: int
    notes: tuple[str, ...] = ()


def linear_capacity(weights: ArrayLike, input_weights: ArrayLike, *, max_lag: int) -> LinearCapacity:
    """The memory capacity of x_t = A·x_{t-1} + c·u_t for independent inputs u, without inverting a Gram matrix.

    MC_k = 1 - Σ_{j≤k} |b_j|², where b is the impulse response of the all-pass filter
    Π (z - conj λ)/(1 - λ·z), over the eigenvalues λ of A on the subspace that the input reaches.

    Parameters
    ----------
    weights : array (N, N)
        A, dense or sparse. The modes that the input reaches must lie inside the unit circle.
    input_weights : array (N,)
        The vector c.
    max_lag : int
        The last lag of the curve.

    Returns
    -------
    LinearCapacity

    Examples
    --------
    Two equal units store no more than one.

    >>> capacity = linear_capacity([[0.5, 0], [0, 0.5]], [1, 2], max_lag=2)
    >>> capacity.total, [round(value, 6) for value in capacity.per_lag]
    (1, [0.75, 0.1875, 0.046875])
    """
    max_lag = check_count("max_lag", max_lag, least=0)
    matrix, vector = _checked(weights, input_weights)
    modes, doubts = _reached_modes(matrix, vector)
    if (radius := np.abs(modes).max(initial=0)) >= 1 - _ROUNDING:
        raise ValueError(
            f"the spectral radius must be below 1, got {radius:.6g}: the state has no stationary variance. "
            "Scale the weights down"
        )
    response = np.eye(1, max_lag + 1, dtype=complex)[0]
    for mode in modes:
        response = signal.lfilter([-np.conj(mode), 1], [1, -mode], response)
    curve = np.maximum(1 - np.cumsum(np.abs(response) ** 2), 0)
    notes = []
    if len(modes) < len(matrix):
        notes.append(f"The input reaches only {len(modes)} of the state's {len(matrix)} dimensions.")
    return LinearCapacity(tuple(curve.tolist()), len(modes), len(matrix), (*notes, *doubts))


def textbook_capacity(weights: ArrayLike, input_weights: ArrayLike, *, max_lag: int) -> Array:
    """MC_k = (Aᵏc)ᵀ·G⁺·(Aᵏc) with the state's covariance G, whose small directions rounding destroys."""
    matrix, vector = _checked(weights, input_weights)
    inverse = np.linalg.pinv(linalg.solve_discrete_lyapunov(matrix, np.outer(vector, vector)))
    curve = []
    for _ in range(max_lag + 1):
        curve.append(vector @ inverse @ vector)
        vector = matrix @ vector
    return np.array(curve)


def cycle_capacity(units: int, radius: float, *, max_lag: int) -> Array:
    """MC_k = (1 - r^2N)·r^(2N·⌊k/N⌋) of a ring of N units with the weight r, all of whose modes are reached."""
    turn = check_between("radius", radius, 0, 1) ** (2 * check_count("units", units))
    return (1 - turn) * turn ** (np.arange(max_lag + 1) // units)


def recall_limit(units: int, layers: int) -> int:
    """The furthest position from the end, 1 being the last, that a linear stack can give exactly.

    A layer of c units has a transfer function whose numerator has degree c - 1 at most in the delay. So l
    layers delay by at most l·(c - 1) steps, which is the position N - (l - 1) for N = c·l.
    """
    return check_count("layers", layers) * (check_count("units", units) - 1) + 1


def _checked(weights: Any, input_weights: Any) -> tuple[Array, Array]:
    matrix, vector = _real("weights", weights), _real("input_weights", input_weights)
    if matrix.ndim != 2 or not matrix.shape[0] == matrix.shape[1] > 0:
        raise ValueError(f"weights must be a square matrix, got the shape {matrix.shape}")
    if not vector.size == max(vector.shape, default=1) == len(matrix):
        raise ValueError(
            f"input_weights must be one number for each of the {len(matrix)} units, got the shape "
            f"{vector.shape}: the formula is for a single input"
        )
    return matrix, vector.ravel()


def _real(name: str, values: Any) -> Array:
    values = values.toarray() if hasattr(values, "toarray") else values
    array = np.asarray(values.tolist() if hasattr(values, "detach") else values)
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ValueError(f"{name} must hold finite real numbers only")
    return array.astype(float)


def _reached_modes(matrix: Array, vector: Array) -> tuple[NDArray[Any], list[str]]:
    """The eigenvalues on the span of c, Ac, A²c, ..., with a note if their number hangs on rounding.

    In an orthonormal basis of that sequence A is a Hessenberg matrix, and the span ends at the first zero
    below its diagonal. Rounding errors can grow until they cover that zero, so the rank is also found exactly.
    """
    rank = max(_exact_rank(matrix, vector, prime) for prime in _PRIMES)
    if rank == 0:
        return np.empty(0), []
    scale, basis = np.abs(matrix).max(), linalg.qr(vector[:, None])[0]
    reduced = linalg.hessenberg(basis.T @ matrix @ basis)
    if rank < len(matrix) and abs(reduced[rank, rank - 1]) > _ROUNDING * scale:
        reduced = _precise_hessenberg(matrix, vector, rank, _ROUNDING * scale)
    reduced = reduced[:rank, :rank]
    modes, fragile = _modes(reduced)
    zero = (_GROWN_ROUNDING if fragile else _ROUNDING) * scale
    notes = []
    if (weak := np.flatnonzero(np.abs(reduced.diagonal(-1)) <= zero)).size:
        modes, fragile = _modes(reduced[: weak[0] + 1, : weak[0] + 1])
        notes.append(f"A coupling under {zero:.1g} was taken for a rounded zero. With it the rank is {rank}.")
    if fragile:
        notes.append(
            "Some modes are fed, or told apart, only at the level of rounding. They are counted, but a change in "
            "the weights' last digits could lower the rank: compare with nets.memory_capacity."
        )
    return modes, notes


def _modes(hessenberg: Array) -> tuple[NDArray[Any], bool]:
    """The eigenvalues, and whether the input all but misses one, or two are all but equal."""
    modes, left = linalg.eig(hessenberg, left=True, right=False)
    gaps = np.abs(modes - modes[:, None])
    return modes, bool(min(np.abs(left[0]).min(), gaps[gaps > 0].min(initial=1)) < _ROUNDING)


def _exact_rank(matrix: Array, vector: Array, prime: int) -> int:
    """The rank of [c, Ac, ...] modulo a prime. Floats are fractions, and few primes lower their rank."""
    a, column = _residues(matrix, prime), _residues(vector, prime)
    pivots: list[int] = []
    rows = np.zeros_like(a)
    for rank in range(len(a)):
        column = (column - _product(rows[:rank].T, column[pivots], prime)) % prime
        if not column.any():
            return rank
        pivots.append(int(np.argmax(column > 0)))
        rows[rank] = column * pow(int(column[pivots[-1]]), -1, prime) % prime
        rows[:rank] = (rows[:rank] - np.outer(rows[:rank, pivots[-1]], rows[rank])) % prime
        column = _product(a, rows[rank], prime)
    return len(a)


def _residues(values: Array, prime: int) -> NDArray[np.int64]:
    mantissas, exponents = np.frexp(values)
    distinct, index = np.unique(exponents, return_inverse=True)
    powers = np.array([pow(2, int(exponent), prime) for exponent in distinct], dtype=np.int64)
    return np.ldexp(mantissas, 53).astype(np.int64) % prime * powers[index.reshape(values.shape)] % prime


def _product(matrix: NDArray[np.int64], vector: NDArray[np.int64], prime: int) -> NDArray[np.int64]:
    """The product modulo a prime of 31 bits, in two halves so that no sum overflows."""
    return ((matrix @ (vector >> 16) % prime << 16) + matrix @ (vector & 0xFFFF) % prime) % prime


def _precise_hessenberg(matrix: Array, vector: Array, rank: int, zero: float) -> Array:
    """Arnoldi's iteration for `rank` steps, with more digits until the zero that ends it shows."""
    exact: Any = np.frompyfunc(decimal.Decimal, 1, 1)
    rows = [(np.flatnonzero(row), exact(row[row != 0])) for row in matrix]
    for digits in (38, 152, 608):
        with decimal.localcontext(prec=digits):
            reduced, basis, column = np.zeros((rank + 1, rank)), [], exact(vector)
            length = (column @ column).sqrt()
            for step in range(rank):
                basis.append(column / length)
                column = np.array([weights @ basis[-1][places] for places, weights in rows], dtype=object)
                for index, earlier in enumerate(basis):
                    reduced[index, step] = overlap = earlier @ column
                    column = column - overlap * earlier
                reduced[step + 1, step] = length = (column @ column).sqrt()
        if reduced[-1, -1] <= zero:
            return reduced[:-1]
    raise ValueError(
        f"the input reaches {rank} of {len(matrix)} dimensions, which can't be told from the rest even with "
        f"{digits} digits: remove the redundant units, or measure the capacity with nets.memory_capacity"
    )
