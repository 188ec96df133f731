import math
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from learnwindow import simulate, theory
from learnwindow.simulate.detection import trials
from learnwindow.simulate.detection.influences import DETECTORS
from learnwindow.simulate.detection.trials import Chunk, Setting, split, statistics
from learnwindow.simulate.sampling.sampler import unit_draws
from learnwindow.theory.criteria import separation


def signal_for(n, alpha, criterion="mean"):
    return separation(alpha, 0.05, criterion) * n ** (-1 / theory.kappa(alpha))


@pytest.mark.parametrize("alpha", [1.5, 1.8, 2.0])
def test_the_mean_has_the_target_error_at_the_predicted_n(alpha):
    n = round(theory.required_samples(2.0, alpha=alpha, scale=3.0))
    result = simulate.detection_error(
        "mean", signal=2, scale=3, n=n, alpha=alpha, trials=50_000, confidence=0.999
    )
    assert result.low < 0.05 < result.high
    assert not result.shortcut


def test_the_interval_is_the_exact_binomial_one():
    result = simulate.detection_error("mean", signal=1, n=5, alpha=1.5, trials=333, confidence=0.9)
    assert result.rate == result.errors / 333
    assert (result.low, result.high) == pytest.approx(stats.binomtest(result.errors, 333).proportion_ci(0.9))
    sure = simulate.detection_error("median", signal=100, n=9, alpha=2, trials=100)
    assert (sure.rate, sure.low, sure.high) == pytest.approx((0, 0, 1 - 0.025 ** (1 / 100)))


@pytest.mark.parametrize("n", [1, 10, 11])
def test_the_median_has_its_binomial_error_under_cauchy_noise(n):
    wrong_side = stats.cauchy.sf(0.5)
    expected = stats.binom.sf(n / 2, n, wrong_side) + stats.binom.pmf(n / 2, n, wrong_side) / 2
    result = simulate.detection_error("median", signal=1, n=n, alpha=1, trials=10**5, confidence=0.999)
    assert result.low < expected < result.high


@pytest.mark.parametrize("detector", ["score", "likelihood"])
def test_the_best_tests_reach_the_optimal_criterion(detector):
    result = simulate.detection_error(detector, signal=0.5, n=101, alpha=1.5, trials=50_000, confidence=0.999)
    assert result.low < 0.05 < result.high


@pytest.mark.parametrize("detector", DETECTORS)
def test_without_a_signal_a_detector_guesses(detector):
    result = simulate.detection_error(detector, signal=0, n=4, alpha=1.5, confidence=0.999)
    assert result.low < 0.5 < result.high


@pytest.mark.parametrize("alpha", [1.2, 1.5, 2.0])
@pytest.mark.parametrize("test", [lambda m: m > 0.5, lambda m: m > 0.4, lambda m: abs(m - 1) < 0.6])
def test_no_test_on_the_mean_beats_fano(alpha, test):
    def detector(samples, signal):
        return test(samples.mean(axis=1) / signal)

    signal = signal_for(32, alpha, "fano")
    assert simulate.detection_error(detector, signal=signal, n=32, alpha=alpha).low > 0.05


@pytest.mark.parametrize("alpha", [0.6, 1.2, 1.9, 2.0])
@pytest.mark.parametrize("detector", DETECTORS)
def test_the_kernels_compute_the_plain_statistics(alpha, detector):
    law, chunk = (
        theory.SymmetricStable(alpha),
        Chunk(Setting(detector, alpha), (3, 40), (0.3, 4.0), 9, range(5, 25)),
    )
    noise, found = unit_draws(alpha, 9, 5 * 40, 20 * 40).reshape(20, 40), statistics(chunk)
    for k, signal in enumerate(chunk.signals):
        x = noise + signal * (np.arange(5, 25) % 2)[:, None]
        y = x - signal / 2
        terms = {
            "mean": y,
            "median": np.sign(y),
            "clipped": np.clip(y, -2, 2),
            "score": -law.score(y),
            "likelihood": law.logpdf(x - signal) - law.logpdf(x),
        }[detector]
        np.testing.assert_allclose(found[:, :, k], terms.cumsum(axis=1)[:, [2, 39]], rtol=1e-9, atol=1e-4)


def test_a_users_median_makes_the_same_mistakes_as_the_built_in_one():
    options = {"signal": 3.0, "scale": 4.0, "n": 15, "alpha": 1.3}
    own = simulate.detection_error(lambda x, signal: np.median(x, axis=1) > signal / 2, **options)
    assert own == simulate.detection_error("median", **options)


def test_chunks_and_blocks_of_any_size_give_the_same_statistics(monkeypatch):
    whole = Chunk(Setting("score", 1.5), (7, 100, 333), (0.5,), 3, range(11))
    expected = statistics(whole)
    monkeypatch.setattr(trials, "_BLOCK_DRAWS", 64)
    monkeypatch.setattr(trials, "_CHUNK_DRAWS", 1000)
    parts = [statistics(pickle.loads(pickle.dumps(chunk))) for chunk in split(whole)]
    assert len(parts) == 4
    np.testing.assert_allclose(np.concatenate(parts), expected, rtol=1e-12, atol=1e-12)


def test_threads_change_no_bit_and_progress_reaches_the_end(monkeypatch):
    monkeypatch.setattr(trials, "_CHUNK_DRAWS", 10_000)
    monkeypatch.setattr(trials, "_IN_FLIGHT", 4)
    seen, results = [], []
    for count in (1, 3):
        with ThreadPoolExecutor(count) as pool:
            options = {"executor": pool, "progress": lambda *step: seen.append(step)}
            results.append(simulate.concentration(1.5, n=[4, 64], trials=2000, **options))
    assert results[0] == results[1] != simulate.concentration(1.5, n=[4, 64], trials=2000, seed=1)
    assert seen[-1][1:] == (2000, 2000)


def test_the_shortcut_is_labelled_and_reaches_huge_n():
    options = {"alpha": 1.2, "trials": 10**5, "confidence": 0.999, "shortcut": True}
    result = simulate.detection_error("mean", signal=signal_for(1e24, 1.2), n=1e24, **options)
    assert result.shortcut
    assert result.low < 0.05 < result.high


@pytest.mark.parametrize("alpha", [0.5, 1.0, 1.5, 2.0])
def test_torch_makes_the_same_draws(alpha):
    from learnwindow.simulate.detection import cuda

    key, start = 2**64 - 12345, 10**12
    drawn = cuda.unit_draws(alpha, key, start, 20_000, device="cpu").numpy()
    np.testing.assert_allclose(drawn, unit_draws(alpha, key, start, 20_000), rtol=1e-12)


@pytest.mark.parametrize("detector", [*DETECTORS, lambda x, signal: x[:, 0] > signal / 2])
@pytest.mark.parametrize("block", [64, 1000])
def test_torch_computes_the_same_statistics(detector, block, monkeypatch):
    monkeypatch.setattr(trials, "_GPU_BLOCK_DRAWS", block)
    chunk = Chunk(Setting(detector, 1.4, scale=2.0), (1, 30, 200), (0.5, 3.0), 77, range(3, 14))
    on_torch = replace(chunk, setting=replace(chunk.setting, device="cpu"))
    np.testing.assert_allclose(statistics(on_torch), statistics(chunk), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"detector": "mode"}, "one of mean, median"),
        ({"signal": -1}, "signal"),
        ({"signal": math.inf}, "signal"),
        ({"n": 0}, "n must"),
        ({"n": 1e12}, "shortcut"),
        ({"trials": 0}, "trials"),
        ({"confidence": 95}, "confidence"),
        ({"device": "gpu"}, "cpu, cuda or cuda:K"),
        ({"device": "cuda:99"}, "cuda:99 is not available"),
        ({"detector": "score", "shortcut": True}, "only the detector mean"),
        ({"detector": lambda x, signal: x.mean(axis=1)}, "True or False"),
        ({"detector": lambda x, signal: x.mean() > 0}, "for each of the"),
        ({"detector": lambda x, signal: x[:, 0] > 0, "n": 10**8}, "whole samples"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        simulate.detection_error(**{"detector": "mean", "signal": 1, "n": 3, "alpha": 1.5} | change)


def test_a_detector_that_processes_cannot_import_is_refused():
    with ProcessPoolExecutor(1) as pool, pytest.raises(ValueError, match="can't import"):
        simulate.detection_error(lambda x, signal: x[:, 0] > 0, signal=1, n=3, alpha=1.5, executor=pool)


@pytest.mark.parametrize("detector", [np.mean, lambda samples: samples[:, 0] > 0])
def test_a_detector_with_other_arguments_is_shown_the_right_ones(detector):
    with pytest.raises(ValueError, match="lambda samples, signal"):
        simulate.detection_error(detector, signal=1.0, n=5, alpha=1.5, trials=10)
