import numpy as np
import pytest
import torch

from learnwindow import nets
from learnwindow.nets.auditing.gradients.projections import choose_plant, collect_evidence
from learnwindow.nets.auditing.preparation import prepare
from learnwindow.nets.net import make_net
from learnwindow.nets.training.tasks import MultiLagTask
from learnwindow.studies.paper.learnt_lags import learnt_shares, own_margins
from learnwindow.studies.paper.planted_stream import PlantedStream

LAGS = (1, 4)


def descent(net, x, y):
    """One sequence's descent direction on ½(y - ŷ)² at the anchors, by autograd."""
    loss = (y - net(x[None])[0])[max(LAGS) :].square().mean() / 2
    return -torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(net.parameters()))])


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_contributions_are_the_gradients_with_and_without_the_dependency(cell):
    net = make_net(cell, input_size=2, hidden_size=3, layer_norm=True).double()
    x, y = torch.randn(4, 9, 3, generator=torch.Generator().manual_seed(0)).double().split([2, 1], 2)
    u = torch.tensor([0.6, -0.8], dtype=torch.float64)
    stream = PlantedStream(net, u, LAGS)
    matched = stream.match(torch.optim.SGD(net.parameters(), 0.1), x.split(2))
    _, found = stream.measure(matched, [(x[:3], [0 * y[:3], y[:3]]), (x[3:], [0 * y[3:], y[3:]])], 0.7)
    limit = float(np.median(found.norm))
    net.fused = False
    absent = torch.stack([descent(net, *pair) for pair in zip(x, y, strict=True)])
    for k, lag in enumerate(LAGS):
        planted = y + 0.7 * (x @ u).roll(lag, 1)[..., None]
        present = torch.stack([descent(net, *pair) for pair in zip(x, planted, strict=True)])
        np.testing.assert_array_equal(matched[k], (present - absent).sum(0).sign())
        for evidence, cap in ((found.evidence, 1e9), (found.clipped(limit), limit)):
            before, after = (each.renorm(2, 0, cap) @ matched[k] for each in (absent, present))
            np.testing.assert_allclose(evidence.descent[:, k], before, rtol=1e-5)
            np.testing.assert_allclose(evidence.shift[:, k], after - before, rtol=1e-5, atol=1e-6)


def test_a_stream_of_the_audits_two_halves_gives_the_audits_projections():
    net = make_net("gru", input_size=1, hidden_size=4)
    x, y = torch.randn(2, 128, 12, 1, generator=torch.Generator().manual_seed(0))
    optimizer, lags = torch.optim.SGD(net.parameters(), 0.1), np.array(LAGS)
    setup = prepare(net, x, y, max_lag=max(LAGS), strength=0.7, optimizer=optimizer)
    plant = choose_plant(setup, np.ones(1), lags)
    audited = collect_evidence(setup, plant, lags)
    # The audit centres and scales its planted input, which the stream takes as it comes.
    z = torch.from_numpy(plant(x.double().numpy(), np.full(128, 12))).float()

    class Standardised(PlantedStream):
        def _weights(self, inputs):
            rows = torch.cdist(inputs[..., 0], x[..., 0]).argmin(1)
            return super()._weights(z[rows, :, None])

    stream, (first, second) = Standardised(net, torch.ones(1), LAGS), np.split(setup.rank.argsort(), 2)
    (found,) = stream.measure(stream.match(optimizer, [x[first]]), [(x[second], [y[second]])], 0.7)
    np.testing.assert_allclose(found.evidence.descent, audited.descent, rtol=1e-6)
    np.testing.assert_allclose(found.evidence.shift, audited.shift, rtol=1e-6)


def test_a_leaky_unit_spreads_a_step_over_its_whole_memory():
    """With only the read-out moving, the change is Σ λ^ℓ·z, of which lag ℓ holds (1-λ²)·λ^(2ℓ)."""
    net = make_net("const", input_size=1, hidden_size=1, retention=0.7).double()
    net.cell.weight_hh.data.zero_()
    net.cell.weight_ih.data.fill_(0.01)
    x = torch.randn(128, 200, 1, generator=torch.Generator().manual_seed(0)).double()
    matched = torch.tensor([[0, 0, 0, 1.0, 0]] * 2, dtype=torch.float64)
    focus = PlantedStream(net, torch.ones(1).double(), LAGS).focus(matched, x)
    assert focus == pytest.approx([0.51 * 0.49**lag for lag in LAGS], abs=0.01)


def test_shares_are_the_taps_of_a_filter_over_the_weights():
    task = MultiLagTask((2, 5, 7), (0.5, -0.4, 0.2), input_size=3)
    u = torch.from_numpy(task.direction)

    def model(x):
        z = (x @ u)[..., None]
        return 0.5 * z.roll(2, 1) - 0.1 * z.roll(5, 1) + 3

    batches = (torch.from_numpy(task.sample(4, 20, seed=seed)[0]) for seed in range(2))
    assert learnt_shares(model, task, batches) == pytest.approx([1, 0.25, 0], abs=1e-5)


def test_own_margins_are_an_audit_at_each_lags_weight():
    task = MultiLagTask((2, 6), (0.9, -0.2), input_size=2)
    net = make_net("gru", input_size=2, hidden_size=4, retention=0.7)
    x, y = map(torch.from_numpy, task.sample(128, 32))
    margins = own_margins(net, None, task, (x, y), error=0.05)
    for k, weight in enumerate(task.weights):
        options = {
            "lags": task.lags,
            "strength": abs(weight),
            "direction": task.direction,
            "truncation": False,
        }
        (law,) = (law for law in nets.audit(net, x, y, n=4, **options).detectability if law.alpha == 2)
        assert margins[k] == pytest.approx(law.margin[k], rel=1e-5)
