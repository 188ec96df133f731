"""Sine, logarithm and exponential without branches or calls, so that loops over them vectorise.

The C library's versions take one number at a time. These are Taylor series on a reduced range, accurate to a
few units in the last place.
"""

import math
from typing import Any

import numpy as np
from numba import types

from ..compiling import inlined, intrinsic

_SINE = np.array([(-1) ** k * (math.pi / 2) ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(11)])
_ATANH = np.array([2 / (2 * k + 1) for k in range(10)])
_EXP = np.array([1 / math.factorial(k) for k in range(14)])

_LN2 = math.log(2)
_LN2_HIGH = math.ldexp(round(math.ldexp(_LN2, 32)), -32)
_LN2_LOW = (_LN2 - _LN2_HIGH) + 2.3190468138462996e-17  # The last term is what a double drops of ln 2.
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@intrinsic
def _bits(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.int64))

    return types.int64(types.float64), generate


@intrinsic
def from_bits(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.float64))

    return types.float64(value), generate


@inlined
def quarter_sine(x: float) -> float:
    """sin(πx/2) for |x| ≤ 1."""
    square, total = x * x, _SINE[-1]
    for k in range(len(_SINE) - 2, -1, -1):
        total = total * square + _SINE[k]
    return total * x


@inlined
def log(x: float) -> float:
    """ln x for a positive normal number."""
    bits = _bits(x)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = from_bits(bits - (exponent << 52))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square, total = ratio * ratio, _ATANH[-1]
    for k in range(len(_ATANH) - 2, -1, -1):
        total = total * square + _ATANH[k]
    return total * ratio + np.int32(exponent) * _LN2


@inlined
def exp(x: float) -> float:
    """e^x, with x held within ±700."""
    x = min(max(x, -700.0), 700.0)
    exponent = np.rint(x * (1 / _LN2))
    rest = (x - exponent * _LN2_HIGH) - exponent * _LN2_LOW
    total = _EXP[-1]
    for k in range(len(_EXP) - 2, -1, -1):
        total = total * rest + _EXP[k]
    return total * from_bits((np.int64(np.int32(exponent)) + 1023) << 52)
