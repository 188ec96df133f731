"""The signal by paired probes: right where it is known, and absent where a model can't see."""

import numpy as np
import pytest
import torch
from scipy import signal
from torch import nn
from torch.nn.functional import logsigmoid, pad

from learnwindow import nets

COUNT, STEPS = 128, 24
TIME = np.arange(STEPS)
OPTIONS = {"max_lag": 8, "n": [8, 100_000], "truncation": False}


def slow(noise, retention=0.8):
    return signal.lfilter([1], [1, -retention], noise)


FAMILIES = {
    "random walk from 0": lambda white, each, rng: (white * (TIME > 0)).cumsum(1) / 4,
    "ramp": lambda white, each, rng: TIME / 8 - 1.5 + 0.3 * white,
    "days cut at midnight": lambda white, each, rng: 2 * np.abs(np.sin(TIME * np.pi / 12)) ** 3 + 0.3 * white,
    "season out of phase": lambda white, each, rng: np.sin(TIME * np.pi / 3 + 9 * each) + 0.3 * white,
    "groups of different scales": lambda white, each, rng: np.exp(each) * (1 + slow(white, 0.5)) / 3,
    "heavy-tailed AR": lambda white, each, rng: slow(rng.standard_t(2, white.shape)) / 3,
    "Cauchy": lambda white, each, rng: rng.standard_cauchy(white.shape),
    "counts": lambda white, each, rng: rng.poisson(np.exp(slow(white) / 3)).astype(float),
}


def family(name, count=COUNT):
    rng = np.random.default_rng(0)
    values = FAMILIES[name](rng.normal(size=(count, STEPS)), rng.normal(size=(count, 1)), rng)
    return values[..., None], rng.normal(size=(count, STEPS, 1))


def longest(result):
    return max(row.lag or 0 for row in (*result.windows.measured, *result.windows.predicted))


class Delayed(nn.Module):
    """θ·g(x) of the input a few steps back, so that the lag gradient is E[z·g(x)]."""

    def __init__(self, delay, bend=lambda x: x):
        super().__init__()
        self.delay, self.bend, self.weight = delay, bend, nn.Parameter(torch.tensor(0.1))

    def forward(self, x):
        return self.weight * pad(self.bend(x), (0, 0, self.delay, -self.delay))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.normal(size=shape),
        lambda rng, shape: rng.exponential(size=shape),
        lambda rng, shape: rng.poisson(0.5, shape).astype(float),
    ],
    ids=["Gaussian", "skewed", "counts"],
)
def test_the_signal_is_the_covariance_with_the_input_under_any_law(draw):
    rng = np.random.default_rng(0)
    x, many = draw(rng, (512, 12, 1)), draw(rng, 10**6)
    truth = np.cov(many / many.std(), np.tanh(many))[0, 1]
    result = nets.audit(Delayed(2, torch.tanh), x, rng.normal(size=x.shape), max_lag=3, strength=1, n=4)
    assert result.signal[0] == result.signal[2] == 0
    assert result.signal_low[1] < truth < result.signal_high[1] < 1.3 * truth
    assert result.planted_signal[1] == pytest.approx(truth, rel=0.1)


def test_on_an_autoregression_earlier_steps_move_with_the_probed_one():
    """Backwards in time an AR(1) has the same law, so Cov(z_s, x_{s-k}) = φ^k."""
    rng = np.random.default_rng(0)
    x = slow(rng.normal(size=(512, 64)))[:, 40:, None]
    result = nets.audit(Delayed(4), x, rng.normal(size=x.shape), max_lag=6, strength=1, n=4)
    assert result.signal == pytest.approx([0.8**3, 0.8**2, 0.8, 1, 0, 0], rel=0.05)


@pytest.mark.parametrize("name", FAMILIES)
def test_no_window_is_longer_than_the_models_memory(name, models):
    mlp = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
    for memoryless in (nn.Linear(1, 1), mlp):
        result = nets.audit(memoryless, *family(name), **OPTIONS)
        assert set(result.signal) == {0} and longest(result) == 0 and not result.under_floor
    assert longest(nets.audit(nn.Sequential(models.Filter(4), mlp), *family(name), **OPTIONS)) == 3


@pytest.mark.parametrize("taps", [1, 4])
def test_tokens_that_reveal_each_other_and_class_labels(taps, models):
    tokens = (torch.rand(COUNT, STEPS) < 0.2).cumsum(1).add(torch.randint(9, (COUNT, 1))) % 9
    model = nn.Sequential(nn.Embedding(9, 2), models.Filter(taps, 2), nn.Linear(1, 3))
    result = nets.audit(model, tokens, torch.randint(3, tokens.shape), loss="cross_entropy", **OPTIONS)
    assert longest(result) == taps - 1


def test_a_leak_through_later_inputs_lengthens_no_window(models, noise):
    """The size of each input tells the sign of the ones 6 and 7 steps before, which no regression removes."""
    x, y = noise(2048, 24)
    x[:, 7:] *= 1 + 0.45 * (x[:, :-7].sign() + x[:, 1:-6].sign())

    class Faint(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.far = nn.Parameter(torch.tensor(0.1)), models.Filter(8).requires_grad_(False)

        def forward(self, x):
            return self.weight * (x.abs() - 0.8 + 0.01 * self.far(x))

    result = nets.audit(Faint(), x, y, max_lag=7, n=128, strength=1)
    assert min(result.planted_signal[5:]) > 50 * max(result.signal) > 0
    assert result.windows.measured[0].lag == 0
    assert any("from 6 on" in note for note in result.notes)


def test_chance_excesses_on_independent_inputs_are_not_called_leaks():
    class Stock(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru, self.head = nn.GRU(1, 32, batch_first=True), nn.Linear(32, 1)

        def forward(self, x):
            return self.head(self.gru(x)[0])

    torch.manual_seed(0)
    x, y = torch.randn(2, 512, 32, 1)
    assert not [note for note in nets.audit(Stock(), x, y, truncation=False).notes if "guessed" in note]


def test_windows_in_and_out_of_phase_with_a_season_need_alike():
    """Hourly temperatures, cut into days and into stretches of 23 hours."""
    hours = np.arange(24 * 400 + 1)
    weather = slow(np.random.default_rng(0).normal(size=len(hours)), 0.97) / 5
    series = torch.tensor(0.4 * np.sin(hours * np.pi / 12) + weather).float()
    net, needs = nets.make_net("gru", input_size=1, hidden_size=8), []
    for length in (24, 23):
        cut = series.unfold(0, length + 1, length)[..., None]
        result = nets.audit(net, cut[:, :-1], cut[:, 1:], lags=[8, 12], n=4, truncation=False)
        needs.append(result.sequences_needed(8).n)
    assert needs[0] == pytest.approx(needs[1], rel=0.5)


class Minimal(nn.Module):
    """A minimal GRU, by a scan in log space or by a loop."""

    def __init__(self):
        super().__init__()
        self.scan, self.gate, self.value, self.head = True, nn.Linear(2, 8), nn.Linear(2, 8), nn.Linear(8, 1)

    def forward(self, x):
        keep, new = logsigmoid(-self.gate(x)), logsigmoid(self.gate(x)) + logsigmoid(self.value(x))
        if self.scan:
            total = keep.cumsum(1)
            return self.head((total + (new - total).logcumsumexp(1)).exp())
        states = [0]
        for kept, added in zip(keep.exp().unbind(1), new.exp().unbind(1), strict=True):
            states.append(kept * states[-1] + added)
        return self.head(torch.stack(states[1:], 1))


def test_rounding_is_marked_and_not_fitted(noise):
    model, (x, y), lags = Minimal(), noise(32, 52, 2), [1, 2, 3, 4, 6, 8, 10, 12, 32, 48]
    scan = nets.audit(model, x, y, lags=lags, n=10**18)
    assert scan.under_floor == (32, 48)
    assert scan.window(10**18).status == "at_least" and "rounding" in scan.window(10**18).reason
    assert "model.double()" in scan.sequences_needed(48).reason
    model.scan = False
    loop = nets.audit(model, x[:15], y[:15], lags=lags)
    assert scan.envelope.exact[-1] > 100 * loop.envelope.exact[-1]
    assert scan.regime.name == loop.regime.name == "exponential"
    model.scan = True
    precise = nets.audit(model.double(), x, y, lags=[4, 32], max_lag=48, n=10**18)
    assert precise.significant == (True, True) and not precise.under_floor
    assert scan.signal[3] == pytest.approx(precise.signal[0], rel=0.02)
