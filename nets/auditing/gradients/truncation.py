"""The gradient split by lag, and the bias of truncated backpropagation.

A path's lag is the number of times that it passes from a state to the one before. With the graph cut at every
such edge, one backward pass gives the part at lag 0 and the adjoints that wait at the cuts. Handing those one
step back gives the part at lag 1, and so on, for all steps at once and through whatever surrounds the layers.
The compiled kernels do the same without a graph: they swap each step's adjoint for the one that waits there.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice, repeat

import torch
from torch import Tensor

from ....base.progress import Progress
from ....records.audit.parts import Truncation
from ...adapter.layers import RecurrentLayer
from ...adapter.sequences import Batch
from ...adapter.unrolling import Tracer, unrolled
from ...kernels.reference import State, entering
from ...precision import widened
from ..preparation import PreparedAudit
from .passes import TapePass, flatten
from .stock_pass import StockPass

_Part = tuple[Tensor, list[Tensor]]
"""The gradient at one lag, and the adjoints that wait at the cuts."""

_SEQUENCES = 64
_GROWTH = 1.1
"""Lengths above 20 lie this far apart, since each costs a backward pass."""

_NEGLIGIBLE = 1e-7
_LAGS_BETWEEN_LOOKS = 16  # Each look makes the host wait for a GPU.


def measure_truncation(setup: PreparedAudit, *, progress: Progress) -> Truncation | None:
    """Split the gradient of the mean loss over all scored steps of one batch. None if that gradient is 0."""
    batch = max(setup.batches(0, min(_SEQUENCES, setup.batch_size)), key=len)
    steps = int(batch.lengths.max())
    lengths = _lengths(steps)
    chunked = chunked_gradients(setup, batch, [steps, *lengths])
    whole = widened(next(chunked))
    if not (size := float(whole.norm())):
        return None
    chunk_bias = []
    for done, gradient in enumerate(chunked):
        chunk_bias.append((whole - widened(gradient)).norm())
        progress("truncation", done, len(lengths) + 1)
    norms, sliding_bias, rest = [], [], whole.clone()
    for part in map(widened, gradient_by_lag(setup, batch)):
        rest -= part
        norms.append(part.norm())
        sliding_bias.append(rest.norm())
    progress("truncation", len(lengths) + 1, len(lengths) + 1)

    def relative(values: list[Tensor]) -> tuple[float, ...]:
        return tuple((torch.stack(values) / size).tolist())

    beyond = relative(sliding_bias)
    sliding = tuple(beyond[length] if length < len(beyond) else 0.0 for length in lengths)
    return Truncation(relative(norms), tuple(lengths), sliding, relative(chunk_bias), len(batch))


def gradient_by_lag(setup: PreparedAudit, batch: Batch) -> Iterator[Tensor]:
    """The parts at lag 0, 1, ..., until the rest is negligible."""
    run = setup.steerable(batch)
    parts = _delayed_by_autograd(setup, batch) if run is None else _delayed_by_kernels(setup, batch, run)
    largest = 0.0
    for lag, (part, adjoints) in enumerate(islice(parts, int(batch.lengths.max()))):
        yield part
        if lag % _LAGS_BETWEEN_LOOKS == 0:
            waiting = float(sum(adjoint.abs().sum() for adjoint in adjoints))
            largest = max(largest, waiting)
            if waiting <= _NEGLIGIBLE * largest:
                return


def _delayed_by_kernels(setup: PreparedAudit, batch: Batch, run: TapePass | StockPass) -> Iterator[_Part]:
    waiting, weights = run.delay(), _loss_weights(setup, batch, run.outputs)
    for entering_now in chain([weights], repeat(torch.zeros_like(weights))):
        yield run.gradient(entering_now), waiting


def _delayed_by_autograd(setup: PreparedAudit, batch: Batch) -> Iterator[_Part]:
    leaving: list[Tensor] = []
    cuts: list[Tensor] = []
    called: set[str] = set()

    def cut_scan(layer: RecurrentLayer, x: Tensor, initial: State) -> State:
        if layer.name in called:  # The model's own loop hands the state on, so that edge is cut too.
            handed = tuple(part if part.requires_grad else part.detach().requires_grad_() for part in initial)
            initial = tuple(part.detach().requires_grad_() for part in handed)
            cuts.extend(initial)
            leaving.extend(handed)
        called.add(layer.name)
        if x.shape[1] == 1:
            return tuple(part[:, None] for part in layer.step(x[:, 0], initial))
        with torch.no_grad():
            states = Tracer()(layer, x, initial)
        held = tuple(part.requires_grad_() for part in states)
        flat = layer.step(x.flatten(0, 1), tuple(part.flatten(0, 1) for part in entering(initial, held)))
        after = tuple(part.unflatten(0, x.shape[:2]) for part in flat)
        cuts.extend(held)
        leaving.extend(after)
        return after

    with unrolled(setup.modules, cut_scan):
        outputs = setup.adapter.outputs(batch.inputs, batch.lengths, batch.side)
    parameters = list(setup.parameters.values())
    ends, weights = [outputs], [_loss_weights(setup, batch, outputs)]
    while True:
        found = torch.autograd.grad(
            ends, parameters + cuts, weights, retain_graph=True, materialize_grads=True
        )
        ends, weights = leaving, [adjoint.detach() for adjoint in found[len(parameters) :]]
        yield flatten(found[: len(parameters)]).detach(), weights


def chunked_gradients(setup: PreparedAudit, batch: Batch, lengths: list[int]) -> Iterator[Tensor]:
    """For each length, the gradient when the state is detached after every so many steps.

    With one output per sequence the chunks are counted back from it. Otherwise that output would get only the
    remainder of the steps, which may be a single one however long the chunks are.
    """
    origins = torch.zeros_like(batch.lengths) if setup.adapter.per_step else batch.lengths
    done = torch.arange(1, batch.inputs.shape[1] + 1, device="cpu")[:, None] - origins
    if (run := setup.steerable(batch)) is not None:
        weights = _loss_weights(setup, batch, run.outputs)
        for length in lengths:
            run.cut((done % length != 0).T.float().contiguous())
            yield run.gradient(weights)
        return
    with unrolled(setup.modules, tracer := Tracer()):
        outputs = setup.adapter.outputs(batch.inputs, batch.lengths, batch.side)
    weights, parameters = _loss_weights(setup, batch, outputs), list(setup.parameters.values())
    for length in lengths:
        cuts = done % length == 0
        steps, cuts = cuts.any(1).nonzero().flatten().tolist(), cuts[..., None].to(outputs.device)
        hooks = [
            part.register_hook(partial(_cut, cuts[step]))
            for carried in tracer.carried
            for step in steps
            if step < len(carried)
            for part in carried[step]
        ]
        gradients = torch.autograd.grad(
            outputs, parameters, weights, retain_graph=True, materialize_grads=True
        )
        for hook in hooks:
            hook.remove()
        yield flatten(gradients).detach()


def _cut(rows: Tensor, adjoint: Tensor | None) -> Tensor | None:
    return None if adjoint is None else adjoint.masked_fill(rows, 0)


def _loss_weights(setup: PreparedAudit, batch: Batch, outputs: Tensor) -> Tensor:
    scored = setup.scoring.scored(batch)
    return -setup.scoring.residuals(batch, outputs, scored) / scored.sum()


def _lengths(steps: int) -> list[int]:
    lengths = [1]
    while lengths[-1] < steps:
        lengths.append(min(max(lengths[-1] + 1, int(lengths[-1] * _GROWTH)), steps))
    return lengths
