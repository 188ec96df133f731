import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from learnwindow.nets import make_net
from learnwindow.nets.cells import CELLS, Cell
from learnwindow.nets.cells.transport import Transport, first_order_envelope

every_cell = pytest.mark.parametrize("name", CELLS)
either_norm = pytest.mark.parametrize("layer_norm", [False, True])
either_route = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernel", "torch"])


def run(name, layer_norm, *, recurrent_scale=1.0, own_reset_only=False):
    torch.manual_seed(0)
    cell = make_net(name, input_size=3, hidden_size=5, layer_norm=layer_norm).cell.double()
    for weight in cell.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    cell.weight_hh.data *= recurrent_scale
    if own_reset_only and name == "gru":
        cell.weight_hh.data[cell.rows["reset"]] *= torch.eye(5)
    x = torch.randn(1, 9, 3, dtype=torch.float64)
    current = cell.record(x).states
    return cell, x, tuple(torch.cat([0 * part[:, :1], part[:, :-1]], 1) for part in current), current


@every_cell
@either_norm
def test_closed_forms_agree_with_the_generic_route(name, layer_norm):
    """The paper leaves out a unit's paths through the reset gates of the others, so the GRU here has none."""
    cell, *states = run(name, layer_norm, own_reset_only=True)
    closed, generic = cell.transport(*states), Cell.transport(cell, *states)
    for factor in ("retention", "rest", "exit"):
        torch.testing.assert_close(getattr(closed, factor), getattr(generic, factor), atol=1e-13, rtol=0)


def test_the_grus_extra_factors_are_its_gates():
    cell, x, previous, current = run("gru", False)
    gates, extra = cell.gates(x, previous), cell.transport(x, previous, current).extra
    torch.testing.assert_close(extra["reset_product"], gates["reset"])
    torch.testing.assert_close(extra["mixed_product"], (1 - gates["update"]) * gates["reset"])


def errors_against_the_dense_jacobian(name, layer_norm, scale, *, hold_output=False, lag=6):
    cell, x, previous, current = run(name, layer_norm, recurrent_scale=scale)
    start = 8 - lag

    def last_h(memory):
        state = (memory,)
        if name == "lstm":  # That step's h follows its c.
            output = cell.gates(x, previous)["output"][0, start]
            state = (output * torch.tanh(memory), memory)
        for step in range(start + 1, 9):
            state = cell.step(x[0, step], state)
        if hold_output:
            return cell.gates(x, previous)["output"][0, 8] * torch.tanh(state[1])
        return state[0]

    exact = torch.autograd.functional.jacobian(last_h, current[-1][0, start]).diagonal().abs().numpy()
    transport, anchors = cell.transport(x, previous, current), torch.arange(9)[None] == 8
    sums = first_order_envelope(transport, torch.ones_like(current[0]), [lag], anchors)
    return [np.linalg.norm(sums[part][0] - exact) for part in ("gate_product", "first_order")]


@pytest.mark.parametrize("name", ["const", "shared", "diag", "gru"])
@either_norm
def test_the_first_order_error_is_quadratic_in_the_recurrent_weights_but_for_layer_norm(name, layer_norm):
    """The published slope takes layer norm for the identity, which is an error of first order."""
    large, small = (errors_against_the_dense_jacobian(name, layer_norm, scale) for scale in (1e-3, 1e-4))
    assert np.log10(large) - np.log10(small) == pytest.approx([1, 1 if layer_norm else 2], abs=0.02)


def test_the_lstms_error_is_quadratic_but_for_the_last_output_gate():
    """The published factor leaves out the path through o_t, which is of first order."""
    large, small = (errors_against_the_dense_jacobian("lstm", False, scale)[1] for scale in (1e-3, 1e-4))
    assert np.log10(large / small) == pytest.approx(1, abs=0.05)
    large, small = (
        errors_against_the_dense_jacobian("lstm", False, scale, hold_output=True)[1] for scale in (1e-3, 1e-4)
    )
    assert np.log10(large / small) == pytest.approx(2, abs=0.02)


def by_the_definition(transport, rates, lags, anchors):
    a, r, rates = (factor.double().numpy() for factor in (transport.retention, transport.rest, rates))
    sums = {}
    for sequence, t in anchors.nonzero().tolist():
        for row, lag in enumerate(lags):
            steps = sequence, slice(t - lag + 1, t + 1)
            exit = 1 if transport.exit is None else transport.exit[sequence, t].double().numpy()
            first_order = exit * a[steps].prod(0) * (1 + (r[steps] / a[steps]).sum(0))
            extra = {name: factor[steps].double().numpy().prod(0) for name, factor in transport.extra.items()}
            parts = {"total": first_order + sum(extra.values()), "gate_product": a[steps].prod(0)}
            for name, part in (parts | {"first_order": first_order} | extra).items():
                sums.setdefault(name, np.zeros((len(lags), a.shape[2])))[row] += abs(
                    rates[sequence, t - lag] * part
                )
    return sums


@either_route
@given(
    batch=st.integers(1, 19),
    units=st.integers(1, 40),
    lags=st.lists(st.integers(0, 55), min_size=1, max_size=4),
    extras=st.integers(0, 2),
    exits=st.booleans(),
)
def test_the_envelope_is_its_definition(dtype, batch, units, lags, extras, exits):
    torch.manual_seed(0)
    a, r, e, rates, *more = torch.randn(4 + extras, batch, max(lags) + 6, units, dtype=dtype)
    transport = Transport(a, r, e if exits else None, dict(zip("xy", more, strict=False)))
    anchors = (torch.rand(a.shape[:2]) < 0.5) & (torch.arange(a.shape[1]) >= max(lags))
    anchors[0, -1] = True
    found, expected = (f(transport, rates, lags, anchors) for f in (first_order_envelope, by_the_definition))
    assert list(found) == list(expected)
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-8)


@either_route
def test_products_far_below_float32s_range_are_kept(dtype):
    half = torch.full((1, 501, 2), 0.5, dtype=dtype)
    sums = first_order_envelope(
        Transport(half, 0 * half), 2 * half, [500], torch.ones(1, 501, dtype=torch.bool)
    )
    assert (sums["total"] == 0.5**500).all()


@either_route
def test_a_retention_of_zero_needs_no_division(dtype):
    ones = torch.ones(1, 3, 1, dtype=dtype)
    sums = first_order_envelope(
        Transport(0 * ones, ones / 4), ones, [0, 1, 2], torch.ones(1, 3, dtype=torch.bool)
    )
    assert sums["total"].ravel().tolist() == [1, 0.25, 0]


@pytest.mark.parametrize("lags", [[], [-1], [3]])
def test_lags_outside_the_sequence_are_refused(lags):
    ones = torch.ones(1, 3, 1)
    with pytest.raises(ValueError, match="from 0 to 2"):
        first_order_envelope(Transport(ones, ones), ones, lags, torch.ones(1, 3, dtype=torch.bool))
