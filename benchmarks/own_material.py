"""How far to trust the answers on a user's own noise and windows. Run with `noise`, `samples` or `windows`."""

import sys

import numpy as np
from scipy import stats

from learnwindow import simulate, theory


def contaminated(generator, size):
    return generator.normal(size=size) * np.where(generator.random(size) < 0.05, 10, 1)


def stable(alpha):
    return lambda generator, size: simulate.sample_stable(alpha, size, seed=int(generator.integers(2**32)))


NOISES = {
    "Student, 3 degrees": (lambda generator, size: generator.standard_t(3, size), 0.25),
    "Gaussian": (lambda generator, size: generator.normal(size=size), 0.25),
    "Laplace": (lambda generator, size: generator.laplace(size=size), 0.25),
    "Gaussian, 5% ten times wider": (contaminated, 0.5),
}


def plain_n(sampler, signal, longest=800, trials=40_000):
    """The first N at which a running mean strays past half the shift in 5% of trials, on a given side."""
    generator, strays = np.random.default_rng(1), np.zeros(longest)
    for _ in range(trials // 1000):
        means = sampler(generator, 1000 * longest).reshape(1000, -1).cumsum(axis=1) / np.arange(
            1, longest + 1
        )
        strays += np.sum(np.abs(means) > signal / 2, axis=0)
    return 1 + int(np.argmax(strays / (2 * trials) <= 0.05))


def noise():
    print("noise | plain numpy | sampler | 50,000 samples | stable theory")
    for name, (sampler, signal) in NOISES.items():
        given = (sampler, sampler(np.random.default_rng(2), 50_000))
        drawn, resampled = (simulate.required_samples("mean", signal=signal, noise=each) for each in given)
        print(name, plain_n(sampler, signal), drawn.n, resampled.n, round(drawn.stable.value), sep=" | ")
    print("detector | alpha=1.5 | a stable sampler | scipy's levy_stable")
    for detector in ("mean", "median", "clipped", "score", "likelihood"):
        # The mean's N goes as the square of its error rate, so it takes more trials to pin down.
        signal, trials = (1.0, 100_000) if detector == "mean" else (0.3, 10_000)
        given = ({"alpha": 1.5}, {"noise": stable(1.5)}, {"noise": stats.levy_stable(1.5, 0)})
        found = (simulate.required_samples(detector, signal=signal, trials=trials, **each) for each in given)
        print(detector, *(f"{each.n} ({each.low} to {each.high})" for each in found), sep=" | ")


def samples(repeats=40):
    print("noise | samples | true N | refused | truth in interval | its high/low | N/truth at 5, 50, 95%")
    for name, sampler, signal, count in (
        ("Gaussian", *NOISES["Gaussian"], 1000),
        ("Student", *NOISES["Student, 3 degrees"], 5000),
        ("Student", *NOISES["Student, 3 degrees"], 20_000),
        ("stable 1.9", stable(1.9), 0.4, 2000),
        ("stable 1.5", stable(1.5), 1.0, 2000),
        ("stable 1.5", stable(1.5), 1.0, 20_000),
    ):
        truth, found = plain_n(sampler, signal), []
        for seed in range(repeats):
            values = sampler(np.random.default_rng(8001 + seed), count)
            try:
                found.append(simulate.required_samples("mean", signal=signal, noise=values, seed=seed))
            except ValueError:
                continue
        held = sum(each.low <= truth <= each.high for each in found)
        ratios = np.quantile([each.n / truth for each in found], [0.05, 0.5, 0.95]).round(2) if found else "-"
        width = np.median([each.high / each.low for each in found]).round(1) if found else "-"
        print(name, count, truth, repeats - len(found), f"{held} of {len(found)}", width, ratios, sep=" | ")


def random_law(name, generator, n):
    """H as a function of N, with a random start and rate, and the law's parameters."""
    start, kappa = generator.uniform(2, 20), theory.kappa(generator.uniform(1.4, 2))
    if name == "exponential":
        slope = generator.uniform(5, 50) / kappa
        first = start - slope * np.log(n[0])
        return lambda n: first + slope * np.log(n), (first, slope)
    power = 1 / (kappa * (generator.uniform(0.5, 1.5) if name == "polynomial" else 1))
    first = (start if name == "polynomial" else np.log1p(start)) / n[0] ** power
    return lambda n: first * n**power if name == "polynomial" else np.expm1(first * n**power), (first, power)


def windows(repeats=15):
    print("decades | errors | right | not named | wrong | intervals that hold their parameter")
    for decades, in_n, in_lag in ((4, 0, 0), (4, 0.25, 0), (4, 0, 0.1), (2, 0.25, 0), (1, 0.25, 0)):
        generator, n, names, held = np.random.default_rng(7001), np.logspace(2, 2 + decades, 13), [], []
        for name in ("exponential", "polynomial", "logarithmic") * repeats:
            law, truth = random_law(name, generator, n)
            lags = law(n * generator.lognormal(0, in_n, n.size)) * generator.lognormal(0, in_lag, n.size)
            lags = np.floor(lags.clip(0))
            longest = np.sort(lags)[-2]  # So the last two windows are lower bounds.
            fit = theory.fit_windows(n, lags.clip(max=longest), at_least=lags >= longest)
            names.append(fit.name and fit.name == name)
            if found := fit.laws.get(name):
                held += [
                    found.low[key] <= value <= found.high[key]
                    for key, value in zip(found.low, truth, strict=True)
                ]
        counts = (names.count(each) for each in (True, None, False))
        print(
            decades, f"{in_n:.0%} in N, {in_lag:.0%} in H", *counts, f"{sum(held)} of {len(held)}", sep=" | "
        )


if __name__ == "__main__":
    {"noise": noise, "samples": samples, "windows": windows}[sys.argv[1]]()
