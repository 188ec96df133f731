"""Exact symmetric stable draws, by the method of Chambers, Mallows and Stuck.

The uniform numbers come from SplitMix64 used as a counter: draw i of a stream depends on its key and on i
alone. Any thread, process or device can therefore make any stretch of a stream.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...base.checks import check_count, check_finite, check_positive
from ..compiling import inlined, kernel, thread_count, use_widest_vectors
from .elementary import exp, from_bits, log, quarter_sine

LOWEST_ALPHA = 0.5
STRIDE, FIRST_MIXER, SECOND_MIXER = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB

_PIECE = 1 << 18  # Draws that a thread makes at a time.
_TILE = 256  # Draws that pass through the kernel's stages together.


def sample_stable(
    alpha: float,
    size: int | tuple[int, ...],
    *,
    scale: float = 1.0,
    loc: float = 0.0,
    seed: int = 0,
    dtype: DTypeLike = np.float64,
    threads: int | None = None,
) -> NDArray[np.floating]:
    """Draw from the symmetric stable law with characteristic function exp(i·loc·t - |scale·t|^α).

    Parameters
    ----------
    alpha : float
        The tail index, from 0.5 to 2. At 2 the law is normal, with variance 2·scale².
    size : int or tuple of int
        The shape of the result.
    scale, loc : float
        The scale and the centre.
    seed : int
        Fixes the draws, whatever the number of threads. A longer sample begins with the shorter one.
    dtype : float64 or float32
        Draws are made in float64. One beyond the range of `dtype` becomes its largest number.
    threads : int, optional
        By default NUMBA_NUM_THREADS, or else all cores.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> x = sample_stable(2.0, 10**5, scale=5.0, loc=100.0)
    >>> round(x.mean()), round(x.var())
    (100, 50)
    """
    alpha, scale, loc = check_alpha(alpha), check_positive("scale", scale), check_finite("loc", loc)
    lengths = size if isinstance(size, tuple | list) else (size,)
    shape = tuple(check_count("size", length, least=0) for length in lengths)
    key, threads, out = stream_key(seed), thread_count(threads), _allocate(shape, dtype)
    flat, largest = out.reshape(-1), float(np.finfo(out.dtype).max)

    def fill(start: int) -> None:
        _fill(flat[start : start + _PIECE], alpha, scale, loc, largest, np.uint64(key), start)

    starts = range(0, flat.size, _PIECE)
    with ThreadPoolExecutor(threads) as pool:
        list((pool.map if min(threads, len(starts)) > 1 else map)(fill, starts))
    return out


def check_alpha(alpha: float) -> float:
    if not LOWEST_ALPHA <= check_finite("alpha", alpha) <= 2:
        raise ValueError(f"alpha must be from {LOWEST_ALPHA} to 2, got {alpha!r}")
    return float(alpha)


def stream_key(seed: int, *path: int) -> int:
    """The 64-bit key of the stream that `path` names under `seed`."""
    sequence = np.random.SeedSequence(check_count("seed", seed, least=0), spawn_key=path)
    return int(sequence.generate_state(1, np.uint64)[0])


def unit_draws(alpha: float, key: int, start: int, count: int) -> NDArray[np.float64]:
    """Draws `start` to `start + count` of a stream of the unit law, unchecked and on this thread."""
    out = np.empty(count)
    _fill(out, float(alpha), 1.0, 0.0, math.inf, np.uint64(key), start)
    return out


def _allocate(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[np.floating]:
    if dtype not in (np.float32, np.float64, "float32", "float64", float):
        raise ValueError(f"dtype must be float64 or float32, got {dtype!r}")
    try:
        return np.empty(shape, dtype)
    except (MemoryError, ValueError):
        raise ValueError(
            f"{math.prod(shape):.3g} draws don't fit in memory: draw them in parts, each with its own seed"
        ) from None


@inlined
def _mix(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(30))) * np.uint64(FIRST_MIXER)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(SECOND_MIXER)
    return state ^ (state >> np.uint64(31))


@inlined
def _uniform(bits: np.uint64) -> float:
    """The midpoint of one of 2^52 equal parts of (0, 1): never 0 or 1, so every draw is finite."""
    return from_bits((bits >> np.uint64(12)) | np.uint64(1023 << 52)) - (1.0 - 2.0**-53)


@kernel
def _fill(
    out: NDArray, alpha: float, scale: float, loc: float, largest: float, key: np.uint64, start: int
) -> None:
    """X = ±sin(αV)/cos(V)^(1/α)·(cos((1-α)V)/W)^((1-α)/α), with V uniform on (0, π/2) and W exponential.

    V is held as its distance from π/2 in quarter turns, which keeps full precision in the far tail. The work
    goes in short stages, since one long loop would wait on its own chain of results.
    """
    use_widest_vectors()
    gap, sign, wait, ratio = np.empty(_TILE), np.empty(_TILE), np.empty(_TILE), np.empty(_TILE)
    cosine, tilt, inverse = np.empty(_TILE), abs(1.0 - alpha), 1.0 / alpha
    for first in range(0, out.size, _TILE):
        tile = out[first : first + _TILE]
        state = key + np.uint64(2 * (start + first)) * np.uint64(STRIDE)
        for i in range(_TILE):
            bits = _mix(state + np.uint64(2 * i + 1) * np.uint64(STRIDE))
            gap[i] = _uniform(bits)
            sign[i] = scale if bits & np.uint64(1) else -scale
            wait[i] = _uniform(_mix(state + np.uint64(2 * i + 2) * np.uint64(STRIDE)))
        for i in range(_TILE):
            wait[i] = -log(wait[i])
        for i in range(_TILE):
            cosine[i] = quarter_sine(gap[i])
            ratio[i] = quarter_sine((1.0 - tilt) + tilt * gap[i]) / wait[i]
            gap[i] = quarter_sine(min(alpha * (1.0 - gap[i]), (2.0 - alpha) + alpha * gap[i]))
        for i in range(_TILE):
            ratio[i] = ((1.0 - alpha) * log(ratio[i]) - log(cosine[i])) * inverse
        for i in range(tile.size):
            tile[i] = min(max(loc + sign[i] * (gap[i] * exp(ratio[i])), -largest), largest)
