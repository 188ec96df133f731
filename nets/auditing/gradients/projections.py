"""Planting a dependency at each lag, and reading what it does to each sequence's gradient.

To plant is to ask how the gradient would change if the target at step t also held a multiple of z_{t-ℓ}, the
input ℓ steps back along one direction. A lag's matched direction is the one in parameter space along which that
change is read. Anchors are the scored steps that have the largest lag before them.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ....base.progress import Progress, silent
from ....base.types import Array
from ...adapter.preserving import twice_differentiable
from ...adapter.rates import Preconditioner
from ...adapter.sequences import Batch
from ..preparation import PreparedAudit
from ..statistics.measurements import GradientProjections
from ..statistics.planting import PlantedInput, fit_plant
from .passes import AutogradPass, Parameters, TapePass, flatten, has_forward_derivatives


def input_direction(setup: PreparedAudit, direction: object) -> Array:
    """The direction of the planted input: a vector, the number of a channel, or by default the first."""
    channels = setup.adapter.features(setup.adapter.example).shape[2]
    given = direction.detach().cpu().numpy() if isinstance(direction, Tensor) else direction
    vector = np.asarray(0 if given is None else given)
    if vector.ndim == 0 and vector.dtype.kind in "iu" and 0 <= vector < channels:
        return (np.arange(channels) == vector).astype(np.float64)
    if vector.dtype.kind not in "iuf" or vector.shape != (channels,) or not 0 < np.abs(vector).sum() < np.inf:
        raise ValueError(
            f"direction must be a channel from 0 to {channels - 1}, or {channels} finite numbers that are not "
            f"all zero, got {direction!r}"
        )
    return vector.astype(np.float64)


def choose_plant(setup: PreparedAudit, direction: Array, lags: NDArray[np.int64]) -> PlantedInput:
    def stream() -> Iterator[tuple[Array, NDArray[np.int64]]]:
        return (_features(setup, batch) for batch in setup.batches(0, setup.count))

    return fit_plant(stream, direction, np.union1d(lags, setup.scoring.max_lag))


def collect_evidence(
    setup: PreparedAudit, plant: PlantedInput, lags: NDArray[np.int64], *, progress: Progress = silent
) -> GradientProjections:
    """Match a direction to each lag on one half of the sequences, and measure along it on the other."""
    half, notes = setup.count // 2, _plant_notes(plant)

    def first_half() -> Iterator[tuple[AutogradPass | TapePass, Iterator[Tensor]]]:
        done = 0
        for batch in setup.batches(0, half):
            yield setup.forward(batch), _planted_weights(setup, plant, lags, batch)
            progress("planted dependencies", done := done + len(batch), setup.count)

    directions = matched_directions(setup.parameters, setup.preconditioner, first_half(), len(lags))
    together = setup.on_tape or has_forward_derivatives(setup.adapter, setup.parameters)
    if not together:
        notes.append(
            "The model has no second derivatives, so its sequences were taken one by one, which is slow."
        )
    descent, shift = np.empty((2, setup.count - half, len(lags)))
    response, scored, done = 0.0, 0, half
    for batch in setup.batches(half, setup.count, size=None if together else 1):
        anchors = setup.scoring.anchors(batch)
        with twice_differentiable(setup.adapter.model) if not setup.on_tape else torch.no_grad():
            run = setup.forward(batch)
        residuals = setup.scoring.residuals(batch, run.outputs, anchors) / anchors.sum(1)[:, None, None]
        found = run.along(directions, residuals, _planted_weights(setup, plant, lags, batch))
        rows = setup.rank[batch.index.numpy()] - half
        descent[rows], shift[rows] = (part.cpu().numpy() for part in found)
        targets = setup.scoring.loss.shaped(batch.targets)[anchors]
        slopes = setup.scoring.loss.response(run.outputs.detach()[anchors], targets, setup.strength)
        response, scored = response + slopes.cpu().numpy().sum(dtype=np.float64), scored + len(slopes)
        done += len(batch)
        progress("planted dependencies", done, setup.count)
    if not (np.isfinite(descent).all() and np.isfinite(shift).all()):
        raise ValueError("some sequences have a gradient that is not finite: check the loss and the weights")
    return GradientProjections(descent, shift * setup.strength * response / scored, tuple(notes))


def matched_directions(
    parameters: Parameters,
    preconditioner: Preconditioner,
    passes: Iterable[tuple[AutogradPass | TapePass, Iterable[Tensor]]],
    lag_count: int,
) -> Tensor:
    """w = P·sign(∇ mean_t z_{t-ℓ}·ŷ_t) as (lags, parameters), from each batch's pass and `lagged_weights`.

    Along w the evidence of all parameters adds up, with like noise at each lag.
    """
    scale = flatten(preconditioner.relative(parameter) for parameter in parameters.values())
    gradients = scale.new_zeros(lag_count, len(scale))
    for run, each_lag in passes:
        for gradient, weights in zip(gradients, each_lag, strict=True):
            gradient += run.gradient(weights)
    return gradients.sign_().mul_(scale)


def lagged_weights(z: Tensor, anchors: Tensor, times: Tensor, lags: Iterable[int]) -> Iterator[Tensor]:
    """For each lag, the weights (batch, outputs' steps, 1) of the outputs in mean_t z_{t-ℓ}·ŷ_t.

    `z` is the planted input (batch, time), `times` each output's step, and `anchors` marks those in the mean.
    """
    share = anchors.to(z.dtype) / anchors.sum(1, keepdim=True)
    return ((share * z.gather(1, (times - lag).clamp(min=0)))[..., None] for lag in lags)


def _planted_weights(
    setup: PreparedAudit, plant: PlantedInput, lags: NDArray[np.int64], batch: Batch
) -> Iterator[Tensor]:
    z = torch.from_numpy(plant(*_features(setup, batch))).to(setup.output)
    for weights in lagged_weights(z, setup.scoring.anchors(batch), setup.scoring.times(batch), lags.tolist()):
        yield weights * setup.output


def _features(setup: PreparedAudit, batch: Batch) -> tuple[Array, NDArray[np.int64]]:
    return setup.adapter.features(batch.inputs, batch.lengths).cpu().double().numpy(), batch.lengths.numpy()


def _plant_notes(plant: PlantedInput) -> list[str]:
    notes = []
    if plant.kept < 0.9:
        notes.append(
            f"Later inputs reveal {1 - plant.kept:.0%} of the planted input's variance, so the windows are "
            "about the rest, which takes memory to know."
        )
    if plant.dropped:
        notes.append(
            f"The regression on later inputs had no room for {plant.dropped} of their directions, which can "
            "lengthen the windows: lower max_lag to include them."
        )
    return notes
