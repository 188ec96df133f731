"""Tables and curves of windows, for several kinds of noise and criteria at once."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..base.checks import check_count, check_positive
from ..base.status import Status
from ..base.types import Array
from .criteria import log_required_samples, separation
from .envelopes.formulas import (
    Envelope,
    Exponential,
    Logarithmic,
    Mixture,
    Polynomial,
    StretchedExponential,
    TemperedPowerLaw,
    exp_or_inf,
)
from .windows import PredictedWindow, window

# Each name's class, the form in which it is typed, and how many numbers that takes.
_NAMED: dict[str, tuple[Any, str, int | None]] = {
    "exponential": (Exponential, "exponential:RETENTION", 1),
    "polynomial": (Polynomial, "polynomial:BETA", 1),
    "logarithmic": (Logarithmic, "logarithmic", 0),
    "tempered": (TemperedPowerLaw, "tempered:BETA,TAU", 2),
    "stretched": (StretchedExponential, "stretched:TAU,GAMMA", 2),
    "mixture": (lambda *taus: Mixture(taus), "mixture:TAU,TAU,...", None),
}
ENVELOPE_FORMS = ", ".join(form for _, form, _ in _NAMED.values())


def named_envelope(text: str) -> Envelope | None:
    """Read a form such as `exponential:0.95`, or return None if the text starts with no family's name."""
    name, _, rest = text.strip().partition(":")
    if name.lower() not in _NAMED:
        return None
    family, form, count = _NAMED[name.lower()]
    try:
        numbers = [float(part) for part in rest.split(",")] if rest else []
    except ValueError:
        numbers = None
    if numbers is None or (not numbers if count is None else len(numbers) != count):
        raise ValueError(f"write the envelope as {form}, got {text!r}")
    return family(*numbers)


@dataclass(frozen=True)
class WindowRow:
    n: float
    lag: int | float
    log10_lag: float
    status: str
    alpha: float
    criterion: str


@dataclass(frozen=True)
class SamplesRow:
    """`n` is rounded up. It is inf where a float can't hold it, and `log10_n` too where the envelope is 0."""

    lag: int
    n: int | float
    log10_n: float
    status: str
    alpha: float
    criterion: str


@dataclass(frozen=True)
class ScalingCurve:
    """H_N on a grid of N, with NaN for a window of 0. `measured` is False where a table has ended."""

    alpha: float
    criterion: str
    n: Array
    log10_lag: Array
    measured: np.ndarray


@dataclass(frozen=True)
class Noise:
    """The options of `window`, checked."""

    alpha: float = 2.0
    criterion: str = "mean"
    scale: float = 1.0
    gain: float = 1.0
    error: float = 0.05

    def __post_init__(self) -> None:
        separation(self.alpha, self.error, self.criterion)
        check_positive("scale", self.scale)
        check_positive("gain", self.gain)


@dataclass(frozen=True)
class Prediction:
    """An envelope under one noise and criterion. `beyond` continues a table past its last lag."""

    envelope: Envelope
    noise: Noise
    beyond: Envelope | None = None

    def window(self, n: float) -> WindowRow:
        found, status = self._window(n)
        whole = int(n) if n < 2**53 and n == int(n) else n
        return WindowRow(whole, found.lag, found.log10_lag, status, self.noise.alpha, self.noise.criterion)

    def samples(self, lag: float) -> SamplesRow:
        lag = check_count("lag", lag)
        source, status = self.envelope, str(Status.RESOLVED)
        if self.beyond is not None and self.envelope._ends_at(lag - 1):
            source, status = self.beyond, "extrapolated"
        options = asdict(self.noise)
        log_signal = float(source.log(lag)) + math.log(options.pop("gain"))
        if math.isnan(log_signal):
            raise ValueError(
                f"the envelope is not known at lag {lag} ({self.envelope!r}): ask for a lag within it, "
                "or --extrapolate to longer ones"
            )
        log_n = max(log_required_samples(log_signal, **options), 0.0)
        n = exp_or_inf(log_n)
        n = math.ceil(n * (1 - 1e-14)) if n < 2**53 else n
        log10_n = math.log10(n) if n < math.inf else log_n / math.log(10)
        return SamplesRow(lag, n, log10_n, status, self.noise.alpha, self.noise.criterion)

    def curve(self, n: Sequence[float] | Array) -> ScalingCurve:
        found = [self._window(one) for one in n]
        logs = [
            math.nan if one.lag == 0 else one.log10_lag if one.lag > 1e9 else math.log10(one.unrounded)
            for one, _ in found
        ]
        measured = np.array([status in (Status.RESOLVED, Status.NONE) for _, status in found])
        return ScalingCurve(
            self.noise.alpha, self.noise.criterion, np.asarray(n, dtype=float), np.array(logs), measured
        )

    def _window(self, n: float) -> tuple[PredictedWindow, str]:
        found = window(self.envelope, n, **asdict(self.noise))
        if found.status == Status.AT_LEAST and self.beyond is not None:
            further = window(self.beyond, n, **asdict(self.noise))
            if further.unrounded > found.unrounded:
                return further, "extrapolated"
        return found, found.status
