"""Planting a dependency at each lag, and reading what it does to each sequence's gradient."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ....base.progress import Progress, silent
from ....base.types import Array
from ...adapter.preserving import twice_differentiable
from ...adapter.sequences import Batch
from ..preparation import PreparedAudit
from ..statistics.planting import PlantedInput, fit_plant
from .passes import flatten, has_forward_derivatives


@dataclass(frozen=True)
class GradientProjections:
    """For each sequence of the second half and each lag, along that lag's matched direction:

    `descent` is S, the sequence's own descent direction, and `shift` is D, what the dependency adds to it.
    """

    descent: Array
    shift: Array
    notes: tuple[str, ...] = ()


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
    directions = _matched_directions(setup, plant, lags, half, progress)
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


def _matched_directions(
    setup: PreparedAudit, plant: PlantedInput, lags: NDArray[np.int64], half: int, progress: Progress
) -> Tensor:
    """w = P·sign(∇ mean_t z_{t-ℓ}·ŷ_t): the evidence of all parameters adds up, with like noise at each lag."""
    scale = flatten(setup.preconditioner.relative(parameter) for parameter in setup.parameters.values())
    gradients, done = scale.new_zeros(len(lags), len(scale)), 0
    for batch in setup.batches(0, half):
        run = setup.forward(batch)
        for gradient, weights in zip(gradients, _planted_weights(setup, plant, lags, batch), strict=True):
            gradient += run.gradient(weights)
        done += len(batch)
        progress("planted dependencies", done, setup.count)
    return gradients.sign_().mul_(scale)


def _planted_weights(
    setup: PreparedAudit, plant: PlantedInput, lags: NDArray[np.int64], batch: Batch
) -> Iterator[Tensor]:
    """For each lag, the weights of the outputs in mean_t z_{t-ℓ}·ŷ_t."""
    z = torch.from_numpy(plant(*_features(setup, batch))).to(setup.output)
    anchors, times = setup.scoring.anchors(batch), setup.scoring.times(batch)
    share = anchors.to(z.dtype) / anchors.sum(1, keepdim=True)
    for lag in lags.tolist():
        yield (share * z.gather(1, (times - lag).clamp(min=0)))[..., None] * setup.output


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
