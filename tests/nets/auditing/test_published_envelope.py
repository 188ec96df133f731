"""The paper's envelope against its author's values, and the time scales and base rates that go with it."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from learnwindow import nets
from learnwindow.base.cells import PAPER_CELLS

PUBLISHED = json.loads((Path(__file__).parent / "data/published_envelope.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernel", "torch"])
@pytest.mark.parametrize("cell", PAPER_CELLS)
def test_the_envelope_is_the_published_one(cell, dtype):
    net = nets.make_net(cell, input_size=2, hidden_size=4, layer_norm=True, retention=0.8).to(dtype)
    reference, x = PUBLISHED["cells"][cell], torch.tensor(PUBLISHED["inputs"], dtype=dtype)
    net.load_state_dict({name: torch.tensor(value) for name, value in reference["weights"].items()})
    result = nets.audit(net, x, x[..., :1], lags=PUBLISHED["lags"], truncation=False)
    assert result.envelope.paper == pytest.approx(reference["envelope"], rel=1e-5)


def test_each_stretch_has_the_uncapped_rate_of_the_state_that_enters_it(noise):
    """Without self-connections, a fixed gate transports 0.8^ℓ. The sequences differ in length."""
    net, (x, y) = nets.make_net("const", input_size=2, hidden_size=3, retention=0.8), noise(3, 9, 2)
    optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
    (net(x) - y).square().mean().backward()
    net.cell.weight_hh.grad[0, 1] = 1e-6
    optimizer.step()
    net.cell.weight_hh.data.fill_diagonal_(0)
    rows, lengths = 0.01 / (net.cell.weight_hh.grad.abs() + 1e-8), [9, 6, 8]
    squares = torch.cat([torch.ones(3, 1, 3), net.cell(x).detach().square()], 1)
    rates = (squares @ rows.T).sum(2) / squares.sum(2)
    expected = [
        0.8**lag * torch.cat([rates[n, : length - lag + 1] for n, length in enumerate(lengths)]).mean().item()
        for lag in (1, 4)
    ]
    result = nets.audit(net, x, y, lags=[1, 4], lengths=lengths, optimizer=optimizer, truncation=False)
    assert result.envelope.paper == pytest.approx(expected, rel=1e-4)


def test_a_gru_without_recurrent_weights_has_the_time_scales_of_its_gates(models, noise):
    rnn, kept = nn.GRU(1, 3, batch_first=True), torch.tensor([0.9, 0.7, 0.2])
    for parameter in rnn.parameters():
        parameter.data.zero_()
    rnn.weight_ih_l0.data[6:], rnn.bias_ih_l0.data[3:6] = 1, kept.logit()
    (layer,) = nets.audit(models.Wrapped(rnn), *noise(8, 24), max_lag=12, truncation=False).layers
    assert layer.time_scales == pytest.approx([9.49, 2.80, 0.62], abs=0.005)
    # The paper adds the products of the reset gate, here 1/2, alone and with the retention.
    lags, a = np.arange(1, 13)[:, None], kept.double().numpy()
    slopes = np.polyfit(lags[:, 0], np.log(a**lags + 0.5**lags + (a / 2) ** lags), 1)[0]
    assert layer.paper_time_scales == pytest.approx(-1 / slopes, rel=1e-4)


class MuonAndAdam(torch.optim.Adam):
    """As such optimizers keep their state: a momentum alone for matrices, and Adam's moments for the rest."""

    def step(self):
        super().step()
        for parameter in (each for each in self.state if each.ndim == 2):
            self.state[parameter] = {"momentum_buffer": parameter.grad}


@pytest.mark.parametrize(
    ("kind", "steps", "note"),
    [
        (torch.optim.Adam, 0, "Adam has taken no step"),
        (torch.optim.Adagrad, 0, "Adagrad has taken no step"),
        (MuonAndAdam, 1, "no second moment for 3 of the 5"),
        (torch.optim.Adam, 1, None),
        (torch.optim.SGD, 0, None),
    ],
)
def test_an_optimizer_read_as_plain_descent_gets_a_note(noise, kind, steps, note):
    net, (x, y) = nets.make_net("gru", input_size=1, hidden_size=3), noise(4, 8)
    optimizer = kind(net.parameters(), lr=0.01)
    for _ in range(steps):
        (net(x) - y).square().mean().backward()
        optimizer.step()
    notes = nets.audit(net, x, y, optimizer=optimizer, truncation=False).notes
    assert [note in each for each in notes if "plain gradient descent" in each] == [True] * bool(note)
