import contextlib
import copy
import ctypes
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import types
from numba.core import caching
from torch import nn

from learnwindow.nets import make_net
from learnwindow.nets.cells import CELLS, ReferenceTape
from learnwindow.nets.cells.transport import Transport, first_order_envelope
from learnwindow.nets.kernels.cpu import compiling, memory, threads
from learnwindow.nets.kernels.cpu.passes import KernelTape

every_cell = pytest.mark.parametrize("name", CELLS)
either_norm = pytest.mark.parametrize("layer_norm", [False, True])


def case(name, batch=3, length=5, inputs=3, units=7, *, outputs=2, layer_norm=False):
    """A net with no weight at its initial zero, and its input."""
    torch.manual_seed(0)
    net = make_net(name, input_size=inputs, hidden_size=units, output_size=outputs, layer_norm=layer_norm)
    for weight in net.parameters():
        weight.data += 0.3 * torch.randn_like(weight) / units**0.5
    return net, torch.randn(batch, length, inputs)


def assert_near(found, exact, tolerance=2e-5):
    """Relative to the largest element of each tensor."""
    if isinstance(exact, dict):
        assert list(found) == list(exact)
        found, exact = found.values(), exact.values()
    for a, b in zip(found, exact, strict=True):
        torch.testing.assert_close(a.double(), b.double(), rtol=0, atol=tolerance * b.abs().max().item())


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def outputs_and_gradients(net, x):
    x = x.detach().requires_grad_()
    y = net(x)
    return [y.detach(), *torch.autograd.grad(y, [x, *net.parameters()], 1 + y.detach())]


def check_against_float64(net, x):
    exact, d_hidden = copy.deepcopy(net).double(), torch.randn(*x.shape[:2], net.cell.hidden_size)
    assert_near(outputs_and_gradients(net, x), outputs_and_gradients(exact, x.double()))
    tape, reference = net.cell.record(x), exact.cell.record(x.double())
    assert (type(tape), type(reference)) == (KernelTape, ReferenceTape)
    assert_near(tape.states, reference.states)
    assert_near(tape.adjoints(d_hidden), reference.adjoints(d_hidden.double()))
    for each in (False, True):
        assert_near(
            tape.gradients(d_hidden, per_sequence=each),
            reference.gradients(d_hidden.double(), per_sequence=each),
        )
    with torch.no_grad():
        assert_same(net.cell(x), tape.states[0])


@contextlib.contextmanager
def thread_count(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@every_cell
@either_norm
def test_kernels_match_float64_over_several_chunks_spans_and_panels(name, layer_norm):
    check_against_float64(*case(name, 27, 70, 18, 67, layer_norm=layer_norm))


@settings(max_examples=60)
@given(
    name=st.sampled_from(list(CELLS)),
    sizes=st.tuples(st.integers(1, 30), st.integers(1, 9), st.integers(1, 70), st.integers(1, 70)),
    outputs=st.integers(1, 70),
    layer_norm=st.booleans(),
)
def test_kernels_match_float64_at_any_size(name, sizes, outputs, layer_norm):
    # Normalising two or three numbers is ill-conditioned in any precision.
    check_against_float64(*case(name, *sizes, outputs=outputs, layer_norm=layer_norm and sizes[3] > 3))


def test_kernels_match_float64_where_the_weights_outgrow_the_cache():
    check_against_float64(*case("lstm", 45, 4, 3, 200))


def test_activations_are_accurate_relative_to_their_values():
    """One step from zero gives sigmoid(x[0])·tanh(x[1])."""
    cell = make_net("diag", input_size=2, hidden_size=1).cell
    cell.weight_ih.data, cell.bias.data = torch.tensor([[0.0, 1.0], [1.0, 0.0]]), torch.zeros(2)
    sizes = torch.cat([torch.logspace(-12, 1, 200), torch.tensor([1e3, 1e30])])
    x = torch.cartesian_prod(torch.linspace(-20, 100, 241), torch.cat([sizes, -sizes]))
    exact = torch.sigmoid(x[:, 0].double()) * torch.tanh(x[:, 1].double())
    torch.testing.assert_close(cell(x[:, None]).ravel().double(), exact, rtol=2e-6, atol=0)


@every_cell
def test_a_nan_shows_in_its_own_sequence_only(name):
    net, x = case(name)
    x[1, 2, 0] = torch.nan
    expected = torch.zeros(3, 5, 2, dtype=torch.bool)
    expected[1, 2:] = True
    assert torch.equal(net(x).isnan(), expected)


@pytest.mark.parametrize("name", ["shared", "gru", "lstm"])
def test_what_reused_memory_held_does_not_matter(name):
    net, x = case(name, 29, 250, 3, 37, layer_norm=True)
    expected = outputs_and_gradients(net, x)
    assert memory._spare
    for block in memory._spare:
        block.fill(np.nan)
    memory.scratch(1).fill_(torch.nan)
    assert_same(outputs_and_gradients(net, x), expected)


def test_a_buffer_is_not_reused_while_a_view_of_it_lives():
    view = memory.empty(2**19).fill_(1)[5:9]
    memory.empty(2**19).fill_(2)
    assert (view == 1).all()


def everything(net, x):
    tape, anchors = net.cell.record(x), torch.ones(x.shape[:2], dtype=torch.bool)
    h = tape.states[0]
    envelope = first_order_envelope(Transport(h, h), h, [1, 5], anchors)
    return outputs_and_gradients(net, x), tape.gradients(h, per_sequence=True), tape.adjoints(h), envelope


@every_cell
def test_results_are_identical_for_any_number_of_threads(name, monkeypatch):
    net, x = case(name, 61, 70, 4, 32, outputs=1, layer_norm=True)
    with thread_count(1):
        expected = everything(net, x)
    for count in (2, 3):
        with thread_count(count):
            assert_same(everything(net, x), expected)
    monkeypatch.setattr(threads, "_openmp", None)
    with thread_count(3):
        assert_same(everything(net, x), expected)


def test_python_threads_can_run_kernels_at_once():
    cases = [case(name, 30, 300, 3, 33) for name in CELLS]
    expected = [outputs_and_gradients(*each) for each in cases]
    with thread_count(2), ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(lambda each: outputs_and_gradients(*each), 3 * cases)), 3 * expected)


def test_a_spawned_process_gives_the_same_result():
    net, x = case("gru", 30)
    expected = net(x).detach()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(pool.submit(net.requires_grad_(False), x).result(), expected)


def test_a_net_that_has_run_can_be_copied_and_pickled():
    net, x = case("lstm")
    expected = net(x)
    assert_same(pickle.loads(pickle.dumps(net))(x), expected)


def test_a_fading_gradient_skips_denormals_and_the_caller_keeps_them():
    cell = make_net("const", input_size=1, hidden_size=1, retention=0.5).cell
    cell.weight_hh.data.zero_()
    d_hidden = torch.zeros(1, 160, 1)
    d_hidden[0, -1] = 1
    (adjoint,) = cell.record(torch.zeros(1, 160, 1)).adjoints(d_hidden)
    by_lag = adjoint.ravel().flip(0).tolist()
    assert by_lag[:127] == [0.5**lag for lag in range(127)]
    if threads.X86:
        assert by_lag[127:] == [0.0] * 33
    assert np.float32(1e-38) / np.float32(100) > 0


def test_a_tape_keeps_the_weights_that_it_was_recorded_with():
    net, x = case("gru")
    tape = net.cell.record(x)
    d_hidden = tape.states[0].clone()
    expected = tape.gradients(d_hidden)
    net.cell.weight_hh.data.zero_()
    tape.states[0].zero_()
    assert_same(tape.gradients(d_hidden), expected)


def test_strided_tensors_are_read_correctly():
    net, x = case("lstm")
    expected = outputs_and_gradients(net, x)
    net.cell.weight_hh.data = net.cell.weight_hh.data.T.contiguous().T
    assert_same(outputs_and_gradients(net, x.permute(2, 1, 0).contiguous().permute(2, 1, 0)), expected)
    tape = net.cell.record(x)
    assert_same(tape.gradients(torch.ones(1).expand(3, 5, 7)), tape.gradients(torch.ones(3, 5, 7)))


def test_a_derivative_that_torch_knows_to_be_zero_has_no_memory_to_read():
    net, x = case("gru")
    (net(x).sgn().sum() + net.cell(x).sgn().sum()).backward()
    assert not any(weight.grad.any() for weight in net.parameters())


def test_tensors_that_do_not_fit_never_reach_a_kernel():
    net, x = case("gru")
    with pytest.raises(ValueError, match=r"d_hidden must have the shape \(3, 5, 7\)"):
        net.cell.record(x).gradients(torch.zeros(3, 5, 6))
    with pytest.raises(ValueError, match="weight_ih must be float32"):
        copy.deepcopy(net).double()(x)
    net.cell.weight_hh = nn.Parameter(torch.zeros(2, 2))
    with pytest.raises(ValueError, match="weight_hh"):
        net(x)


def test_an_empty_batch_gives_an_empty_result():
    net, x = case("gru")
    assert net(x[:0]).shape == (0, 5, 2)


def test_hooks_on_the_readout_still_run():
    net, x = case("gru")
    net.readout.register_forward_hook(lambda layer, inputs, output: torch.zeros_like(output))
    assert not net(x).any()


def second_derivatives(net, x):
    first = torch.autograd.grad(net(x).square().sum(), list(net.parameters()), create_graph=True)
    return torch.autograd.grad(sum(each.square().sum() for each in first), list(net.parameters()))


@pytest.mark.parametrize(
    "derive",
    [
        second_derivatives,
        lambda net, x: [torch.autograd.functional.jacobian(net, x, vectorize=True)],
        lambda net, x: [torch.func.jacrev(net)(x)],
        lambda net, x: [torch.func.vmap(net)(x[None])],
    ],
    ids=["second", "batched", "jacrev", "vmap"],
)
def test_what_the_kernels_cannot_do_falls_back_to_the_step(derive):
    net, x = case("gru", layer_norm=True)
    found = derive(net, x)
    net.fused = False
    assert type(net.cell.record(x)) is ReferenceTape
    assert_near(found, derive(net, x))


def add_one(counter):
    counter[0] += 1


def test_kernels_compile_where_no_cache_can_be_written_and_say_so_once(monkeypatch, caplog):
    def refuse(self):
        raise PermissionError("read-only file system")

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    monkeypatch.setattr(compiling._ANNOUNCER, "told", False)
    counter = ctypes.c_int64(40)
    for _ in range(2):
        threads.launch(compiling.Kernel(add_one, (types.CPointer(types.int64),)), counter, 1)
    assert counter.value == 42
    assert caplog.text.count("is compiling kernels") == 1
