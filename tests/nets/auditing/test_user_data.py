"""Data, losses and options as users bring them."""

import json

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pack_sequence
from torch.utils.data import DataLoader, TensorDataset

from learnwindow import nets, records


def same(found, expected):
    assert found.signal == pytest.approx(expected.signal, rel=1e-3, abs=1e-7)
    scales = (np.array(result.noise_scale, dtype=float) for result in (found, expected))
    np.testing.assert_allclose(*scales, rtol=1e-3)
    assert found.envelope.exact == pytest.approx(expected.envelope.exact, rel=1e-4)


def test_every_container_gives_the_same_result(models, noise):
    model, (x, y) = models.Filter(3, 2), noise(100, 12, 2)
    expected, dataset = nets.audit(model, x, y), TensorDataset(x, y)
    for data in (
        (x.double().numpy(), y.numpy()[..., 0]),
        (x.tolist(), y.tolist()),
        (list(x), list(y)),
        (dataset,),
        (DataLoader(dataset, batch_size=7),),
    ):
        same(nets.audit(model, *data), expected)


@pytest.mark.parametrize(
    "options",
    [{}, {"generator": torch.Generator().manual_seed(0)}, {"num_workers": 1, "persistent_workers": True}],
)
def test_a_shuffling_loader_keeps_the_halves_apart(noise, options):
    """If they overlapped, a net with many weights would find its own noise again, at every lag."""
    model = nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 1))
    loader = DataLoader(TensorDataset(*noise(512, 12, 8)), batch_size=32, shuffle=True, **options)
    assert not any(nets.audit(model, loader).significant)


def test_a_loader_that_changes_is_refused(models, noise):
    class Fresh:
        passes = 0

        def __iter__(self):
            self.passes += 1
            yield noise(70, 8, seed=self.passes)

    with pytest.raises(ValueError, match="other batches"):
        nets.audit(models.Filter(2), Fresh())


class Packing(nn.Module):
    """Gives an output per sequence, from the final state, and takes its lengths or a packed sequence."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x, lengths=None):
        x = pack_padded_sequence(x, lengths, batch_first=True) if isinstance(x, torch.Tensor) else x
        return self.model.head(self.model.rnn(x)[1][0][-1])


def test_padding_changes_nothing_for_an_output_per_step(models, noise):
    model, (x, y) = models.Wrapped(nn.LSTM(2, 4, batch_first=True)), noise(120, 40, 2)
    lengths = torch.tensor([5, 17, 40] * 40)
    padding = (torch.arange(40) >= lengths[:, None])[..., None]
    expected = nets.audit(model, x, y, lengths=lengths, max_lag=8)
    assert (expected.sequences, expected.anchors) == (80, 20.5)
    assert "40 of 120" in expected.notes[0]
    spoilt = x.masked_fill(padding, torch.nan), y.masked_fill(padding, 1e9)
    assert nets.audit(model, *spoilt, lengths=lengths.tolist(), max_lag=8) == expected
    ragged = ([row[:n] for row, n in zip(part, lengths, strict=True)] for part in (x, y))
    same(nets.audit(model, *ragged, max_lag=8), expected)


def test_padded_and_packed_agree_for_an_output_per_sequence(models, noise):
    model, (x, y) = models.Wrapped(nn.LSTM(2, 4, 2, batch_first=True), last=True), noise(120, 40, 2)
    lengths, y = torch.tensor([5, 17, 40] * 40), y[:, 0]
    expected = nets.audit(model, x, y, lengths=lengths, max_lag=4)
    padded = nets.audit(Packing(model), x, y, lengths=lengths, max_lag=4)
    packed = pack_sequence([row[:n] for row, n in zip(x, lengths, strict=True)], enforce_sorted=False)
    found = nets.audit(Packing(model), packed, y, max_lag=4)
    same(padded, expected)
    same(found, expected)
    assert found.envelope.paper == pytest.approx(expected.envelope.paper, rel=1e-4)
    assert found.truncation.sliding == pytest.approx(padded.truncation.sliding, abs=1e-5)


def test_a_constant_factor_in_the_loss_changes_no_window(models, noise):
    model, data = models.Filter(3), noise(256, 24)
    expected = nets.audit(model, *data)
    for loss in (
        nn.MSELoss(),
        nn.MSELoss(reduction="sum"),
        lambda a, b: 7 * (a - b) ** 2,
        nn.HuberLoss(delta=99),
    ):
        found = nets.audit(model, *data, loss=loss)
        assert found.detectability[0].margin == pytest.approx(expected.detectability[0].margin, rel=1e-3)


def test_l1_loses_its_known_efficiency_in_any_units(models, noise):
    model, (x, y) = models.Leaky(0.8, 64), noise(4096, 64)
    squared, absolute, scaled = (
        nets.audit(model, x, units * y, lags=[4], loss=loss).sequences_needed(4).n
        for units, loss in ((1, "mse"), (1, "l1"), (1000, "l1"))
    )
    assert absolute / squared == pytest.approx(np.pi / 2, rel=0.12)
    assert scaled == pytest.approx(absolute, rel=0.02)


def test_missing_targets_are_not_scored(models, noise):
    x, y = noise(64, 20)
    y[:, ::2] = torch.nan
    result = nets.audit(models.Filter(3), x, y, max_lag=10)
    assert result.anchors == 5
    assert result.strength == pytest.approx(0.3, rel=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_lag": 8}, "below the length"),
        ({"max_lag": 10**5}, "up to 4,096"),
        ({"max_lag": 3, "lags": [1, 4]}, "raise max_lag"),
        ({"lags": [0]}, "at least 1"),
        ({"n": []}, "empty"),
        ({"n": [1.5]}, "whole number"),
        ({"error": 0.5}, "strictly between"),
        ({"strength": 0}, "above 0"),
        ({"loss": "hinge"}, "mse, l1, huber, cross_entropy"),
        ({"direction": [0, 0]}, "not all zero"),
        ({"lengths": [9] * 70}, "from 1 to 8"),
        ({"optimizer": torch.optim.SGD([nn.Parameter(torch.ones(1))])}, "none of this model's"),
        ({"targets": None}, "targets are missing"),
        ({"targets": torch.zeros(70)}, "output per step"),
        ({"targets": torch.zeros(70, 8)}, "constant"),
        ({"targets": torch.full((70, 8), torch.nan)}, "no target"),
        ({"inputs": torch.full((70, 8, 2), torch.nan)}, "NaN"),
        ({"inputs": torch.ones(70, 8, 2)}, "constant along"),
        ({"inputs": torch.randn(70, 1, 2).expand(70, 8, 2)}, "reveal all"),
        ({"inputs": "data.csv"}, "array of numbers"),
        ({"inputs": iter([]), "targets": None}, "several times"),
    ],
)
def test_mistakes_are_named(noise, options, message):
    data = dict(zip(("inputs", "targets"), noise(70, 8, 2), strict=True))
    with pytest.raises(ValueError, match=message):
        nets.audit(nn.Linear(2, 1), **(data | options))


@pytest.mark.parametrize("count", [1, 128])
def test_result_prints_saves_and_loads(models, noise, tmp_path, count):
    model = nn.Sequential()
    model.add_module("<script>", models.Wrapped(nn.GRU(1, 3, batch_first=True)))
    result = nets.audit(model, *noise(count, 16))
    result.save(tmp_path / "audit.json")
    assert records.AuditResult.load(tmp_path / "audit.json") == result
    document = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert document["windows"]["measured"][0].keys() >= {"n", "lag", "low", "high", "status", "reason"}
    assert result.window().n == count and ("predicted" in str(result)) == (count > 1)
    assert ("<table>" in result._repr_html_()) == (count > 1) and "<script>" not in result._repr_html_()
    history = records.History((0,), (result,))
    history.save(tmp_path / "history.json")
    assert records.History.load(tmp_path / "history.json") == history
    with pytest.raises(ValueError, match="holds a history"):
        records.AuditResult.load(tmp_path / "history.json")
    with pytest.raises(ValueError, match="max_lag"):
        result.sequences_needed(9)
