"""What an audit found, the answers that follow from it, and those answers in words."""

import html
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...base.bounded import REACH
from ...base.checks import check_between, check_choice, check_count
from ...base.status import Status
from ...theory.criteria import separation
from ..storage.documents import Storable
from .margins import LEAST_ALPHA, NO_CONCENTRATION, ROUNDED, margins_at, sequences_for
from .parts import (
    WINDOW_KINDS,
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
    bounded,
)

_BIAS = 0.1

CAVEAT = "A window is a limit, and no promise that training will learn every lag within it."


@dataclass(frozen=True, repr=False)
class AuditResult(Storable):
    """The measurements and windows of one model.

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

        It is the measured one where that exists, and otherwise follows from the measured signal.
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
                f"The audit found no sign that the model can learn lag {lag}.",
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


def sentences(result: AuditResult, *, bias: float = _BIAS, lag: int | None = None) -> list[str]:
    """The findings, with the truncation for this `bias` and, if a `lag` is named, the sequences that it takes."""
    needed = [] if lag is None else [str(result.sequences_needed(lag))]
    found = [_answer(result), *needed, _conditions(result)]
    if result.tail:
        found.append(_noise(result.tail))
    if result.regime:
        found.append(result.regime.statement)
    if result.truncation:
        chunked, sliding = (
            result.truncation_length(bias, scheme=scheme) for scheme in ("chunked", "sliding")
        )
        whole = ", the whole sequence," if chunked == result.truncation.lengths[-1] else ""
        found.append(
            f"Truncated backpropagation keeps the gradient's bias within {100 * bias:g}% at a length of "
            f"{chunked}{whole} if the state is detached between chunks, or {sliding} if the truncation slides."
        )
    return [*found, *result.notes]


def table(result: AuditResult) -> list[list[str]]:
    """The windows, with the headings in the first row."""
    columns = {kind: rows for kind in WINDOW_KINDS if (rows := getattr(result.windows, kind))}
    if result.method == "paired":
        columns.pop("from_signal", None)
    rows = zip(*columns.values(), strict=True)
    return [["N", *columns], *([f"{row[0].n:,}", *map(str, row)] for row in rows)]


def as_text(result: AuditResult, *, bias: float = _BIAS, lag: int | None = None) -> str:
    rows = table(result)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)) for row in rows]
    return "\n".join(
        [*(textwrap.fill(sentence, 100) for sentence in sentences(result, bias=bias, lag=lag)), "", *lines]
    )


def as_html(result: AuditResult) -> str:
    def tagged(tag: str, texts: list[str]) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    headings, *rows = table(result)
    body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in rows)
    head = f"<thead><tr>{tagged('th', headings)}</tr></thead>"
    return f"<div>{tagged('p', sentences(result))}<table>{head}<tbody>{body}</tbody></table></div>"


def _answer(result: AuditResult) -> str:
    window, start = result.window(), f"With {result.sequences:,} sequences,"
    if window.lag is None:
        return f"Only the envelope could be measured. {window.reason}"
    if window.status == Status.NONE:
        return (
            f"{start} this model detects no dependency on earlier inputs. {window.reason}{_easiest(result)}"
        )
    ends = f"from {window.low}" if window.high is None else f"{window.low} to {window.high}"
    reach = f"{bounded(window).text(REACH)} step{'s' * (window.lag != 1)} back"
    answer = f"{start} this model can learn dependencies {reach} ({result.confidence:.0%} interval {ends})."
    return " ".join(filter(None, [answer, _gaps(window.undetected), window.reason]))


def _easiest(result: AuditResult) -> str:
    known = [
        (n, lag) for n, lag in zip(result.required.from_signal, result.lags, strict=True) if n is not None
    ]
    return f" {result.sequences_needed(min(known)[1])}" if known else ""


def _gaps(lags: tuple[int, ...]) -> str | None:
    if len(lags) > 1:
        return f"It misses {len(lags)} of the probed lags below that, from {lags[0]} to {lags[-1]}."
    return f"It misses lag {lags[0]}." if lags else None


def _conditions(result: AuditResult) -> str:
    return (
        f"Windows are for a dependency of strength {result.strength:.3g}, told from noise with at most "
        f"{100 * result.error:g}% error, on {result.anchors:.4g} scored step{'s' * (result.anchors != 1)} "
        f"of each sequence. {CAVEAT}"
    )


def _noise(tail: Tail) -> str:
    estimate = f"α = {tail.alpha:.2f}, {tail.low:.2f} to {tail.high:.2f}"
    if tail.alpha_used < LEAST_ALPHA:
        return f"The gradient noise is so heavy-tailed ({estimate}) that its mean does not concentrate."
    if tail.alpha_used < 2:
        factor = 2 ** (tail.alpha_used / (tail.alpha_used - 1))
        return (
            f"The gradient noise is heavy-tailed ({estimate}): halving it takes {factor:.3g} times the data."
        )
    if tail.verdict == "gaussian":
        return f"The gradient noise is Gaussian ({estimate})."
    if tail.verdict == "not_stable":
        return f"The gradient noise follows no stable law ({estimate}), and its sums are taken as Gaussian."
    if tail.high < 2:
        return (
            f"The gradient noise has heavy tails ({estimate}), but the sample can't tell if its sums keep them. "
            "The windows assume that they don't; intervals cover both cases."
        )
    return f"The sample can't tell if the gradient noise is heavy-tailed ({estimate}); intervals cover both cases."
