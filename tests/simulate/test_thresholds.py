import math

import numpy as np
import pytest

from learnwindow import simulate, theory
from learnwindow.simulate.detection.search import Goal, find_crossing


def fitted_exponent(detector, alpha, signals, trials):
    found = [
        simulate.required_samples(detector, signal=signal, alpha=alpha, trials=trials, seed=seed).n
        for seed, signal in enumerate(signals)
    ]
    return -np.polyfit(np.log(signals), np.log(found), 1)[0]


@pytest.mark.parametrize(
    ("alpha", "signals"), [(1.5, [2, 1.2, 0.6]), (1.8, [1.2, 0.6, 0.25]), (2, [0.8, 0.4, 0.15])]
)
def test_the_mean_pays_the_exponent_kappa(alpha, signals):
    assert fitted_exponent("mean", alpha, signals, 30_000) == pytest.approx(theory.kappa(alpha), rel=0.05)


@pytest.mark.parametrize("detector", ["score", "median", "clipped"])
@pytest.mark.parametrize("alpha", [1.2, 1.8])
def test_tests_on_single_samples_pay_the_exponent_two(detector, alpha):
    assert fitted_exponent(detector, alpha, [0.6, 0.3, 0.15], 10_000) == pytest.approx(2, rel=0.05)


def test_the_search_covers_a_known_crossing_at_its_stated_level():
    generator, covered = np.random.default_rng(0), 0

    def count(points, trials, stream):
        return np.sum(generator.random((trials, 1)) < 0.5 * np.exp(-points / 300), axis=0)

    for _ in range(300):
        found = find_crossing(count, Goal(0.05, 2000, 0.9), start=(1, 16), whole=False)
        covered += found.low <= 300 * math.log(10) <= found.high
    assert 0.85 < covered / 300 < 0.97


def test_one_sample_is_enough_for_a_huge_signal():
    result = simulate.required_samples("likelihood", signal=100, alpha=1.5)
    assert (result.n, result.low, result.high) == (1, 1, 1)


def test_a_users_detector_can_be_searched():
    def detector(samples, signal):
        return samples.mean(axis=1) > signal / 2

    result = simulate.required_samples(detector, signal=0.5, alpha=2, confidence=0.999)
    assert result.low <= 87 <= result.high


def test_the_shortcut_finds_a_huge_n():
    result = simulate.required_samples(
        "mean", signal=0.5, alpha=1.2, shortcut=True, trials=10**5, confidence=0.999
    )
    assert result.shortcut
    assert 2e7 < result.low < 2.85e7 < result.high < 4e7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"alpha": 1.2}, "out of reach.*shortcut"),
        ({"alpha": 0.9}, "does not concentrate"),
        ({"detector": lambda x, signal: x[:, 0] > 0, "max_draws": 1e6}, "out of reach"),
        ({"error": 1e-4}, "use at least 200,000"),
        ({"error": 0.5}, "error"),
        ({"signal": 0}, "signal"),
    ],
)
def test_hopeless_searches_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        simulate.required_samples(**{"detector": "mean", "signal": 0.5, "alpha": 1.5} | change)


@pytest.mark.parametrize("envelope", [theory.Exponential(0.95), theory.Polynomial(1.5), theory.Logarithmic()])
@pytest.mark.parametrize(("alpha", "n"), [(2, 16), (1.5, 16), (1.5, 512), (1.2, 128)])
def test_windows_follow_the_closed_forms(envelope, alpha, n):
    options = {"alpha": alpha, "gain": 60.0, "scale": 2.0}
    result = simulate.window(envelope, n, confidence=0.999, **options)
    assert 0 < result.low <= theory.window(envelope, n, **options).lag <= result.high
    assert result.signal == pytest.approx(
        2 * 2 * theory.SymmetricStable(alpha).isf(0.05) / n ** (1 - 1 / alpha), rel=0.15
    )


def test_the_score_has_the_optimal_window_of_any_function():
    def envelope(lag):
        return math.exp(-math.sqrt(lag)) * 100

    result = simulate.window(envelope, 400, alpha=1.2, detector="score", confidence=0.999)
    assert result.low <= theory.window(envelope, 400, alpha=1.2, criterion="optimal").lag <= result.high
    assert result.high - result.low <= 2


def test_a_window_says_when_it_is_empty_or_only_a_bound():
    def status(envelope):
        result = simulate.window(envelope, 16, alpha=2)
        return result.status, result.lag

    assert status(theory.Polynomial(1, amplitude=0.01)) == ("none", 0)
    assert status(theory.Tabulated([1, 9], [50, 20])) == ("at_least", 9)
    assert status(theory.Logarithmic(amplitude=1e4))[0] == "at_least"


def test_a_detector_that_only_guesses_has_no_threshold():
    with pytest.raises(ValueError, match="not clearly below"):
        simulate.window(theory.Logarithmic(), 4, alpha=2, detector=lambda x, signal: x[:, 0] < np.inf)


@pytest.mark.parametrize("alpha", [0.8, 1.0, 1.5, 2.0])
def test_the_mean_concentrates_at_the_rate_one_over_kappa(alpha):
    result = simulate.concentration(alpha, n=[1, 16, 256], confidence=0.999)
    assert result.low < 1 - 1 / alpha < result.high < result.low + 0.04
    assert math.log(result.spread[0]) == pytest.approx(np.euler_gamma * (1 / alpha - 1), abs=0.06)


def test_the_log_likelihood_ratio_approaches_its_limit():
    law, result = theory.SymmetricStable(1.2), simulate.lan_convergence(1.2, n=[1, 4, 256], trials=40_000)
    assert result.distance[0] > result.distance[1] > result.resolution > result.distance[2]
    assert (result.mean[2], result.variance[2]) == pytest.approx((-2, 4), rel=0.03)
    shift = 2 / math.sqrt(4 * law.fisher_information())
    assert result.mean[1] == pytest.approx(-4 * law.kl_divergence(shift), abs=0.035)


def test_under_gaussian_noise_the_limit_is_exact_at_once():
    result = simulate.lan_convergence(2, n=1, confidence=0.999)
    assert result.distance[0] < result.resolution


def test_a_rate_needs_two_sizes():
    with pytest.raises(ValueError, match="2 or more"):
        simulate.concentration(1.5, n=[8, 8])
