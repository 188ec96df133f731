"""A trial's curves as labelled arrays, for its netCDF file."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ...nets.training.loop import LossHistory
from ...records.audit.parts import WINDOW_KINDS, Window
from ...records.audit.result import AuditResult


def labelled_arrays(history: LossHistory, result: AuditResult) -> xr.Dataset:
    """Everything by step, lag, sample size or unit. What is unknown is NaN, and what doesn't apply absent."""
    by_lag = {
        "signal": result.signal,
        "signal_low": result.signal_low,
        "signal_high": result.signal_high,
        "noise_scale": result.noise_scale,
        "envelope_exact": result.envelope.exact,
        "envelope_paper": result.envelope.paper,
        "envelope_convolved": result.envelope.convolved,
        "required_measured": result.required.measured,
        "required_from_signal": result.required.from_signal,
    }
    arrays = _along("step", train_loss=history.train_loss, validation_loss=history.validation_loss)
    arrays |= _along("lag", **by_lag)
    for layer in result.layers[:1]:
        arrays |= _along("unit", time_scale=layer.time_scales, base_rate=layer.base_rates)
    for kind in WINDOW_KINDS:
        arrays |= _windows(f"window_{kind}", getattr(result.windows, kind) or ())
    # A sample size can be too large for a 64-bit integer.
    sizes = np.array([window.n for window in result.windows.measured], dtype=float)
    coordinates = {"step": list(history.steps), "lag": list(result.lags), "n": sizes}
    return xr.Dataset(arrays, coordinates, {"best_step": history.best_step, "strength": result.strength})


def _windows(name: str, windows: Sequence[Window]) -> dict[str, Any]:
    if not windows:
        return {}
    lags, lows, highs = zip(*((window.lag, window.low, window.high) for window in windows), strict=True)
    status = np.array([window.status for window in windows], dtype=object)
    return _along("n", **{name: lags, f"{name}_low": lows, f"{name}_high": highs}) | {
        f"{name}_status": ("n", status)
    }


def _along(dimension: str, **curves: Sequence[float | None] | None) -> dict[str, Any]:
    return {name: (dimension, np.array(curve, dtype=float)) for name, curve in curves.items() if curve}
