"""Figures over several seeds, which never treat a lower bound as a value."""

import math
from collections.abc import Iterable, Sequence

from ...base.status import Status
from .margins import relative_errors
from .parts import Window
from .result import AuditResult


def over_seeds(windows: Sequence[Window]) -> Window:
    """The median window of several seeds at one sample size, with their range as `low` and `high`.

    The median of two middle values is the lower one, so it is always a window that some seed has. It is
    ``at_least`` if it could be larger were the seeds' lower bounds replaced by their true windows, and
    `high` is None if any seed has no upper end. A seed with too few sequences counts as at least 0.
    A single seed keeps its own interval.

    >>> resolved, bound = Window(64, 30, 28, 33, "resolved"), Window(64, 20, 20, None, "at_least")
    >>> str(over_seeds([bound, bound, resolved]))
    'at least 20'
    """
    sizes = {window.n for window in windows}
    if len(sizes) != 1:
        raise ValueError(f"over_seeds takes windows of one sample size, got sizes {sorted(sizes)}")
    if len(windows) == 1:
        return windows[0]

    (n,) = sizes
    middle = (len(windows) - 1) // 2
    floors = sorted(window.lag or 0 for window in windows)
    ceilings = sorted(_ceiling(window) for window in windows)
    lag, high = floors[middle], None if math.isinf(ceilings[-1]) else floors[-1]
    if ceilings[middle] == lag:
        reason = None if lag else _reason(windows, Status.NONE)
        return Window(n, lag, floors[0], high, Status.RESOLVED if lag else Status.NONE, reason)
    lacking = _reason(windows, Status.TOO_FEW_SEQUENCES)
    if lag == 0 and any(window.lag is None for window in windows):
        return Window(n, None, None, None, Status.TOO_FEW_SEQUENCES, lacking)
    return Window(n, lag, floors[0], None, Status.AT_LEAST, _reason(windows, Status.AT_LEAST) or lacking)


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
    return relative_errors(predictions, result.windows.measured, max(fit.lags, default=0))


def _ceiling(window: Window) -> float:
    return math.inf if window.lag is None or window.status == Status.AT_LEAST else window.lag


def _reason(windows: Sequence[Window], status: str) -> str | None:
    return next((window.reason for window in windows if window.status == status), None)
