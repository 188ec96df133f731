"""Which samples have a tail to estimate."""

import numpy as np
from numpy.typing import ArrayLike

from ...base.types import Array

FEWEST_VALUES = 20


def finite_values(x: ArrayLike) -> Array:
    """One variable's finite values, as a flat array."""
    try:
        given = np.asarray(x.compressed() if isinstance(x, np.ma.MaskedArray) and x.ndim == 1 else x)
        if given.dtype.kind not in "biufO":
            raise TypeError(f"they are of type {given.dtype.name}")
        values = given.astype(np.float64, copy=False)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"the values must be an array of real numbers: {error}") from None
    if sum(length > 1 for length in values.shape) > 1:
        raise ValueError(
            f"the values have shape {values.shape}: pass one variable at a time, since pooling variables of "
            "different scales makes even Gaussian ones look heavy-tailed"
        )
    values = values.reshape(-1)
    for name, bad in (("NaN", np.isnan(values)), ("infinite", np.isinf(values))):
        if bad.any():
            raise ValueError(
                f"{bad.sum():,} of the {values.size:,} values are {name}, the first at index {bad.argmax()}: "
                "remove them, or mend what produced them"
            )
    return values


def usable_values(x: ArrayLike) -> tuple[Array, int]:
    """The values to fit, and the number of exact zeros left out because they form a spike of their own."""
    values = finite_values(x)
    _require_enough(values, "")
    distinct, counts = np.unique(values, return_counts=True)
    if distinct.size == 1:
        raise ValueError(f"the values are constant (all {distinct[0]:g}), so they have no tail to estimate")
    zeros = int(counts[distinct == 0].sum())
    if 2 * zeros > values.size:
        raise ValueError(
            f"more than half of the values ({zeros:,} of {values.size:,}) are exact zeros, which no stable "
            "law gives: look for dead units or padding, and estimate the tail of the other values"
        )
    if zeros > 2 * counts[distinct != 0].max():
        values, distinct, counts = values[values != 0], distinct[distinct != 0], counts[distinct != 0]
        _require_enough(values, " other than zero")
    else:
        zeros = 0
    if 2 * counts.max() > values.size:
        raise ValueError(
            f"more than half of the values equal {distinct[counts.argmax()]:g}, which no stable law gives: "
            "estimate the tail of the other values"
        )
    return values, zeros


def _require_enough(values: Array, which: str) -> None:
    if values.size < FEWEST_VALUES:
        raise ValueError(f"a tail estimate needs at least {FEWEST_VALUES} values{which}, got {values.size}")
