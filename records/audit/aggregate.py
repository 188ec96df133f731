"""Figures over several seeds, which never treat a lower bound as a value."""

from collections.abc import Iterable, Sequence

from ...base.bounded import median
from ...base.status import Status
from .margins import relative_errors
from .parts import Window, bounded
from .result import AuditResult


def over_seeds(windows: Sequence[Window]) -> Window:
    """The median window of several seeds at one sample size, with their range as `low` and `high`.

    Lower bounds count as in `base.bounded.median`. A single seed keeps its own interval.

    >>> resolved, bound = Window(64, 30, 28, 33, "resolved"), Window(64, 20, 20, None, "at_least")
    >>> str(over_seeds([bound, bound, resolved]))
    'at least 20'
    """
    sizes = {window.n for window in windows}
    if len(sizes) != 1:
        raise ValueError(f"over_seeds takes windows of one sample size, got sizes {sorted(sizes)}")
    if len(windows) == 1:
        return windows[0]

    found = median([bounded(window) for window in windows])
    reason = None if found.status == Status.RESOLVED else _reason(windows, found.status)
    if found.status == Status.AT_LEAST:
        reason = reason or _reason(windows, Status.TOO_FEW_SEQUENCES)
    return Window(windows[0].n, found.value, found.low, found.high, found.status, reason)


def windows_over_seeds(results: Iterable[AuditResult], kind: str) -> tuple[Window, ...]:
    """The windows of one kind at each sample size, over the results that have that size."""
    by_size: dict[int, list[Window]] = {}
    for result in results:
        for n, window in {row.n: row for row in getattr(result.windows, kind) or ()}.items():
            by_size.setdefault(n, []).append(window)
    return tuple(over_seeds(by_size[n]) for n in sorted(by_size))


def prediction_errors(result: AuditResult, kind: str) -> list[float]:
    """The signed relative errors of one kind of prediction, out of sample."""
    fit, predictions = result.fits.get(kind), getattr(result.windows, kind)
    if fit is None or predictions is None:
        return []
    return relative_errors(predictions, result.windows.measured, max(fit.lags, default=result.max_lag // 4))


def _reason(windows: Sequence[Window], status: str) -> str | None:
    return next((window.reason for window in windows if window.status == status), None)
