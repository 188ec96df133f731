"""The audit's planted dependency on a stream of fresh sequences, for a built-in net with white inputs.

The audit reads one fixed sample. Here each batch is seen once, several sets of targets share its passes, and
the gradients' norms are kept, so that clipping can be applied afterwards.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from ...base.types import Array
from ...nets.adapter.rates import Preconditioner
from ...nets.auditing.gradients.passes import TapePass, flatten
from ...nets.auditing.gradients.projections import GradientProjections
from ...nets.net import RecurrentNet


@dataclass(frozen=True)
class Contributions:
    """Each sequence's `evidence`, and its gradient's norm: as it is, and with each lag's dependency planted."""

    evidence: GradientProjections
    norm: Array
    planted_norm: Array

    def clipped(self, limit: float) -> GradientProjections:
        """The evidence once each sequence's whole gradient is scaled down to a norm of at most `limit`."""
        descent, shift = self.evidence.descent, self.evidence.shift
        absent = descent * (limit / np.maximum(self.norm, limit))[:, None]
        present = (descent + shift) * limit / np.maximum(self.planted_norm, limit)
        return GradientProjections(absent, present - absent)


@dataclass(frozen=True)
class PlantedStream:
    """Dependencies of `net`'s one output on the input along the unit vector `direction`, at each of `lags`."""

    net: RecurrentNet
    direction: Tensor
    lags: Sequence[int]

    def match(self, optimizer: Optimizer, batches: Iterable[Tensor]) -> Tensor:
        """w = P·sign(∇ mean_t z_{t-ℓ}·ŷ_t) over batches of inputs, as (lags, parameters)."""
        parameters = dict(self.net.named_parameters())
        preconditioner = Preconditioner(list(parameters.values()), optimizer)
        scale = flatten(map(preconditioner.relative, parameters.values()))
        total = scale.new_zeros(len(self.lags), len(scale))
        for inputs in batches:
            run = TapePass(self.net, parameters, inputs)
            total += torch.stack([run.gradient(self._at_anchors(z)) for z in self._planted(inputs)])
        return total.sign() * scale

    def measure(
        self, matched: Tensor, batches: Iterable[tuple[Tensor, Sequence[Tensor]]], strength: float
    ) -> list[Contributions]:
        """The contributions under each set of targets, from batches of (inputs, sets of targets)."""
        parts = [self._measure_batch(matched, *batch, strength) for batch in batches]
        descent, shift, norm, planted_norm = map(np.concatenate, zip(*parts, strict=True))
        return [
            Contributions(GradientProjections(descent[:, k], shift), norm[:, k], planted_norm[:, k])
            for k in range(norm.shape[1])
        ]

    @torch.no_grad()
    def focus(self, matched: Tensor, inputs: Tensor) -> Array:
        """The squared correlation of z_{t-ℓ} with the change of the output along each matched direction.

        It is the share of a dependency that the best step along that direction learns, however large N is.
        """
        parameters, first = dict(self.net.named_parameters()), max(self.lags)
        sizes = [parameter.numel() for parameter in parameters.values()]

        def output(step: Tensor) -> Tensor:
            pairs = zip(parameters.items(), step.split(sizes), strict=True)
            moved = {name: parameter + part.view_as(parameter) for (name, parameter), part in pairs}
            return torch.func.functional_call(self.net, moved, (inputs,))[:, first:].flatten()

        steps = 1e-3 * torch.nn.functional.normalize(matched)
        return np.array(
            [
                float(torch.corrcoef(torch.stack([output(step) - output(-step), z.flatten()]))[0, 1] ** 2)
                for step, z in zip(steps, self._planted(inputs), strict=True)
            ]
        )

    @torch.no_grad()
    def _measure_batch(
        self, matched: Tensor, inputs: Tensor, targets: Sequence[Tensor], strength: float
    ) -> tuple[Array, ...]:
        tape, readout = self.net.cell.record(inputs), self.net.readout
        hidden = tape.states[0]

        def gradients(values: Tensor) -> Tensor:
            weights = self._at_anchors(values)
            cell = tape.gradients(weights * readout.weight[0], per_sequence=True)
            parts = [cell[name] for name, _ in self.net.cell.named_parameters()]
            return torch.cat([part.flatten(1) for part in (*parts, weights.mT @ hidden, weights.sum(1))], 1)

        outputs = readout(hidden)
        own = torch.stack([gradients((y - outputs)[:, max(self.lags) :, 0]) for y in targets], 1).double()
        added = torch.stack([gradients(strength * z) for z in self._planted(inputs)], 1).double()
        squares = own.square().sum(2)
        planted = squares[..., None] + 2 * own @ added.mT + added.square().sum(2)[:, None]
        found = (
            own @ matched.double().T,
            (added * matched).sum(2),
            squares.sqrt(),
            planted.clamp(min=0).sqrt(),
        )
        return tuple(part.cpu().numpy() for part in found)

    def _planted(self, inputs: Tensor) -> Iterator[Tensor]:
        """z_{t-ℓ} at the anchors t ≥ max(lags), for each lag."""
        z = inputs @ self.direction
        return (z[:, max(self.lags) - lag : z.shape[1] - lag] for lag in self.lags)

    def _at_anchors(self, values: Tensor) -> Tensor:
        """The weights of the outputs in the mean, over the anchors, of `values` times the output."""
        return torch.nn.functional.pad(values / values.shape[1], (max(self.lags), 0))[..., None]
