"""An audit's result in words: a few sentences and a table, as plain text or HTML."""

from __future__ import annotations

import html
import textwrap
from typing import TYPE_CHECKING

from ...base.status import Status
from .margins import LEAST_ALPHA
from .parts import WINDOW_KINDS, Tail

if TYPE_CHECKING:
    from .result import AuditResult

_BIAS = 0.1

CAVEAT = "A window is a limit, and no promise that training will learn every lag within it."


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
    reach = f"{window.lag} step{'s' * (window.lag != 1)} back ({result.confidence:.0%} interval {ends})"
    bound = "up to" if window.status == Status.RESOLVED else "at least"
    answer = f"{start} this model can learn dependencies {bound} {reach}."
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
