"""Checks of arguments, shared by every folder so that one mistake always gets one message."""

import math
import re
from collections.abc import Collection
from numbers import Real
from typing import Any, TypeVar

Choice = TypeVar("Choice", bound=str)


def _is_finite(value: Any) -> bool:
    try:
        return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    except OverflowError:  # An int beyond the floats.
        return False


def check_finite(name: str, value: Any) -> float:
    if not _is_finite(value):
        raise ValueError(f"{name} must be a finite number, got {value!r}")
    return float(value)


def check_positive(name: str, value: Any) -> float:
    if check_finite(name, value) <= 0:
        raise ValueError(f"{name} must be above 0, got {value!r}")
    return float(value)


def check_between(name: str, value: Any, low: float, high: float) -> float:
    """Require a number strictly between `low` and `high`."""
    if not low < check_finite(name, value) < high:
        raise ValueError(f"{name} must be strictly between {low:g} and {high:g}, got {value!r}")
    return float(value)


def check_count(name: str, value: Any, *, least: int = 1) -> int:
    """Require a whole number. A float such as 1e6 counts as one."""
    check_finite(name, value)
    if value != int(value) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}")
    return int(value)


def check_choice(name: str, value: Choice, choices: Collection[str]) -> Choice:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    return value


def check_device_name(device: object) -> str | None:
    """The name of a device, if one is given. Whether it exists is checked where the work runs."""
    if device is not None and not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d*))?", str(device)):
        raise ValueError(f"device must be cpu, cuda or cuda:K, got {device!r}")
    return None if device is None else str(device)
