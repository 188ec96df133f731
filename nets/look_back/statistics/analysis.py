"""From a net and two sets of windows to the whole result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....base.progress import Progress
from ....base.streams import BLOCK_RESAMPLES, KEPT_WINDOWS, RANDOM_FEATURES
from ....base.types import Array
from ....records.lookback import (
    Baselines,
    ChannelGain,
    LookbackResult,
    LossCurve,
    OverBaseline,
    Recommended,
)
from .baselines import naive_losses, own_channels
from .blocks import Blocks
from .missed import find_missed
from .recommendation import recommend
from .refitting import beyond_the_backcast, recalibrated
from .regression import LagRegression
from .windows import LOSSES, Predict, Scored, WindowSample, chunks

CONFIDENCE = 0.95

_CALIBRATION_WINDOWS = 1200
_CHANNEL_WINDOWS = 1024
_FEW_WINDOWS = 200
_DRIFT = 1.0
_ROUNDING = 1e-4
"""Errors below this share of the targets' spread are no reason for a longer history."""


@dataclass(frozen=True)
class LookbackOptions:
    """The checked options of `nets.lookback`. `histories` rise, and `target` is a channel's index."""

    histories: tuple[int, ...]
    model_length: int
    names: tuple[str, ...]
    target: int | None
    loss: str
    tolerance: float
    seed: int


def analyse(
    predict: Predict, train: WindowSample, test: WindowSample, options: LookbackOptions, progress: Progress
) -> LookbackResult:
    train, loss = train.filled(), options.loss
    outputs = train.targets.shape[1]
    own = own_channels(train) if options.target is None else np.full(outputs, options.target)
    owned = np.unique(own).tolist()
    seen, unseen = (Scored(part, predict(part.inputs, part.numbers)) for part in (train, test))
    plain = test.losses(unseen.forecasts, loss)
    blocks = Blocks(np.nanmean(test.targets - unseen.forecasts, axis=1), CONFIDENCE)

    progress("linear reference", 0, 1)
    regression = LagRegression(train, options.histories, options.model_length, owned)
    linear = np.array([test.losses(forecasts, loss) for forecasts in regression.forecasts(test.inputs)])
    progress("linear reference", 1, 1)

    calibration = seen.thinned(_CALIBRATION_WINDOWS, KEPT_WINDOWS.generator(options.seed, 2))
    net = _net_losses(predict, regression, (calibration, unseen), owned[0], options, progress)
    naive = naive_losses(train, test, own, loss)
    strongest = min(naive, key=lambda name: naive[name].mean())
    rounding = LOSSES[loss](_ROUNDING * train.targets.std(axis=0)).mean()
    generator = BLOCK_RESAMPLES.generator(options.seed)
    advice = [
        recommend(options.histories[: len(losses)], losses + rounding, blocks, options.tolerance, generator)
        for losses in (net, linear)
    ]
    few = (
        calibration.thinned(_CHANNEL_WINDOWS // 2, KEPT_WINDOWS.generator(options.seed, 5)),
        unseen.thinned(max(_CHANNEL_WINDOWS, len(test) // 2), KEPT_WINDOWS.generator(options.seed, 6)),
    )
    return LookbackResult(
        histories=options.histories,
        net=loss_curve(net, blocks, len(linear)),
        linear=loss_curve(linear, blocks, len(linear)),
        baselines=Baselines(**{name: float(losses.mean()) for name, losses in naive.items()}),
        recommended=Recommended(*advice),
        missed=find_missed(regression, seen, unseen, blocks, own=owned, names=options.names, loss=loss),
        channels=_channel_gains(predict, regression, few, blocks, options, progress),
        notes=tuple(_notes(train, test, blocks)),
        net_loss=float(plain.mean()),
        over_baseline=OverBaseline(strongest, *blocks.share(naive[strongest] - plain, naive[strongest])),
        model_length=options.model_length,
        loss=loss,
        tolerance=options.tolerance,
        confidence=CONFIDENCE,
    )


def loss_curve(losses: Sequence[Array] | Array, blocks: Blocks, size: int) -> LossCurve:
    """The means and intervals of `losses` (histories, windows), and then None up to `size` histories."""
    points = [*map(blocks.interval, losses), *[(None, None, None)] * (size - len(losses))]
    return LossCurve(*zip(*points, strict=True))


def _net_losses(
    predict: Predict,
    regression: LagRegression,
    parts: tuple[Scored, Scored],
    own: int,
    options: LookbackOptions,
    progress: Progress,
) -> Array:
    """(histories, test windows): what the net would lose if it were retrained on each history that it takes."""
    histories = [history for history in options.histories if history < options.model_length]
    samples = [part.windows for part in parts]
    total, done = sum(map(len, samples)), 0
    forecasts = [np.empty((len(histories), *sample.targets.shape)) for sample in samples]
    for sample, found in zip(samples, forecasts, strict=True):
        for rows in chunks(len(sample)):
            for place, windows in enumerate(regression.backcasts(sample.inputs[rows], histories)):
                found[place, rows] = predict(windows, sample.numbers[rows])
            progress("histories", done := done + rows.stop - rows.start, total)
    losses = []
    for history, *pair in zip(histories, *forecasts, strict=True):
        recent = [sample.inputs[:, -history:, own] for sample in samples]
        pair = beyond_the_backcast(pair, recent, parts[0].forecasts, RANDOM_FEATURES.generator(options.seed))
        losses.append(_refitted(parts, pair, options.loss))
    if options.model_length in options.histories:
        losses.append(parts[1].windows.losses(parts[1].forecasts, options.loss))
    return np.array(losses)


def _channel_gains(
    predict: Predict,
    regression: LagRegression,
    parts: tuple[Scored, Scored],
    blocks: Blocks,
    options: LookbackOptions,
    progress: Progress,
) -> tuple[ChannelGain, ...]:
    """The share of the loss that each channel saves, over guessing it from the others. Namesakes go together."""
    whole = parts[1].windows.losses(parts[1].forecasts, options.loss)
    groups = {name: np.flatnonzero(np.array(options.names) == name).tolist() for name in options.names}
    guesses = (regression.without(part.windows.inputs, groups.values()) for part in parts)
    gains = []
    for name, *guessed in zip(groups, *guesses, strict=True):
        forecasts = [
            predict(windows, part.windows.numbers) for windows, part in zip(guessed, parts, strict=True)
        ]
        losses = _refitted(parts, forecasts, options.loss)
        gains.append(ChannelGain(name, *blocks.share(losses - whole, losses)))
        progress("channels", len(gains), len(groups))
    return tuple(sorted(gains, key=lambda channel: -channel.gain))


def _refitted(parts: tuple[Scored, Scored], forecasts: Sequence[Array], loss: str) -> Array:
    return parts[1].windows.losses(recalibrated(parts[0].forecasts, forecasts[0], forecasts[1], loss), loss)


def _notes(train: WindowSample, test: WindowSample, blocks: Blocks) -> list[str]:
    notes = []
    if len(test) < _FEW_WINDOWS:
        notes.append(
            f"Only {len(test)} windows are held out, so differences in loss may be chance, and the curve may be far "
            "from what retraining gives."
        )
    if blocks.too_short:
        notes.append(
            "The net's errors keep their sign for long stretches of the held-out part, so the intervals are "
            "probably too narrow. Hold out a longer stretch."
        )
    spread = np.sqrt(train.targets.var(axis=0).mean())
    drift = np.sqrt(np.nanmean(np.square(np.nanmean(test.targets - train.targets.mean(axis=0), axis=0))))
    if drift > _DRIFT * spread:
        notes.append(
            f"The targets drift: their held-out mean is {drift / spread:.1f} standard deviations from that in "
            "training. The losses then also show how well each forecast extrapolates. Try forecasting differences."
        )
    known = {hash(window.tobytes()) for window in train.inputs}
    if np.mean([hash(window.tobytes()) in known for window in test.inputs]) > 0.5:
        notes.append(
            "Most of the held-out windows also occur in training. Unless the data repeat themselves, the losses "
            "are too low: hold out a later stretch."
        )
    return notes
