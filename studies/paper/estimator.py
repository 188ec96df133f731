"""The detection statistic of Livi (arXiv 2512.05790), for comparison with the planted dependency.

ψ_n(ℓ) = mean_t Σ_q μ_q(t, ℓ)·δ_{t,q}·v_{t-ℓ,q}, where μ is the first-order effective learning rate,
δ_t = ∂loss_t/∂h_t, and v the derivative of h along one random unit direction in parameter space. No sign is
flipped: aligning each batch with its own mean would give pure noise a mean.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from ...base import streams
from ...base.types import Array
from ...nets.adapter.rates import Preconditioner, base_rates
from ...nets.cells import Cell
from ...nets.cells.transport import Transport
from ...nets.kernels.reference import entering
from ...nets.net import RecurrentNet
from ...nets.training.batches import Batch
from ...simulate.tails.ecf import fit_ecf
from .results import PaperStatistic


def paper_statistic(
    net: RecurrentNet, optimizer: Optimizer, batches: Iterable[Batch], lags: Sequence[int], *, seed: int = 0
) -> PaperStatistic:
    """The mean of ψ over `batches` of (inputs, targets), with α and σ fitted to ψ at each increasing lag."""
    rows = Preconditioner(list(net.parameters()), optimizer).of(net.cell.weight_hh)
    assert rows is not None
    tangent = random_direction(net.cell, seed)
    psi = np.concatenate(
        [matched_products(net, net.cell.unit_rows(rows), tangent, x, y, lags) for x, y in batches]
    )
    alpha, scale = fit_ecf(psi.T)
    return PaperStatistic(tuple(lags), *(tuple(part.tolist()) for part in (psi.mean(0), alpha, scale)))


def random_direction(cell: Cell, seed: int) -> dict[str, Tensor]:
    """A unit vector in the space of the cell's parameters."""
    generator = streams.PARAMETER_DIRECTION.generator(seed)
    draws = {name: generator.standard_normal(tuple(p.shape)) for name, p in cell.named_parameters()}
    norm = np.sqrt(sum(np.square(draw).sum() for draw in draws.values()))
    return {name: torch.from_numpy(draw / norm).to(cell.bias) for name, draw in draws.items()}


@torch.no_grad()
def matched_products(
    net: RecurrentNet,
    rows: Tensor,
    tangent: dict[str, Tensor],
    inputs: Tensor,
    targets: Tensor,
    lags: Sequence[int],
) -> Array:
    """ψ as (sequences, lags), over the steps t ≥ max(lags). `rows` is the preconditioner of each unit."""
    cell, first, length = net.cell, max(lags), inputs.shape[1]
    states = cell.record(inputs).states
    previous = entering(cell.initial_state(inputs), states)
    delta = ((net.readout(states[0]) - targets) @ net.readout.weight)[:, first:].double()
    source = base_rates(rows, previous[0]) * _state_derivative(cell, inputs, tangent)
    products = [
        (gamma * delta * source[:, first - lag : length - lag]).sum(2).mean(1)
        for lag, gamma in _signed_transport(cell.transport(inputs, previous, states), lags)
    ]
    return torch.stack(products, 1).cpu().numpy()


def _state_derivative(cell: Cell, inputs: Tensor, tangent: dict[str, Tensor]) -> Tensor:
    """v, by central differences in float64: that is good to about 1e-9, and far faster than forward mode."""
    step = 1e-5

    def moved(distance: float) -> Tensor:
        weights = {
            name: p.double() + distance * tangent[name].double() for name, p in cell.named_parameters()
        }
        return torch.func.functional_call(cell, weights, (inputs.double(),))

    return (moved(step) - moved(-step)) / (2 * step)


def _signed_transport(transport: Transport, lags: Sequence[int]) -> Iterator[tuple[int, Tensor]]:
    """Γ(t, ℓ) with its sign, at the steps t ≥ max(lags), for each of `lags` in turn."""
    first, length = max(lags), transport.retention.shape[1]
    retention, rest = transport.retention.double(), transport.rest.double()
    factors = [factor.double() for factor in transport.extra.values()]
    exit = 1 if transport.exit is None else transport.exit[:, first:]
    p0 = torch.ones_like(retention[:, first:])
    p1, extras = torch.zeros_like(p0), [p0.clone() for _ in factors]
    for lag in range(first + 1):
        if lag in lags:
            yield lag, sum(extras, (p0 + p1) * exit)
        steps = slice(first - lag, length - lag)
        p1.mul_(retention[:, steps]).addcmul_(p0, rest[:, steps])
        p0.mul_(retention[:, steps])
        for product, factor in zip(extras, factors, strict=True):
            product.mul_(factor[:, steps])
