"""A trained net as each of the three instruments sees it.

- `paper`: the first-order envelope, with the windows, α and N(ℓ) of the paper's own estimator.
- `exact`: the exact envelope, with the windows that it predicts.
- `planted`: the planted signal over its noise, with the measured windows.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ....records.audit.parts import Series, SparseSeries, Window
from ....records.audit.result import AuditResult
from ..results import CellRun, Reading, Scaling

FIRST_LAG = 4
"""The paper probes from here on."""

CLEARLY = 1.25
"""The factor by which one misfit, decay length or window must exceed another to count as larger."""

_FEWEST_LAGS = 3


def read(run: CellRun, paper_n: int) -> list[Reading]:
    audit, statistic = run.audit, run.statistic
    paper, alpha = audit.envelope.paper, audit.tail.alpha if audit.tail else None
    assert paper is not None
    scales = [scale for scale in audit.layers[0].time_scales if scale]

    def reading(
        instrument: str, envelope: SparseSeries, alpha: float | None, windows: Sequence[Window], law: Scaling
    ) -> Reading:
        kept = [(lag, f) for lag, f in zip(audit.lags, envelope, strict=True) if lag >= FIRST_LAG and f]
        lags, values = tuple(lag for lag, _ in kept), tuple(f for _, f in kept)
        spread = float(np.log(scales).std()) if len(scales) > 1 else None
        names = instrument, run.cell, run.optimizer, run.seed
        return Reading(*names, lags, values, *fit_decay(lags, values), spread, alpha, tuple(windows), law)

    own_windows = [statistic.window(n) for n in paper_sizes(paper_n)]
    own_law = fit_scaling(paper, statistic.required(), statistic.alpha)
    exact, measured = audit.envelope.exact, [audit.window(row.n) for row in audit.windows.measured]
    return [
        reading("paper", paper, float(np.median(statistic.alpha)), own_windows, own_law),
        reading("exact", exact, alpha, audit.windows.predicted, measured_scaling(audit, exact)),
        reading("planted", _signal_ratio(audit), alpha, measured, measured_scaling(audit, paper)),
    ]


def paper_sizes(paper_n: int) -> list[int]:
    return [paper_n // 2**halvings for halvings in range(6, -1, -1)]


def fit_decay(lags: Sequence[int], values: Series) -> tuple[str | None, float | None]:
    """The shape that fits ln f clearly better, and the decay length of the exponential."""
    if len(lags) <= _FEWEST_LAGS:
        return None, None
    axes, logs = (np.array(lags, dtype=float), np.log(lags)), np.log(values)
    lines = [np.polyfit(axis, logs, 1) for axis in axes]
    if lines[0][0] >= 0:
        return None, None
    exponential, polynomial = (np.std(logs - np.polyval(*pair)) for pair in zip(lines, axes, strict=True))
    shapes = {
        "exponential": polynomial > CLEARLY * exponential,
        "polynomial": exponential > CLEARLY * polynomial,
    }
    return next((shape for shape, better in shapes.items() if better), None), float(-1 / lines[0][0])


def measured_scaling(audit: AuditResult, envelope: Series) -> Scaling:
    """The law of claim 7, at the lags whose N was measured by counting errors."""
    return fit_scaling(envelope, audit.required.measured, audit.tail.alpha_used if audit.tail else 2.0)


def fit_scaling(envelope: Series, required: SparseSeries, alpha: ArrayLike) -> Scaling:
    """Regress ln N on -κ·ln f. Where α differs between lags, κ comes from its median."""
    index = float(np.median(np.asarray(alpha)))
    points = [(f, n) for f, n in zip(envelope, required, strict=True) if f > 0 and n and index > 1]
    predictor = tuple(float(-index / (index - 1) * np.log(f)) for f, _ in points)
    sizes = tuple(n for _, n in points)
    enough = len(set(predictor)) >= _FEWEST_LAGS
    return Scaling(predictor, sizes, float(np.polyfit(predictor, np.log(sizes), 1)[0]) if enough else None)


def _signal_ratio(audit: AuditResult) -> SparseSeries:
    rows = zip(audit.signal, audit.noise_scale, audit.significant, strict=True)
    return tuple(signal / scale if signal and scale and counts else None for signal, scale, counts in rows)
