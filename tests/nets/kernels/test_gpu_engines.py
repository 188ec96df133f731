"""The Triton kernels and the CUDA graphs against autograd in float64, and the choice between them.

With a GPU, all of this runs on it. Without one, the graphs are imitated on the CPU, and the tests of the kernels
run in the process that test_gpu_interpreter.py starts, in Triton's interpreter.
"""

import copy
import os
import sys
import threading
import warnings
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

from learnwindow.nets.cells import CELLS, ReferenceTape
from learnwindow.nets.kernels import gpu
from learnwindow.nets.kernels.gpu import graphs, self_check
from learnwindow.nets.kernels.gpu.engine import EngineTape, differentiable

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = torch.device("cuda", 0) if torch.cuda.is_available() and not INTERPRETED else torch.device("cpu")
ON_GPU = DEVICE.type == "cuda"

needs_cuda = pytest.mark.skipif(not ON_GPU, reason="needs CUDA")
pytestmark = pytest.mark.filterwarnings("error:.*can't be used on:RuntimeWarning")


def why_no_kernels():
    if not (ON_GPU or INTERPRETED):
        return "needs CUDA or Triton's interpreter"
    try:
        self_check.require_triton()
    except ImportError as error:
        return f"no kernels: {error}"
    return ""


needs_kernels = pytest.mark.skipif(bool(why_no_kernels()), reason=why_no_kernels())


class RecordedGraph(TorchDispatchMode):
    """Like a CUDA graph, it repeats the captured operations on the same memory, and runs no other Python."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        assert not isinstance(result, bool | int | float), f"{operation} would make the host wait"
        if not operation.is_view:
            self.operations.append((operation, args, kwargs or {}, result))
        return result

    def replay(self):
        for operation, args, kwargs, result in self.operations:
            for kept, new in zip(tree_leaves(result), tree_leaves(operation(*args, **kwargs)), strict=True):
                if kept is not None:
                    kept.data.copy_(new)

    def pool(self):
        return None


@contextmanager
def recording(graph, **options):
    with graph:
        yield


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    monkeypatch.setattr(self_check, "_verdicts", {})
    monkeypatch.setattr(self_check, "_reported", set())
    monkeypatch.setattr(graphs, "_shelves", {})
    if not ON_GPU:
        stream = type("Stream", (), {"device": DEVICE})()
        monkeypatch.setattr(graphs, "STEPS", 4)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda device=None: stream)
        monkeypatch.setattr(torch.cuda, "Stream", lambda device: SimpleNamespace())
        monkeypatch.setattr(torch.cuda, "stream", nullcontext)
        monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
        monkeypatch.setattr(torch.cuda, "graph", recording)


def kernels_for(cell, x):
    from learnwindow.nets.kernels.gpu.launching import Kernels

    return Kernels(cell)


@pytest.fixture(
    params=[pytest.param(kernels_for, id="kernels", marks=needs_kernels), pytest.param(None, id="graphs")]
)
def engine_for(request):
    return request.param or graphs.graphed_steps


def draw(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(DEVICE)


def make_cell(name, units=5, layer_norm=False):
    """A cell none of whose weights is at a value that could hide a mistake."""
    generator = torch.Generator().manual_seed(1)
    cell = CELLS[name](3, units, layer_norm=layer_norm, retention=0.8, generator=generator)
    for weight in cell.parameters():
        weight.data += torch.randn(weight.shape, generator=generator) / (2 * weight.shape[-1] ** 0.5)
    return cell.to(DEVICE)


def exact(thing):
    return (thing.detach() if torch.is_tensor(thing) else copy.deepcopy(thing)).to("cpu", torch.float64)


def assert_matches(found, expected, tolerance=1e-5):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        assert (exact(ours) - theirs).abs().max() <= tolerance * theirs.abs().max()


def with_gradients(run, cell, x, d_hidden):
    x = x.clone().requires_grad_()
    hidden = run(x)
    return hidden, *torch.autograd.grad(hidden, [x, *cell.parameters()], d_hidden)


def by_autograd(cell, x, d_hidden):
    reference = exact(cell)
    return with_gradients(reference.unroll, reference, exact(x), exact(d_hidden))


def assert_tape_matches(tape, cell, x, tolerance=1e-5):
    """Each sequence's gradient is compared with autograd on that sequence alone."""
    d_hidden = draw(*tape.states[0].shape, seed=2)
    reference = ReferenceTape(exact(cell), exact(x))
    assert_matches(tape.states, reference.states, tolerance)
    assert_matches(tape.adjoints(d_hidden), reference.adjoints(exact(d_hidden)), tolerance)
    each = [by_autograd(cell, x[[row]], d_hidden[[row]])[2:] for row in range(len(x))]
    found = tape.gradients(d_hidden, per_sequence=True)
    assert list(found) == list(dict(cell.named_parameters()))
    assert_matches(found.values(), [torch.stack(part) for part in zip(*each, strict=True)], tolerance)


SIZES = [
    ("const", 1, False),
    ("const", 33, True),
    ("shared", 16, False),
    ("shared", 7, True),
    ("diag", 64, False),
    ("diag", 19, True),
    ("gru", 100, False),
    ("gru", 12, True),
    ("lstm", 21, False),
    ("lstm", 128, True),
]


@pytest.mark.parametrize(("name", "units", "layer_norm"), SIZES)
def test_every_pass_matches_autograd(engine_for, name, units, layer_norm):
    cell, length = make_cell(name, units, layer_norm), 3 if INTERPRETED else 2 * graphs.STEPS + 1
    x, d_hidden = draw(length, 2, 3).transpose(0, 1), draw(length, 2, units, seed=1).transpose(0, 1)
    engine = engine_for(cell, x)
    found = with_gradients(lambda x: differentiable(engine, cell, x), cell, x, d_hidden)
    assert_matches(found, by_autograd(cell, x, d_hidden))
    assert_tape_matches(EngineTape(engine, cell, x), cell, x)


def test_passes_may_interleave_while_the_weights_change(engine_for):
    cell, first, second, d_hidden = make_cell("gru"), draw(1, 2, 3), draw(1, 2, 3, seed=1), draw(1, 2, 5)
    engine, before = engine_for(cell, first), copy.deepcopy(cell)
    tape = EngineTape(engine, cell, first)
    torch.nn.utils.vector_to_parameters(
        -torch.nn.utils.parameters_to_vector(cell.parameters()), cell.parameters()
    )
    pending = [differentiable(engine, cell, x) for x in (first, second)]
    for x, hidden in zip((first, second), pending, strict=True):
        expected, _, *gradients = by_autograd(cell, x, d_hidden)
        found = torch.autograd.grad(hidden.mul_(1), list(cell.parameters()), d_hidden)
        assert_matches([hidden, *found], [expected, *gradients])
    assert_matches(tape.gradients(d_hidden).values(), by_autograd(before, first, d_hidden)[2:])
    with pytest.raises(ValueError, match="d_hidden must have the shape"):
        tape.adjoints(d_hidden[:, :1])


def test_one_step_without_gradients_under_autocast(engine_for):
    cell, x = make_cell("lstm", layer_norm=True), draw(2, 1, 3)
    with torch.inference_mode(), torch.autocast(DEVICE.type):
        hidden = differentiable(engine_for(cell, x), cell, x)
    assert_matches([hidden], [exact(cell).unroll(exact(x))])


def test_gradients_can_be_differentiated_again(engine_for):
    def curvature(run, cell, x):
        (slope,) = torch.autograd.grad(run(x).square().sum(), cell.weight_hh, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), list(cell.parameters()))

    cell, x = make_cell("diag", layer_norm=True), draw(1, 3, 3)
    engine, reference = engine_for(cell, x), exact(cell)
    found = curvature(lambda x: differentiable(engine, cell, x), cell, x)
    assert_matches(found, curvature(reference.unroll, reference, exact(x)), 1e-4)


@needs_kernels
def test_kernels_keep_the_relative_accuracy_of_tanh():
    cell = CELLS["const"](1, 128, retention=0.5, generator=torch.Generator()).to(DEVICE)
    drives = torch.cat([torch.logspace(-30, 30, 32), torch.linspace(0.01, 4, 96)])
    cell.weight_ih.data = drives[:, None].to(DEVICE)
    x = torch.tensor([1.0, -1.0, torch.nan], device=DEVICE).view(3, 1, 1)
    (hidden,), _ = kernels_for(cell, x).forward(x, [weight.data for weight in cell.parameters()], keep=False)
    expected = torch.tanh(exact(x) * exact(drives)) / 2
    torch.testing.assert_close(exact(hidden), expected, rtol=5e-7, atol=0, equal_nan=True)


@needs_kernels
def test_kernels_check_themselves_once_and_leave_no_trace(monkeypatch):
    checks, check = [], self_check._check
    monkeypatch.setattr(self_check, "_check", lambda *given: checks.append(given) or check(*given))
    cell, x, d_hidden = make_cell("const", 2, layer_norm=True), draw(1, 2, 3), draw(1, 2, 2)
    generators = [torch.default_generator, *torch.cuda.default_generators]
    before = [generator.get_state() for generator in generators]
    with torch.inference_mode(), torch.autocast(DEVICE.type):
        assert type(gpu.choose_engine(cell, x)).__name__ == "Kernels"
    assert_matches([gpu.hidden_states(cell, x)], by_autograd(cell, x, d_hidden)[:1], 1e-4)
    assert len(checks) == 1
    assert all(torch.equal(state, now.get_state()) for state, now in zip(before, generators, strict=True))


class Faulty(graphs.ChunkedSteps):
    """Stands in for kernels with one slightly wrong result."""

    def __init__(self, cell, fault):
        super().__init__(cell, 2, lambda function, shapes: function)
        self.fault = fault

    def forward(self, *given, **options):
        states, saved = super().forward(*given, **options)
        return (*states[:-1], states[-1] * self.fault.get("state", 1)), saved

    def adjoints(self, *given):
        *others, last = super().adjoints(*given)
        return *others, last * self.fault.get("adjoint", 1)

    def gradients(self, *given, **options):
        d_x, found = super().gradients(*given, **options)
        return d_x, [part * self.fault.get("gradient", 1) for part in found]


def assert_falls_back_once(cause):
    cell, x, d_hidden = make_cell("lstm"), draw(2, 3, 3), draw(2, 3, 5)
    with pytest.warns(RuntimeWarning, match=cause) as caught:
        for _ in range(2):
            found = with_gradients(lambda x: gpu.hidden_states(cell, x), cell, x, d_hidden)
            assert_matches(found, by_autograd(cell, x, d_hidden))
        assert_matches(gpu.record(cell, x).gradients(d_hidden).values(), by_autograd(cell, x, d_hidden)[2:])
    assert sum(warning.category is RuntimeWarning for warning in caught) == 1
    return gpu.choose_engine(cell, x)


@pytest.mark.parametrize(
    ("part", "factor"), [("state", 1.001), ("adjoint", 1.001), ("gradient", 1.001), ("state", torch.nan)]
)
def test_a_wrong_result_gives_way_to_graphs(monkeypatch, part, factor):
    monkeypatch.setattr(self_check, "_kernels", lambda cell: Faulty(cell, {part: factor}))
    assert type(assert_falls_back_once(f"the {part} differs")) is graphs.ChunkedSteps


def test_a_failed_build_gives_way_to_graphs(monkeypatch):
    def broken(cell):
        raise RuntimeError("ptxas failed")

    monkeypatch.setattr(self_check, "_kernels", broken)
    assert type(assert_falls_back_once("ptxas failed")) is graphs.ChunkedSteps


def test_a_missing_triton_gives_way_to_graphs(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.delitem(sys.modules, f"{gpu.__name__}.launching", raising=False)
    assert type(assert_falls_back_once("ModuleNotFoundError.*triton")) is graphs.ChunkedSteps


@pytest.mark.parametrize("version", ["3.2.0", "3.5.1+git1a2b3c4"])
def test_an_old_triton_gives_one_warning_for_all_cells(monkeypatch, version):
    monkeypatch.setitem(sys.modules, "triton", SimpleNamespace(__version__=version))
    with pytest.warns(RuntimeWarning, match=r"need Triton 3\.6 or later, not 3.*upgrade torch") as caught:
        engines = [gpu.choose_engine(make_cell(name), draw(1, 2, 3)) for name in ("const", "diag")]
    assert len(caught) == 1
    assert {type(engine) for engine in engines} == {graphs.ChunkedSteps}


def test_a_wrong_replay_gives_way_to_the_plain_step(monkeypatch):
    monkeypatch.setattr(self_check, "MAX_UNITS", 0)
    monkeypatch.setattr(graphs._Replay, "unguarded", lambda self, *_: [2 * part for part in self._outputs])
    assert assert_falls_back_once("CUDA graphs.*a replay differs") is None


def test_running_out_of_memory_is_no_verdict(monkeypatch):
    def full(cell):
        raise torch.OutOfMemoryError

    cell, x = make_cell("const"), draw(1, 2, 3)
    monkeypatch.setattr(self_check, "_kernels", full)
    with pytest.raises(torch.OutOfMemoryError):
        gpu.choose_engine(cell, x)
    monkeypatch.setattr(self_check, "_kernels", lambda cell: Faulty(cell, {}))
    assert type(gpu.choose_engine(cell, x)) is Faulty


@pytest.mark.parametrize("settings", [{"fp32_precision": "tf32"}, {"allow_tf32": True}])
def test_the_check_allows_for_tf32_only_if_asked(monkeypatch, settings):
    assert not self_check.rounds_to_tf32()
    monkeypatch.setattr(torch.backends.cuda, "matmul", SimpleNamespace(**settings))
    monkeypatch.setattr(self_check, "_kernels", lambda cell: Faulty(cell, {"state": 1.001}))
    assert type(gpu.choose_engine(make_cell("const"), draw(1, 2, 3))) is Faulty


def test_first_use_may_come_inside_a_checkpoint(monkeypatch):
    monkeypatch.setattr(self_check, "_kernels", lambda cell: Faulty(cell, {}))
    cell, x, d_hidden = make_cell("gru"), draw(2, 3, 3), draw(2, 3, 5)
    found = with_gradients(
        lambda x: checkpoint(gpu.hidden_states, cell, x, use_reentrant=False), cell, x, d_hidden
    )
    assert_matches(found, by_autograd(cell, x, d_hidden))


def test_the_callers_own_capture_starts_no_check_and_no_graph(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    assert gpu.choose_engine(make_cell("gru"), draw(1, 2, 3)) is None
    assert not self_check._verdicts and not graphs._shelves


@pytest.mark.parametrize(("units", "dtype"), [(129, torch.float32), (5, torch.float64)])
def test_other_sizes_and_precisions_use_graphs(units, dtype):
    cell, x = make_cell("gru", units).to(dtype), draw(9, 6, 3).to(dtype)
    assert type(gpu.choose_engine(cell, x)) is graphs.ChunkedSteps
    expected = exact(cell).unroll(exact(x))
    assert_matches([gpu.hidden_states(cell, x)], [expected], 50 * torch.finfo(dtype).eps)


def test_an_altered_cell_is_left_to_torch():
    cell, x = make_cell("diag", layer_norm=True), draw(1, 2, 3)
    assert gpu.choose_engine(cell, x.double()) is None
    cell.norm = torch.nn.RMSNorm(5, device=DEVICE)
    assert torch.equal(gpu.hidden_states(cell, x), cell.unroll(x))
    cell.norm, cell.bias.data = None, cell.bias.data[:-1]
    assert gpu.choose_engine(cell, x) is None


def test_the_cache_of_graphs_is_bounded_and_spares_pending_passes(monkeypatch):
    monkeypatch.setattr(graphs, "CAPACITY", 2)
    cell, x, d_hidden = make_cell("const").double(), draw(2, 3, 3).double(), draw(2, 3, 5).double()
    first, pending = gpu.choose_engine(cell, x), gpu.hidden_states(cell, x)
    assert gpu.choose_engine(copy.deepcopy(cell), draw(7, 50, 3).double()) is first
    for batch in (9, 17):
        gpu.choose_engine(cell, draw(batch, 1, 3).double())
    (shelf,) = graphs._shelves.values()
    assert len(shelf.engines) == 2 and first not in shelf.engines.values()
    found = torch.autograd.grad(pending, list(cell.parameters()), d_hidden)
    assert_matches(found, by_autograd(cell, x, d_hidden)[2:], 1e-12)


def test_threads_may_share_graphs():
    cell, inputs, results = make_cell("const").double(), draw(4, 2, 40, 3).double(), {}

    def work(index):
        results[index] = gpu.hidden_states(cell, inputs[index])

    threads = [threading.Thread(target=work, args=(index,)) for index in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_matches([results[index] for index in range(4)], [exact(cell).unroll(exact(x)) for x in inputs])


@needs_cuda
@needs_kernels
@pytest.mark.parametrize("units", [32, 100, 128, 160])
@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("name", CELLS)
def test_long_passes_on_the_device_never_wait_for_it(name, layer_norm, units):
    cell, x, d_hidden = make_cell(name, units, layer_norm), draw(3, 300, 3), draw(3, 300, units)
    with_gradients(cell, cell, x, d_hidden)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        torch.cuda.set_sync_debug_mode("error")
    try:
        found, tape = with_gradients(cell, cell, x, d_hidden), cell.record(x)
        tape.adjoints(d_hidden), tape.gradients(d_hidden, per_sequence=True)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert isinstance(tape, EngineTape)
    assert_matches(found, by_autograd(cell, x, d_hidden), 1e-4)
    assert_tape_matches(tape, cell, x, 1e-4)


@needs_cuda
@needs_kernels
@pytest.mark.parametrize("name", CELLS)
def test_an_audit_on_the_device_agrees_with_the_cpu(name):
    from learnwindow.nets import audit, make_net

    net, x, y = make_net(name, input_size=3, hidden_size=12), draw(128, 40, 3), draw(128, 40, 1, seed=1)
    expected, found = (audit(net.to(device), x, y, lags=[1, 4, 9]).to_dict() for device in ("cpu", DEVICE))
    for kind in ("exact", "paper"):
        assert found["envelope"][kind] == pytest.approx(expected["envelope"][kind], rel=1e-3)
    assert found["signal"] == pytest.approx(expected["signal"], rel=1e-2)
