import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian, jvp

from learnwindow.nets.cells import CELLS
from learnwindow.nets.net import make_net
from learnwindow.studies.paper.estimator import matched_products, paper_statistic, random_direction
from learnwindow.studies.paper.results import PaperStatistic

LAGS, LENGTH, UNITS = (1, 2, 4), 7, 3


def random_net(cell, layer_norm=False):
    net = make_net(cell, input_size=2, hidden_size=UNITS, layer_norm=layer_norm, retention=0.7).double()
    generator = torch.Generator().manual_seed(1)
    for parameter in net.parameters():
        parameter.data += 0.4 * torch.randn(parameter.shape, generator=generator, dtype=torch.float64)
    return net


def sequences(count, length=LENGTH):
    generator = torch.Generator().manual_seed(2)
    return torch.randn(count, length, 3, generator=generator, dtype=torch.float64).split([2, 1], 2)


def step_factors(cell, x, state, exit):
    """a from the gates, and r from the diagonal of the step's dense Jacobian."""
    gates = {name: gate[0] for name, gate in cell.gates(x, state).items()}
    diagonal = jacobian(lambda h: cell.step(x, (h[None], *state[1:]))[-1][0], state[0][0]).diagonal()
    if cell.name == "lstm":
        return gates["forget"], diagonal * exit, gates
    return 1 - gates["update"], diagonal - (1 - gates["update"]), gates


def by_the_formula(net, rows, tangent, x, y):
    """ψ of one sequence, term by term, with every derivative from autograd."""
    cell, names = net.cell, list(tangent)
    cell.fused = False
    _, v = jvp(
        lambda *weights: torch.func.functional_call(cell, dict(zip(names, weights, strict=True)), (x[None],)),
        tuple(cell.parameters()),
        tuple(tangent.values()),
    )
    states, factors, exits = [cell.initial_state(x[None])], [], [torch.zeros(UNITS)]
    for x_t in x[:, None]:
        factors.append(step_factors(cell, x_t, states[-1], exits[-1]))
        states.append(cell.step(x_t, states[-1]))
        lstm = cell.name == "lstm"
        exits.append(factors[-1][2]["output"] / states[-1][1][0].cosh() ** 2 if lstm else 1)

    def term(t, lag):
        steps = factors[t - lag + 1 : t + 1]
        a, r = (torch.stack([step[k] for step in steps]) for k in (0, 1))
        gamma = exits[t + 1] * a.prod(0) * (1 + (r / a).sum(0))
        if cell.name == "gru":
            reset = torch.stack([step[2]["reset"] for step in steps])
            gamma = gamma + reset.prod(0) + (a * reset).prod(0)
        entering = states[t - lag][0][0].square()
        rate = rows @ entering / entering.sum() if entering.any() else rows.mean(1)
        delta = jacobian(lambda h: ((y[t] - net.readout(h)) ** 2).sum() / 2, states[t + 1][0][0])
        return (rate * gamma * delta * v[0, t - lag]).sum().item()

    return [np.mean([term(t, lag) for t in range(max(LAGS), LENGTH)]) for lag in LAGS]


@pytest.mark.parametrize(("cell", "layer_norm"), [*((cell, False) for cell in CELLS), ("lstm", True)])
def test_psi_follows_its_formula(cell, layer_norm):
    net, (x, y) = random_net(cell, layer_norm), sequences(2)
    rows = torch.arange(1.0, 10, dtype=torch.float64).view(UNITS, UNITS)
    tangent = random_direction(net.cell, seed=0)
    found = matched_products(net, rows, tangent, x, y, LAGS)
    assert sum(part.square().sum() for part in tangent.values()) == pytest.approx(1)
    expected = [by_the_formula(net, rows, tangent, *pair) for pair in zip(x, y, strict=True)]
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-10)


def test_no_sign_is_flipped_so_batches_change_nothing():
    net, (x, y) = random_net("diag"), sequences(40)
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    whole = paper_statistic(net, optimizer, [(x, y)], LAGS)
    parts = paper_statistic(net, optimizer, zip(x.split(4), y.split(4), strict=True), LAGS)
    mirrored = paper_statistic(net, optimizer, [(x, 2 * net(x).detach() - y)], LAGS)
    assert parts.mean == pytest.approx(whole.mean)
    assert mirrored.mean == pytest.approx([-mean for mean in whole.mean])


def test_the_window_follows_the_threshold_and_kappa():
    statistic = PaperStatistic(
        (2, 4, 8, 16), (1.0, -0.5, 0.1, 9.0), (2.0, 1.5, 2.0, 0.9), (1.0, 1.0, 1.0, 1.0)
    )
    assert statistic.required() == pytest.approx((400, 64_000, 40_000, None))
    assert [statistic.window(n).lag for n in (399, 401, 40_001)] == [0, 2, 8]
    assert statistic.window(399).status == "none"
    assert statistic.window(1, threshold=0.1).status == "at_least"
