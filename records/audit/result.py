"""What an audit found, and the answers that follow from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...base.checks import check_between, check_choice, check_count
from ...base.status import Status
from ...theory.criteria import separation
from ..storage.documents import Storable
from .margins import LEAST_ALPHA, NO_CONCENTRATION, ROUNDED, margins_at, sequences_for
from .parts import (
    Curves,
    Detectability,
    Envelopes,
    Fit,
    Layer,
    Method,
    Need,
    Regime,
    Required,
    Series,
    SparseSeries,
    Tail,
    Truncation,
    Window,
    Windows,
)
from .wording import as_html, as_text, sentences


@dataclass(frozen=True, repr=False)
class AuditResult(Storable):
    """How far back one model's gradient detects a dependency, and the measurements behind that.

    Attributes
    ----------
    lags : tuple of int
        The probed lags. The next five attributes and the envelopes have a value for each.
    signal, signal_low, signal_high, significant, noise_scale
        The shift Δ that the dependency causes in a sequence's gradient, its interval, whether it is above 0 after
        Holm's correction, and the scale σ of the noise. The numbers are None with too few sequences.
    under_floor : tuple of int
        The probed lags whose signal is lost in rounding. Their `signal` is 0, and their `noise_scale` None.
    planted_signal : tuple of float
        Δ as found by planting the dependency, which checks `signal` and also holds any leak through later inputs.
    method : {"paired", "correlation"}
        How the signal was found. Only results that were stored by an earlier release say ``correlation``.
    anchors : float
        The scored steps in a sequence, on average. Fewer anchors mean less evidence in each sequence.
    sequences, max_lag, strength, error, confidence
        The number of sequences audited, and the settings in effect.
    overlapping : int or None
        The number of sliding windows given, if they overlap. `sequences` is then what they are worth.
    windows : Windows
        `measured`, `from_signal`, `predicted` and `predicted_paper`, each with a row for every sample size.
    envelope, tail, required, detectability, fits, curves, layers, regime, truncation
        What the windows rest on. A part that does not apply to the model is None or empty.
    notes : tuple of str
        What could not be analysed, and what else a reader should know.
    """

    lags: tuple[int, ...]
    signal: SparseSeries
    signal_low: SparseSeries
    signal_high: SparseSeries
    significant: tuple[bool, ...]
    noise_scale: SparseSeries
    anchors: int | float
    sequences: int
    max_lag: int
    strength: float
    error: float
    confidence: float
    envelope: Envelopes
    tail: Tail | None
    windows: Windows
    required: Required
    fits: dict[str, Fit | None]
    curves: Curves | None
    layers: tuple[Layer, ...]
    regime: Regime | None
    truncation: Truncation | None
    notes: tuple[str, ...]
    detectability: tuple[Detectability, ...] = ()
    method: Method = "correlation"
    under_floor: tuple[int, ...] = ()
    planted_signal: Series | None = None
    overlapping: int | None = None

    _kind = "audit_result"

    def window(self, n: int | None = None) -> Window:
        """The window at `n` sequences, by default as many as were audited.

        It is the measured one where that exists, and otherwise the predicted one, `from_signal`.
        """
        n = self.sequences if n is None else check_count("n", n)
        for row in (*self.windows.measured, *self.windows.from_signal):
            if row.n == n and row.lag is not None:
                return row
        if not self.detectability:
            return Window(n, None, None, None, Status.TOO_FEW_SEQUENCES, self.windows.from_signal[0].reason)
        return margins_at(n, self.lags, self.detectability, self.significant, self.under_floor).window(n)

    def sequences_needed(self, lag: int) -> Need:
        """How many sequences detect a dependency at `lag`, which must lie within the probed lags."""
        lag = check_count("lag", lag)
        if not self.lags[0] <= lag <= self.lags[-1]:
            raise ValueError(
                f"lag must be within the probed lags, {self.lags[0]} to {self.lags[-1]}, got {lag}: "
                "audit again with a max_lag that covers it"
            )
        if not self.detectability:
            return Need(lag, None, None, None, Status.TOO_FEW_SEQUENCES, self.windows.from_signal[0].reason)
        if self.detectability[0].alpha < LEAST_ALPHA:
            return Need(lag, None, None, None, Status.NONE, NO_CONCENTRATION)
        laws, predicted = self.detectability, self._predicted_need(lag)
        n = _whole(sequences_for(self._at(lag, laws[0].margin), laws[0].alpha))
        fewest = [_whole(sequences_for(self._at(lag, law.high), law.alpha)) for law in laws]
        most = [_whole(sequences_for(self._at(lag, law.low), law.alpha)) for law in laws]
        low = min(filter(None, fewest), default=None)
        if n is not None and np.interp(lag, self.lags, self.significant) == 1:
            high = max(filter(None, most)) if all(most) else None
            return Need(lag, n, low, high, Status.RESOLVED, None, predicted)
        if low is None:
            return Need(
                lag,
                None,
                None,
                None,
                Status.NONE,
                f"The gradient shows no sign of lag {lag}, so more data won't reveal it at these weights.",
                predicted,
            )
        reason = "Its signal is too weak for this audit to measure: audit more sequences."
        if self.lags[np.searchsorted(self.lags, lag)] in self.under_floor:
            reason = f"There {ROUNDED}"
        return Need(lag, low, low, None, Status.AT_LEAST, reason, predicted)

    def truncation_length(self, bias: float = 0.1, *, scheme: str = "chunked") -> int:
        """The shortest truncation from which on the gradient's relative bias stays within `bias`.

        `scheme` is ``chunked``, for detaching the state every so many steps, or ``sliding``, for
        backpropagating that many steps from each loss.
        """
        bias = check_between("bias", bias, 0, 1)
        check_choice("scheme", scheme, ("chunked", "sliding"))
        if self.truncation is None:
            raise ValueError(
                "the gradient was not split by lag: that takes a recurrent module, and truncation=True"
            )
        (too_short,) = np.nonzero(np.array(getattr(self.truncation, scheme))[:-1] > bias)
        return self.truncation.lengths[too_short.max(initial=-1) + 1]

    def sentences(self) -> list[str]:
        """The findings in plain words, the answer first."""
        return sentences(self)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)

    def _at(self, lag: int, values: Sequence[float]) -> float:
        """Interpolate between the probed lags: on a logarithmic scale if both neighbours are above 0."""
        if np.interp(lag, self.lags, np.array(values) > 0) < 1:
            return float(np.interp(lag, self.lags, values))
        return math.exp(np.interp(lag, self.lags, np.log(np.maximum(values, 1e-300))))

    def _predicted_need(self, lag: int) -> int | None:
        if (fit := self.fits["predicted"]) is None:
            return None
        if fit.gain is None:
            law, seen = self.detectability[0], np.interp(lag, self.lags, self.significant) == 1
            return _whole(sequences_for(self._at(lag, law.margin), law.alpha)) if seen else None
        alpha, value = (
            self.detectability[0].alpha,
            self._at(lag, self.envelope.convolved or self.envelope.exact),
        )
        return _whole(sequences_for(fit.gain * value / separation(alpha, self.error), alpha))


def _whole(n: float | None) -> int | None:
    return None if n is None else math.ceil(n)
