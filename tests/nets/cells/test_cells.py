import numpy as np
import pytest
import torch
from torch import nn

from learnwindow.nets import make_net
from learnwindow.nets.cells import CELLS, Cell
from learnwindow.nets.net import RecurrentNet

every_cell = pytest.mark.parametrize("name", CELLS)
either_norm = pytest.mark.parametrize("layer_norm", [False, True])


def trained_looking(name, layer_norm=False):
    """In double precision, and with no weight at its initial zero."""
    torch.manual_seed(0)
    cell = make_net(name, input_size=3, hidden_size=5, layer_norm=layer_norm).cell.double()
    for weight in cell.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    return cell, torch.randn(2, 6, 3, dtype=torch.float64)


def by_the_formulas(cell, sequence):
    weights = {name: weight.detach().numpy() for name, weight in cell.named_parameters()}

    def drive(block, x, h):
        rows = slice(5 * block, 5 * block + 5)
        return weights["weight_ih"][rows] @ x + weights["weight_hh"][rows] @ h + weights["bias"][rows]

    def gate(block, x, h):
        return 1 / (1 + np.exp(-drive(block, x, h)))

    def candidate(x, h):
        p = drive(0, x, h)
        if "norm.weight" in weights:
            p = weights["norm.weight"] * (p - p.mean()) / np.sqrt(p.var() + 1e-5) + weights["norm.bias"]
        return np.tanh(p)

    h = c = np.zeros(5)
    for x in sequence:
        if cell.name == "lstm":
            c = gate(1, x, h) * c + gate(2, x, h) * candidate(x, h)
            h = gate(3, x, h) * np.tanh(c)
        else:
            s = 0.1 if cell.name == "const" else gate(1, x, h)
            h = (1 - s) * h + s * candidate(x, gate(2, x, h) * h if cell.name == "gru" else h)
        yield h


@every_cell
@either_norm
def test_steps_follow_the_formulas(name, layer_norm):
    cell, x = trained_looking(name, layer_norm)
    expected = [list(by_the_formulas(cell, sequence)) for sequence in x.numpy()]
    np.testing.assert_allclose(cell(x).detach(), expected, atol=1e-13)


def test_lstm_is_torchs_lstm():
    cell, x = trained_looking("lstm")
    peer = nn.LSTM(3, 5, batch_first=True).double()
    for name in ("weight_ih", "weight_hh", "bias"):
        g, f, i, o = getattr(cell, name).data.chunk(4)
        getattr(peer, "bias_ih_l0" if name == "bias" else f"{name}_l0").data = torch.cat([i, f, g, o])
    peer.bias_hh_l0.data.zero_()
    torch.testing.assert_close(cell(x), peer(x)[0])


@every_cell
@pytest.mark.parametrize("retention", [0.3, 0.95])
def test_every_cell_starts_with_the_same_retention(name, retention):
    torch.manual_seed(0)
    cell, x = make_net(name, input_size=3, hidden_size=5, retention=retention).cell, torch.randn(2, 4, 3)
    state = tuple(torch.randn(2, 4, 5) for _ in range(cell.state_parts))
    torch.testing.assert_close(cell.transport(x, state, state).retention, torch.full((2, 4, 5), retention))


def test_weights_start_orthogonal_except_the_retention_gates():
    candidate, forget, write, output = make_net("lstm", input_size=3, hidden_size=5).cell.weight_hh.chunk(4)
    for block in (candidate, write, output):
        torch.testing.assert_close(block @ block.T, torch.eye(5))
    assert not forget.any()
    assert not torch.equal(write, output)


def test_the_seed_alone_fixes_the_weights():
    def weights(seed):
        return nn.utils.parameters_to_vector(
            make_net("gru", input_size=3, hidden_size=5, seed=seed).parameters()
        )

    before, first = torch.get_rng_state(), weights(1)
    assert torch.equal(before, torch.get_rng_state())
    torch.rand(1)
    assert torch.equal(first, weights(1))
    assert not torch.equal(first, weights(2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cell": "rnn"}, "const, shared, diag, gru, lstm"),
        ({"hidden_size": 0}, "hidden_size"),
        ({"input_size": 2.5}, "input_size"),
        ({"output_size": -1}, "output_size"),
        ({"retention": 1.0}, "retention"),
        ({"seed": -1}, "seed"),
        ({"hidden_size": 1, "layer_norm": True}, "2 or more"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        make_net(**{"cell": "gru", "input_size": 3, "hidden_size": 5} | change)


@pytest.mark.parametrize("shape", [(6, 3), (2, 6, 4), (2, 0, 3)])
def test_inputs_of_the_wrong_shape_are_refused(shape):
    with pytest.raises(ValueError, match=r"\(batch, time, 3\)"):
        make_net("gru", input_size=3, hidden_size=5)(torch.zeros(shape))


@pytest.mark.parametrize(("name", "expected"), [("const", 0), ("shared", 0), ("diag", 0.5), ("lstm", 1.5)])
def test_unit_rows_average_the_square_blocks(name, expected):
    cell = make_net(name, input_size=3, hidden_size=5).cell
    block_of_row = (torch.arange(len(cell.weight_hh)) // 5).float()[:, None].expand(-1, 5)
    assert torch.equal(cell.unit_rows(block_of_row), torch.full((5, 5), float(expected)))


@every_cell
def test_the_reference_tape_gives_autograds_gradients(name):
    cell, x = trained_looking(name, layer_norm=True)
    d_hidden, weights = torch.randn(2, 6, 5, dtype=torch.float64), dict(cell.named_parameters())
    with torch.no_grad():
        tape = cell.record(x)
        summed, each = tape.gradients(d_hidden), tape.gradients(d_hidden, per_sequence=True)
    for row in range(2):
        alone = torch.autograd.grad(cell(x[row, None]), list(weights.values()), d_hidden[row, None])
        torch.testing.assert_close(
            {k: v[row] for k, v in each.items()}, dict(zip(weights, alone, strict=True))
        )
    torch.testing.assert_close(summed, {k: v.sum(0) for k, v in each.items()})


def test_adjoints_treat_h_and_c_as_separate_variables():
    cell, x = trained_looking("lstm")
    d_hidden, tape = torch.randn(2, 6, 5, dtype=torch.float64), cell.record(x)
    start = state = tuple(part[:, 2].clone().requires_grad_() for part in tape.states)
    loss = (state[0] * d_hidden[:, 2]).sum()
    for step in range(3, 6):
        state = cell.step(x[:, step], state)
        loss = loss + (state[0] * d_hidden[:, step]).sum()
    torch.testing.assert_close([a[:, 2] for a in tape.adjoints(d_hidden)], torch.autograd.grad(loss, start))


def test_a_new_cell_needs_only_a_step():
    class Halving(Cell):
        def step(self, x, state):
            return (0.5 * state[0] + self.affine("candidate", x, state[0]),)

    torch.manual_seed(0)
    net, x = RecurrentNet(Halving(3, 5)), torch.randn(2, 6, 3)
    assert net(x).shape == (2, 6, 1)
    states = net.cell.record(x).states
    transport = net.cell.transport(x, states, states)
    assert (transport.retention == 0.5).all()
    torch.testing.assert_close(transport.rest, net.cell.weight_hh.diagonal().expand(2, 6, 5))


def test_a_subclass_runs_its_own_step_and_not_its_parents_kernel():
    class Counting(CELLS["gru"]):
        def step(self, x, state):
            return (state[0] + 1,)

    assert Counting(3, 5)(torch.zeros(1, 4, 3))[0, :, 0].tolist() == [1, 2, 3, 4]
