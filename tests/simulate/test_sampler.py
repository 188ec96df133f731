import csv
import math
import os
import subprocess
import sys
from pathlib import Path

import mpmath
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from learnwindow.simulate import compiling, sample_stable
from learnwindow.simulate.sampling import elementary
from learnwindow.simulate.sampling.sampler import stream_key, unit_draws
from learnwindow.theory import SymmetricStable

QUANTILES = Path(__file__).parents[1] / "theory" / "data" / "quantiles.csv"
ALPHAS = (0.5, 0.8, 1.0, 1.2, 1.5, 1.9, 2.0)
STRIDE = 0x9E3779B97F4A7C15


def split_mix(state):
    """SplitMix64's output for a state, in Python's integers."""
    state %= 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def unmix(bits):
    """The state that gives these bits."""
    bits = (bits ^ bits >> 31 ^ bits >> 62) * pow(0x94D049BB133111EB, -1, 2**64) % 2**64
    bits = (bits ^ bits >> 27 ^ bits >> 54) * pow(0xBF58476D1CE4E5B9, -1, 2**64) % 2**64
    return bits ^ bits >> 30 ^ bits >> 60


def textbook_draw(alpha, key, index):
    with mpmath.workdps(50):
        first, second = (split_mix(key + (2 * index + k) * STRIDE) for k in (1, 2))
        u, v = ((mpmath.mpf(bits >> 12) + 0.5) / 2**52 for bits in (first, second))
        angle, wait, a = (1 if first & 1 else -1) * mpmath.pi / 2 * (1 - u), -mpmath.log(v), mpmath.mpf(alpha)
        tilt = (mpmath.cos((1 - a) * angle) / wait) ** ((1 - a) / a)
        return float(mpmath.sin(a * angle) / mpmath.cos(angle) ** (1 / a) * tilt)


@given(alpha=st.floats(0.5, 2), key=st.integers(0, 2**64 - 1), index=st.integers(0, 10**13))
def test_a_draw_is_the_textbook_formula(alpha, key, index):
    assert unit_draws(alpha, key, index, 1)[0] == pytest.approx(textbook_draw(alpha, key, index), rel=1e-12)


@pytest.mark.parametrize("alpha", ALPHAS)
@pytest.mark.parametrize("bits", [0, 1 << 30, 2**64 - 1])
@pytest.mark.parametrize("which", [1, 2])
def test_the_most_extreme_uniforms_give_finite_and_exact_draws(alpha, bits, which):
    key = (unmix(bits) - which * STRIDE) % 2**64
    assert split_mix(key + which * STRIDE) == bits
    assert unit_draws(alpha, key, 0, 1)[0] == pytest.approx(textbook_draw(alpha, key, 0), rel=1e-12, abs=0)


@pytest.mark.parametrize("alpha", ALPHAS)
def test_both_tails_match_the_oracle_out_to_one_in_a_million(alpha):
    with QUANTILES.open() as file:
        rows = [row for row in csv.DictReader(file) if float(row["alpha"]) == alpha]
    shares, levels = np.array([(row["sf"], row["x"]) for row in rows], dtype=float).T
    size, parts, counts = 10**6, 20, np.zeros((2, len(rows)), dtype=int)
    for seed in range(parts):
        x = sample_stable(alpha, size, seed=seed)
        counts += [[np.count_nonzero(side > level) for level in levels] for side in (x, -x)]
    low, high = stats.binom.interval(1 - 1e-5, size * parts, shares)
    assert shares.min() < 1e-6
    assert np.all((low <= counts) & (counts <= high))


@pytest.mark.parametrize("alpha", [0.5, 0.999, 1.001, 1.37, 1.999])
def test_the_whole_distribution_matches(alpha):
    law = SymmetricStable(alpha, scale=3.0, loc=-2.0)
    assert stats.kstest(sample_stable(alpha, 50_000, scale=3.0, loc=-2.0), law.cdf).pvalue > 1e-3


def test_the_gaussian_end_heeds_loc_and_scale():
    x = sample_stable(2, 10**6, scale=5, loc=100)
    assert (x.mean(), x.std()) == pytest.approx((100, 7.0711), abs=0.025)


def test_neighbouring_draws_and_neighbouring_seeds_are_independent():
    size = 200_000
    a, b = (SymmetricStable(1).cdf(sample_stable(1, size, seed=seed)) for seed in (7, 8))
    for x, y in ((a[::2], a[1::2]), (a, b)):
        assert stats.chisquare(np.histogram2d(x, y, 16, [(0, 1), (0, 1)])[0].ravel()).pvalue > 1e-3


def test_a_hundred_million_float32_draws_are_finite():
    for seed in range(100):
        x = sample_stable(0.5, 10**6, seed=seed, dtype=np.float32)
        assert x.dtype == np.float32
        assert np.isfinite(x).all()
    assert np.isfinite(sample_stable(0.5, 1000, scale=1e37, dtype="float32")).all()


def test_a_seed_fixes_the_draws_for_any_threads_length_and_shape():
    x = sample_stable(1.3, 700_001, seed=5, threads=1)
    assert np.array_equal(x, sample_stable(1.3, 700_001, seed=5, threads=3))
    assert np.array_equal(x[:21].reshape(3, 7), sample_stable(1.3, (3, 7), seed=5))
    assert np.array_equal(x[1003:1500], unit_draws(1.3, stream_key(5), 1003, 497))
    assert sample_stable(1.3, 0).shape == (0,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"alpha": 0.4}, "alpha must be from 0.5 to 2"),
        ({"alpha": math.nan}, "alpha"),
        ({"size": -1}, "size"),
        ({"size": 2.5}, "size"),
        ({"size": (10**10, 10**10)}, "memory"),
        ({"scale": 0}, "scale"),
        ({"seed": -1}, "seed"),
        ({"dtype": np.int64}, "dtype"),
        ({"threads": 0}, "threads"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        sample_stable(**{"alpha": 1.5, "size": 3} | change)


@pytest.mark.parametrize(
    ("function", "reference", "x"),
    [
        (elementary.log, np.log, np.r_[np.geomspace(1e-300, 1e300, 999), 1 - np.geomspace(1e-16, 0.5, 999)]),
        (elementary.exp, np.exp, np.linspace(-699, 699, 2001)),
        (elementary.quarter_sine, lambda x: np.sin(np.pi / 2 * x), np.geomspace(1e-17, 1, 2001)),
    ],
)
def test_the_elementary_functions_are_accurate(function, reference, x):
    compiled = numba.njit(lambda value: function(value))
    np.testing.assert_allclose([compiled(value) for value in x], reference(x), rtol=2e-15)


def test_a_kernel_works_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])

    def double(x):
        return 2 * x

    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(cache=True)(double)
    assert compiling.kernel(double)(4) == 8


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_long_experiment_needs_little_memory_and_no_torch():
    script = """
import re, sys
from learnwindow import simulate
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
simulate.detection_error("median", signal=1, n=10, alpha=1.5)
before = peak()
result = simulate.detection_error("median", signal=0.01, n=5 * 10**7, alpha=1.5, trials=2)
print(peak() - before, result.errors, "torch" in sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, env=os.environ
    )
    megabytes, errors, torch = done.stdout.split()
    assert float(megabytes) < 50
    assert (errors, torch) == ("0", "False")
