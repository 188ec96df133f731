"""What an audit found, the answers that follow from it, and those answers in words."""

import html
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...base.bounded import REACH
from ...base.checks import check_between, check_choice, check_count
from ...base.documents import Storable
from ...base.status import Status
from ...theory.criteria import separation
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
    bounded,
)

CAVEAT = (
    "Detecting is not learning: training can miss lags inside a window, and pick up some beyond it. "
    "nets.learnt_window (learnwindow learn) measures what it learns."
)

_BIAS = 0.1
_MORE_DATA = 10

_REGIMES = {
    "exponential": "fades exponentially, so each doubling of the data adds the same few steps. For a much "
    "longer window, change the model",
    "polynomial": "fades as a power of the lag, so each doubling of the data lengthens the window by the same "
    "factor",
    "logarithmic": "fades very slowly, so a little more data can lengthen the window a lot",
}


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
    _folder_kind = "audit"

    @staticmethod
    def _in_summary(summary: Mapping[str, Any]) -> Mapping[str, Any]:
        return summary["runs"][0]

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


def sentences(result: AuditResult, *, bias: float = _BIAS, lag: int | None = None) -> list[str]:
    """The findings, with the truncation for this `bias` and, if a `lag` is named, the sequences that it takes."""
    found = [_answer(result), *([] if lag is None else [str(result.sequences_needed(lag))])]
    if result.detectability:
        found += [conditions(result), CAVEAT]
    if result.tail:
        found.append(_noise(result.tail))
    if result.regime and result.regime.name in _REGIMES:
        found.append(f"At these weights the model's memory {_REGIMES[result.regime.name]}.")
    if result.truncation:
        found.append(_truncation(result, bias))
    return [*found, *result.notes]


def conditions(result: AuditResult) -> str:
    return (
        f"The dependency is hypothetical: a term of size {result.strength:.3g} added to the targets, from one input "
        f"channel. It counts as detected if a test on {result.anchors:.4g} scored "
        f"step{'s' * (result.anchors != 1)} of each sequence errs at most {100 * result.error:g}% of the time."
    )


def table(result: AuditResult) -> list[list[str]]:
    """The headings, and `result.window` at each sample size that has one."""
    measured = {row.n for row in result.windows.measured if row.lag is not None}
    unmeasured = "predicted" if result.method == "paired" else "from the signal"
    windows = [result.window(row.n) for row in result.windows.measured]
    return [
        ["Sequences", "Window", "Basis"],
        *(
            [f"{row.n:,}", str(row), "measured" if row.n in measured else unmeasured]
            for row in windows
            if row.lag is not None
        ),
    ]


def as_text(result: AuditResult, *, bias: float = _BIAS, lag: int | None = None) -> str:
    found, rows, asked = sentences(result, bias=bias, lag=lag), table(result), 1 + (lag is not None)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)) for row in rows]
    answers = [textwrap.fill(text, 100) for text in found[:asked]]
    blocks = answers, lines if len(rows) > 1 else [], [bullet(text) for text in found[asked:]]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def as_html(result: AuditResult) -> str:
    def tagged(tag: str, texts: list[str]) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    (answer, *rest), (headings, *rows) = sentences(result), table(result)
    body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in rows)
    grid = f"<table><thead><tr>{tagged('th', headings)}</tr></thead><tbody>{body}</tbody></table>"
    return f"<div>{tagged('p', [answer])}{grid if rows else ''}<ul>{tagged('li', rest)}</ul></div>"


def bullet(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="- ", subsequent_indent="  ")


def _answer(result: AuditResult) -> str:
    window = result.window()
    if window.lag is None:
        return f"Only the envelope could be measured. {window.reason}"
    count = f"{result.sequences:,} {'independent ' if result.overlapping else ''}sequences"
    start = f"With {count}, this model's gradient"
    if window.status == Status.NONE:
        return f"{start} can't detect a dependency at any lag. {window.reason}{_easiest(result)}"
    ends = f"from {window.low}" if window.high is None else f"{window.low} to {window.high}"
    reach = f"{bounded(window).text(REACH)} step{'s' * (window.lag != 1)} back"
    answer = f"{start} detects a dependency {reach} ({result.confidence:.0%} interval {ends})."
    return " ".join(
        filter(None, [answer, _gaps(window.undetected), window.reason or _more_data(result, window)])
    )


def _more_data(result: AuditResult, window: Window) -> str:
    more = result.window(_MORE_DATA * window.n)
    if more.status == Status.RESOLVED and bounded(more).ceiling <= bounded(window).ceiling:
        return f"{_MORE_DATA} times as many would reach no further."
    return f"{_MORE_DATA} times as many would reach {more}." if more.lag else ""


def _easiest(result: AuditResult) -> str:
    known = [
        (n, lag) for n, lag in zip(result.required.from_signal, result.lags, strict=True) if n is not None
    ]
    need = str(result.sequences_needed(min(known)[1])) if known else ""
    return f" At best, l{need[1:]}" if need.startswith("Lag") else ""


def _gaps(lags: tuple[int, ...]) -> str | None:
    if len(lags) > 1:
        return f"It misses {len(lags)} of the probed lags below that, from {lags[0]} to {lags[-1]}."
    return f"It misses lag {lags[0]}." if lags else None


def _truncation(result: AuditResult, bias: float) -> str:
    assert result.truncation
    chunked, sliding = (result.truncation_length(bias, scheme=scheme) for scheme in ("chunked", "sliding"))
    whole = " (the whole sequence)" if chunked == result.truncation.lengths[-1] else ""
    return (
        f"To truncate backpropagation with a bias within {100 * bias:g}%, use chunks of at least {chunked} "
        f"step{'s' * (chunked != 1)}{whole}, or go back {sliding} from each loss."
    )


def _noise(tail: Tail) -> str:
    estimate = f"α = {tail.alpha:.2f}, {tail.low:.2f} to {tail.high:.2f}"
    remedy = "If outliers in the targets cause that, try the Huber loss."
    if tail.alpha_used < LEAST_ALPHA:
        return (
            f"The gradient noise is so heavy-tailed ({estimate}) that its mean does not concentrate: more data "
            f"won't help. {remedy}"
        )
    if tail.alpha_used < 2:
        factor = 2 ** (tail.alpha_used / (tail.alpha_used - 1))
        return (
            f"The gradient noise is heavy-tailed ({estimate}): halving it takes {factor:.3g} times the data, "
            f"rather than 4. {remedy}"
        )
    if tail.verdict == "gaussian":
        return f"The gradient noise is Gaussian ({estimate}): 4 times the data halves it."
    if tail.verdict == "not_stable":
        return (
            f"The gradient noise follows no stable law ({estimate}). The windows assume that 4 times the data "
            "halves it, as with Gaussian noise."
        )
    if tail.high < 2:
        return (
            f"The gradient noise has heavy tails ({estimate}). If its sums keep them, more data helps less than "
            "the windows assume. The intervals cover both cases."
        )
    return (
        f"The gradient noise may be heavy-tailed ({estimate}), and then more data helps less. The intervals "
        "cover both cases."
    )
