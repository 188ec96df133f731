"""Envelopes, evidence and truncation against dense Jacobians and real truncation, in float64."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.autograd.functional import jacobian

from learnwindow import nets
from learnwindow.nets.adapter.preserving import preserved
from learnwindow.nets.auditing.gradients.perturbation import choose_plant
from learnwindow.nets.auditing.gradients.probes import Prober
from learnwindow.nets.auditing.gradients.projections import collect_evidence
from learnwindow.nets.auditing.gradients.truncation import gradient_by_lag
from learnwindow.nets.auditing.preparation import prepare

CELLS = ["const", "shared", "diag", "gru", "lstm"]
RNNS = {
    "lstm": lambda: nn.LSTM(2, 4, batch_first=True),
    "two layers": lambda: nn.LSTM(2, 4, 2, batch_first=True),
    "projected": lambda: nn.LSTM(2, 4, 2, proj_size=3, batch_first=True),
    "gru without bias": lambda: nn.GRU(2, 4, 2, bias=False, batch_first=True),
    "relu": lambda: nn.RNN(2, 4, nonlinearity="relu", batch_first=True),
}


def flat_gradient(loss, model):
    return torch.cat(
        [g.flatten() for g in torch.autograd.grad(loss, list(model.parameters()), retain_graph=True)]
    )


def parts(state):
    return state if isinstance(state, tuple) else (state,)


def shaken(name):
    net = nets.make_net(name, input_size=2, hidden_size=4, layer_norm=True)
    with torch.no_grad():
        for parameter in net.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    return net


@pytest.mark.parametrize("name", CELLS)
def test_exact_envelope_of_a_cell_equals_dense_jacobians_times_rayleigh_rates(name, noise):
    net, (x, y) = shaken(name), noise(2, 7, 2)
    optimizer = torch.optim.Adam(net.parameters(), lr=0.01, betas=(0.9, 0.95), eps=1e-3)
    (net(x) - y).square().mean().backward()
    optimizer.step()
    rates = {p: 0.01 / (p.grad.abs() + 1e-3) for p in net.parameters()}
    cap = 10 * torch.cat([rate[p.grad != 0] for p, rate in rates.items()]).median()
    rows = net.cell.unit_rows(rates[net.cell.weight_hh].clamp(max=cap)).double()
    exact, x64 = copy.deepcopy(net).double(), x.double()

    def run(state, start, stop):
        for t in range(start, stop):
            state = exact.cell.step(x64[:, t], state)
        return state

    def size(t, lag):
        before = run(exact.cell.initial_state(x64), 0, t - lag)
        state = run(before, t - lag, t - lag + 1)
        slopes = jacobian(lambda *s: exact.readout(run(s, t - lag + 1, t + 1)[0]).sum(), state)
        squares = before[0].square() if t > lag else torch.ones(2, 4, dtype=torch.float64)
        rayleigh = squares @ rows.T / squares.sum(1, keepdim=True)
        return sum((rayleigh * slope.abs()).sum(1).mean().item() for slope in slopes)

    expected = [np.mean([size(t, lag) for t in (4, 5, 6)]) for lag in (1, 2, 3, 4)]
    result = nets.audit(net, x, y, max_lag=4, optimizer=optimizer)
    assert result.envelope.exact == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", RNNS)
def test_exact_envelope_of_a_torch_module_equals_dense_jacobians(name, models, noise):
    model, (x, y) = models.Wrapped(RNNS[name]()), noise(3, 6, 2)
    twin, x64 = copy.deepcopy(model).double(), x.double()
    rnn = twin.rnn
    singles = [
        type(rnn)(
            2 if layer == 0 else rnn.proj_size or 4,
            4,
            bias=rnn.bias,
            batch_first=True,
            **({"proj_size": rnn.proj_size} if rnn.proj_size else {}),
            **({"nonlinearity": "relu"} if name == "relu" else {}),
        ).double()
        for layer in range(rnn.num_layers)
    ]
    for layer, single in enumerate(singles):
        single.load_state_dict(
            {k: rnn.state_dict()[k.replace("l0", f"l{layer}")] for k in single.state_dict()}
        )

    def size(layer, lag):
        below = x64
        for single in singles[:layer]:
            below = single(below)[0]
        early, state = singles[layer](below[:, : 6 - lag])

        def output(*state):
            later = singles[layer](below[:, 6 - lag :], state if len(state) > 1 else state[0])[0]
            hidden = torch.cat([early[:, :-1], state[0].transpose(0, 1), later], 1)
            for single in singles[layer + 1 :]:
                hidden = single(hidden)[0]
            return twin.head(hidden[:, -1]).sum()

        return sum(slope.abs().sum().item() for slope in jacobian(output, parts(state))) / 3

    result = nets.audit(model, x, y, max_lag=5)
    assert len(result.layers) == rnn.num_layers
    for layer, found in enumerate(result.layers):
        assert found.exact == pytest.approx([size(layer, lag) for lag in range(1, 6)], rel=1e-4, abs=1e-9)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_first_order_factors_of_torch_modules_are_the_jacobian_diagonal(kind):
    from learnwindow.nets.adapter.layers import torch_layer

    rnn, x = kind(2, 4).double(), torch.randn(1, 1, 2, dtype=torch.float64)
    layer = torch_layer("rnn", rnn, 0)
    state = tuple(torch.randn(1, 1, 4, dtype=torch.float64) for _ in range(1 + (kind is nn.LSTM)))
    slopes = jacobian(lambda *s: parts(rnn(x, s if len(s) > 1 else s[0])[1])[-1], state)
    diagonals = [slope.reshape(4, 4).diagonal() for slope in slopes]
    twice = [tuple(part.expand(1, 2, 4) for part in s) for s in (state, layer.step(x, state))]
    transport = layer.transport(x.expand(1, 2, 2), *twice)
    if kind is nn.LSTM:
        assert torch.allclose(transport.retention[0, 1], diagonals[1])
        assert torch.allclose(transport.rest[0, 1], diagonals[0] * transport.exit[0, 0])
    else:
        assert torch.allclose((transport.retention + transport.rest)[0, 1], diagonals[0])


@pytest.mark.parametrize("name", ["fused", "torch", "once differentiable"])
def test_evidence_equals_each_sequences_own_gradient(name, models, noise):
    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda _, x: 2 * x)
        backward = staticmethod(lambda _, slope: torch.from_numpy(2 * slope.detach().numpy()))

    model = shaken("lstm") if name == "fused" else models.Wrapped(RNNS["two layers"]())
    if name == "once differentiable":
        model.head.register_forward_pre_hook(lambda _, given: Twice.apply(given[0]))
    (x, y), lags = noise(12, 30, 2), np.array([1, 3])
    with preserved(model):
        setup = prepare(model, x, y, max_lag=3, strength=0.5)
        plant = choose_plant(setup, np.array([1.0, 0.0]))
        evidence = collect_evidence(setup, plant, lags)
        directions = Prober(setup, plant, 6, 0).lag_gradients(lags).sign().double()
    assert any("one by one" in note for note in evidence.notes) == (name == "once differentiable")
    z = torch.from_numpy(plant.innovations(x.double().numpy(), np.full(12, 30)))
    twin = copy.deepcopy(model).double()
    for row, n in enumerate(np.argsort(setup.rank).tolist()):
        for column, (lag, w) in enumerate(zip(lags, directions, strict=True)):
            own, planted = twin(x[[n]].double())[0, 3:, 0], z[n, 3 - lag : -lag]
            descent = -flat_gradient(0.5 * (y[n, 3:, 0] - own).square().mean(), twin) @ w
            shift = 0.5 * flat_gradient((planted * own).mean(), twin) @ w
            assert evidence.descent[row, column] == pytest.approx(descent.item(), rel=1e-3, abs=1e-4)
            assert evidence.shift[row, column] == pytest.approx(shift.item(), rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("name", RNNS)
def test_lag_parts_sum_to_the_gradient(name, models, noise):
    model = nn.Sequential(nn.Linear(3, 2), models.Wrapped(RNNS[name](), 2)).double()
    x, y = (part.double() for part in noise(5, 9, 3, 2))
    with preserved(model):
        setup = prepare(model, x, y, max_lag=4)
        total = sum(gradient_by_lag(setup, next(setup.batches(0, 5))))
    assert torch.allclose(total, flat_gradient(0.5 * (model(x) - y).square().sum(2).mean(), model), atol=1e-8)


@pytest.mark.parametrize("name", ["two layers", "gru without bias"])
def test_truncation_bias_equals_that_of_really_truncated_gradients(name, models, noise):
    model, (x, y) = models.Wrapped(RNNS[name]()), noise(4, 12, 2)
    result = nets.audit(model, x, y, max_lag=4)
    twin, x, y = copy.deepcopy(model).double(), x.double(), y.double()

    def bias(first_step):
        """Backpropagate the loss at each step t into the steps from `first_step(t)` on."""
        loss = 0
        for t in range(12):
            start = first_step(t)
            with torch.no_grad():
                state = twin.rnn(x[:, :start])[1] if start else None
            loss += (
                0.5 * (twin.head(twin.rnn(x[:, start : t + 1], state)[0][:, -1]) - y[:, t]).square().mean()
            )
        whole = flat_gradient(0.5 * (twin(x) - y).square().mean(), twin)
        return ((flat_gradient(loss / 12, twin) - whole).norm() / whole.norm()).item()

    split = result.truncation
    assert split.lengths == tuple(range(1, 13))
    assert split.sliding == pytest.approx(
        [bias(lambda t, k=k: max(t - k, 0)) for k in split.lengths], abs=1e-5
    )
    assert split.chunked == pytest.approx([bias(lambda t, k=k: t // k * k) for k in split.lengths], abs=1e-5)
    for scheme in ("sliding", "chunked"):
        length, biases = result.truncation_length(0.02, scheme=scheme), getattr(split, scheme)
        assert max(biases[length - 1 :]) <= 0.02 < biases[length - 2]
