"""The statistics of the audit, on numbers made by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from learnwindow.nets.auditing.lags import default_lags
from learnwindow.nets.auditing.statistics.resampling import measured_margins
from learnwindow.nets.auditing.statistics.significance import holm
from learnwindow.records.audit.margins import Margins


def test_holm_agrees_with_statsmodels():
    p_values = np.random.default_rng(0).permutation(np.geomspace(1e-4, 0.03, 24))
    p_values[p_values > 0.006] += 0.01
    expected = multipletests(p_values, 0.05, method="holm")[0]
    assert 0 < expected.sum() < 24
    assert holm(p_values).tolist() == expected.tolist()


def test_a_margin_of_one_is_the_error_rate_of_the_midpoint_test():
    """Skewed noise, and a shift that varies, against a plain count of errors."""
    rng = np.random.default_rng(0)
    descent, jitter = rng.exponential(size=(4000, 1)), rng.normal(0, 0.3, (4000, 1))
    shifts = np.linspace(0.7, 1.7, 51)
    options = {"error": 0.05, "heavy": False, "confidence": 0.95, "seed": 0}
    (margins,), _ = measured_margins(np.tile(descent, 51), shifts + jitter, [8], **options)
    shift = np.interp(1, margins, shifts) + jitter
    picks = rng.integers(4000, size=(100_000, 8))
    midpoint = descent.mean() + shift.mean() / 2
    errors = np.mean(descent[picks].mean(1) > midpoint) + np.mean((descent + shift)[picks].mean(1) < midpoint)
    assert errors / 2 == pytest.approx(0.05, abs=4 * stats.binom.std(20_000, 0.05) / 20_000)


@pytest.mark.parametrize(
    ("margin", "counted", "lag", "status", "undetected"),
    [
        ([8, 4, 0.25, 0.1], [1, 1, 1, 1], 15, "resolved", ()),
        ([8, 0.5, 4, 0.25], [1, 1, 1, 1], 25, "resolved", (10,)),
        ([8, 4, 2, 1], [1, 1, 1, 1], 30, "at_least", ()),
        ([8, 4, 0.25, 0.95], [1, 1, 1, 0], 15, "at_least", ()),
        ([8, 4, -1, -1], [1, 1, 0, 0], 10, "resolved", ()),
        ([9, 9, 9, 9], [0, 0, 0, 0], 0, "none", ()),
    ],
)
def test_windows_and_their_statuses(margin, counted, lag, status, undetected):
    margin = np.array(margin, dtype=float)
    margins = Margins(
        np.array([1, 10, 20, 30]), margin, margin - 0.1, margin + 0.1, np.array(counted, dtype=bool)
    )
    window = margins.window(4)
    assert (window.lag, window.status, window.undetected) == (lag, status, undetected)
    assert window.low <= window.lag <= (window.high or 30)
    assert (window.reason is None) == (status == "resolved")


@given(st.integers(1, 4096))
def test_default_lags_span_the_range_and_are_denser_at_the_short_end(max_lag):
    lags = default_lags(0.99 ** np.arange(max_lag + 1))
    assert (lags[0], lags[-1], len(lags)) == (1, max_lag, min(max_lag, 24))
    gaps = np.diff(lags)
    assert (np.diff(gaps) >= -1).all()


@given(st.lists(st.tuples(st.floats(0.001, 3), st.booleans()), min_size=4, max_size=4), st.floats(1, 100))
def test_a_window_never_falls_as_the_margins_grow(pairs, factor):
    margin, counted = map(np.array, zip(*pairs, strict=True))
    lags = np.array([1, 10, 20, 30])
    before, after = (Margins(lags, m, m / 2, 2 * m, counted).window(1) for m in (margin, factor * margin))
    assert before.low <= before.lag <= after.lag
