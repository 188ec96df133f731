"""The first-order diagonal transport of Livi (arXiv 2512.05790), and the envelope that it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..precision import has_float64


@dataclass(frozen=True)
class Transport:
    """The one-step factors of the transport Γ = e_t·Π a·(1 + Σ r/a) + Σ Π extra, each (batch, time, units).

    Attributes
    ----------
    retention : Tensor
        a, the share of its memory that a unit keeps.
    rest : Tensor
        r, the rest of the diagonal of the one-step Jacobian, as the paper takes it: with layer norm as the
        identity, and for the GRU through a unit's own reset gate alone.
    exit : Tensor or None
        e, the derivative of h with respect to the memory, where they differ.
    extra : dict
        The factors of further products, by name.
    """

    retention: Tensor
    rest: Tensor
    exit: Tensor | None = None
    extra: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def through_exit(cls, retention: Tensor, coupling: Tensor, exit: Tensor) -> "Transport":
        """The factors of a memory c that feeds back only through h, from `coupling` = diag(∂c_t/∂h_{t-1})."""
        return cls(retention, coupling * functional.pad(exit[:, :-1], (0, 0, 1, 0)), exit)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Transport":
        exit = None if self.exit is None else change(self.exit)
        extra = {name: change(factor) for name, factor in self.extra.items()}
        return Transport(change(self.retention), change(self.rest), exit, extra)


def stretch_sums(
    transport: Transport, rates: Tensor, lags: Sequence[int], real: Tensor
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The published envelope before its division: the sums over every stretch of ℓ steps, and their numbers.

    A sequence of T steps has T - ℓ + 1 stretches. Each is weighted by Λ of the state that enters it, so `rates`
    has one step more than `transport`: the initial state's comes first. `real` (batch, time) is False on padding.
    The sums are as those of `first_order_envelope`.
    """
    reach = max(*lags, 1)

    def after_zeros(factor: Tensor, steps: int = reach) -> Tensor:
        return functional.pad(factor, (0, 0, steps, 0))

    # A stretch that would begin before its sequence meets a rate of 0.
    ends = functional.pad(real, (reach, 0))
    sums = first_order_envelope(transport.map(after_zeros), after_zeros(rates, reach - 1), lags, ends)
    lengths = real.sum(1).cpu().numpy()[:, None]
    return sums, np.maximum(lengths + 1 - np.maximum(lags, 1), 0).sum(0)


def first_order_envelope(
    transport: Transport, rates: Tensor, lags: Sequence[int] | np.ndarray, anchors: Tensor
) -> dict[str, np.ndarray]:
    """Sum |Λ_{t-ℓ}·Γ(t, ℓ)| over the anchors t, where the products in Γ run over the ℓ steps that end at t.

    Parameters
    ----------
    transport : Transport
        The one-step factors.
    rates : Tensor, (batch, time, units)
        Λ, computed from the state that leaves each step.
    lags : sequence of int
        The lags ℓ, from 0 up, in any order.
    anchors : Tensor of bool, (batch, time)
        Marks the steps t. Those before the largest lag are left out.

    Returns
    -------
    dict of float64 arrays, (lags, units)
        The sum for the whole of Γ under "total", and for each part alone: "gate_product" for Π a,
        "first_order" for Γ without the extra products, and each of those by its name.
    """
    wanted, shape = [int(lag) for lag in lags], transport.retention.shape
    if not wanted or min(wanted) < 0 or max(wanted) >= shape[1]:
        raise ValueError(f"lags must be one or more numbers from 0 to {shape[1] - 1}, got {wanted}")
    if not has_float64(rates.device):
        transport, rates, anchors = transport.map(Tensor.cpu), rates.cpu(), anchors.cpu()
    rates, anchors = rates.expand(shape), anchors.expand(shape[:2])
    factors = [rates, transport.retention, transport.rest, transport.exit, *transport.extra.values()]
    suits_kernel = len(transport.extra) in (0, 2) and all(
        factor.is_cpu and factor.dtype == torch.float32 and factor.shape == shape and factor.numel() > 0
        for factor in factors
        if factor is not None
    )
    if not suits_kernel:
        return _running_product(transport, rates, wanted, anchors)

    from ..kernels.cpu.envelope import envelope_sums

    sums = envelope_sums(factors, wanted, anchors)
    return {
        "total": sums[-1].copy(),
        **dict(zip(["gate_product", "first_order", *transport.extra], sums, strict=False)),
    }


@torch.no_grad()
def _running_product(
    transport: Transport, rates: Tensor, lags: list[int], anchors: Tensor
) -> dict[str, np.ndarray]:
    """The same sums on any device with float64, which is waited for only at the end."""
    max_lag, length = max(lags), rates.shape[1]

    def back(factor: Tensor, steps: int) -> Tensor:
        return factor[:, max_lag - steps : length - steps]

    product = first_order = torch.ones_like(back(rates, 0), dtype=torch.float64)
    extra, marked = dict.fromkeys(transport.extra, product), back(anchors, 0)[..., None]
    sums = {}
    for lag in range(max_lag + 1):
        if lag in lags:
            seen = first_order if transport.exit is None else first_order * back(transport.exit, 0)
            parts = {
                "total": sum(extra.values(), seen),
                "gate_product": product,
                "first_order": seen,
                **extra,
            }
            sizes = torch.stack(list(parts.values())).mul_(back(rates, lag)).abs_()
            sums[lag] = sizes.masked_fill_(~marked, 0).sum((1, 2))
        retention = back(transport.retention, lag)
        first_order = torch.addcmul(first_order * retention, product, back(transport.rest, lag))
        product = product * retention
        extra = {name: value * back(transport.extra[name], lag) for name, value in extra.items()}
    return dict(zip(parts, torch.stack([sums[lag] for lag in lags], 1).cpu().numpy(), strict=True))
