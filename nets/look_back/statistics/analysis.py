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
from .missed import Scored, find_missed
from .recommendation import recommend
from .refitting import beyond_the_backcast, recalibrated
from .regression import LagRegression
from .windows import Predict, WindowSample, chunks

_CALIBRATION_WINDOWS = 1600
_FEW_WINDOWS = 200
_DRIFT = 1.0


@dataclass(frozen=True)
class LookbackOptions:
    """The checked options of `nets.lookback`. `histories` rise, and `target` is a channel's index."""

    histories: tuple[int, ...]
    model_length: int
    names: tuple[str, ...]
    target: int | None
    loss: str
    tolerance: float
    confidence: float
    seed: int


def analyse(
    predict: Predict, train: WindowSample, test: WindowSample, options: LookbackOptions, progress: Progress
) -> LookbackResult:
    train, loss = train.filled(), options.loss
    outputs = train.targets.shape[1]
    own = own_channels(train) if options.target is None else np.full(outputs, options.target)
    owned = np.unique(own).tolist()
    seen, unseen = (Scored(part, _forecasts(predict, part, options)) for part in (train, test))
    plain = test.losses(unseen.forecasts, loss)
    blocks = Blocks(np.nanmean(test.targets - unseen.forecasts, axis=1), options.confidence)

    progress("linear reference", 0, 1)
    regression = LagRegression(train, options.histories, options.model_length, owned)
    linear = np.array([test.losses(forecasts, loss) for forecasts in regression.forecasts(test.inputs)])
    progress("linear reference", 1, 1)

    calibration = train.thinned(_CALIBRATION_WINDOWS, KEPT_WINDOWS.generator(options.seed, 2))
    net = _net_losses(predict, regression, (calibration, test), owned[0], options, progress)
    naive = naive_losses(train, test, own, loss)
    strongest = min(naive, key=lambda name: naive[name].mean())
    generator = BLOCK_RESAMPLES.generator(options.seed)
    advice = [
        recommend(options.histories[: len(losses)], losses, blocks, options.tolerance, generator)
        for losses in (net, linear)
    ]
    return LookbackResult(
        histories=options.histories,
        net=loss_curve(net, blocks, len(linear)),
        linear=loss_curve(linear, blocks, len(linear)),
        baselines=Baselines(**{name: float(losses.mean()) for name, losses in naive.items()}),
        recommended=Recommended(*advice),
        missed=find_missed(regression, seen, unseen, blocks, own=owned, names=options.names, loss=loss),
        channels=_channel_gains(predict, regression, (calibration, test), blocks, options, progress),
        notes=tuple(_notes(train, test, blocks)),
        net_loss=float(plain.mean()),
        over_baseline=OverBaseline(strongest, *blocks.share(naive[strongest] - plain, naive[strongest])),
        model_length=options.model_length,
        loss=loss,
        tolerance=options.tolerance,
        confidence=options.confidence,
    )


def loss_curve(losses: Sequence[Array] | Array, blocks: Blocks, size: int) -> LossCurve:
    """The means and intervals of `losses` (histories, windows), and then None up to `size` histories."""
    points = [*map(blocks.interval, losses), *[(None, None, None)] * (size - len(losses))]
    return LossCurve(*zip(*points, strict=True))


def _net_losses(
    predict: Predict,
    regression: LagRegression,
    parts: tuple[WindowSample, WindowSample],
    own: int,
    options: LookbackOptions,
    progress: Progress,
) -> Array:
    """(histories, test windows): what the net would lose if it were retrained on each history that it takes."""
    histories = [history for history in options.histories if history <= options.model_length]
    total, done = sum(map(len, parts)), 0
    forecasts = [np.empty((len(histories), *part.targets.shape)) for part in parts]
    for part, found in zip(parts, forecasts, strict=True):
        for rows in chunks(len(part)):
            backcasts = regression.backcasts(part.inputs[rows], histories)
            found[:, rows] = [predict(windows, part.numbers[rows]) for windows in backcasts]
            progress("histories", done := done + rows.stop - rows.start, total)
    whole, losses = _forecasts(predict, parts[0], options), []
    for history, *pair in zip(histories, *forecasts, strict=True):
        if history < options.model_length:
            recent = [part.inputs[:, -history:, own] for part in parts]
            pair = beyond_the_backcast(pair, recent, whole, RANDOM_FEATURES.generator(options.seed))
        losses.append(_refitted(parts, pair, options.loss))
    return np.array(losses)


def _channel_gains(
    predict: Predict,
    regression: LagRegression,
    parts: tuple[WindowSample, WindowSample],
    blocks: Blocks,
    options: LookbackOptions,
    progress: Progress,
) -> tuple[ChannelGain, ...]:
    """The share of the loss that each channel saves, over guessing it from the others. Namesakes go together."""
    whole = _refitted(parts, [_forecasts(predict, part, options) for part in parts], options.loss)
    precision, names, gains = regression.precision(), list(dict.fromkeys(options.names)), []
    for name in names:
        channels = [index for index, other in enumerate(options.names) if other == name]
        guessed = [
            predict(regression.without(part.inputs, channels, precision), part.numbers) for part in parts
        ]
        losses = _refitted(parts, guessed, options.loss)
        gains.append(ChannelGain(name, *blocks.share(losses - whole, losses)))
        progress("channels", len(gains), len(names))
    return tuple(sorted(gains, key=lambda channel: -channel.gain))


def _forecasts(predict: Predict, part: WindowSample, options: LookbackOptions) -> Array:
    return predict(part.inputs[:, -options.model_length :], part.numbers)


def _refitted(parts: tuple[WindowSample, WindowSample], forecasts: Sequence[Array], loss: str) -> Array:
    return parts[1].losses(recalibrated(parts[0], forecasts[0], forecasts[1], loss), loss)


def _notes(train: WindowSample, test: WindowSample, blocks: Blocks) -> list[str]:
    notes = []
    if len(test) < _FEW_WINDOWS:
        notes.append(f"Only {len(test)} windows are held out, so small differences in loss may be chance.")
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
            "training. The losses then also show how well each forecast extrapolates. Consider forecasting changes."
        )
    known = {hash(window.tobytes()) for window in train.inputs}
    if np.mean([hash(window.tobytes()) in known for window in test.inputs]) > 0.5:
        notes.append(
            "Most of the held-out windows also occur in training. Unless the data repeat themselves, the losses "
            "are too low: hold out a later stretch."
        )
    return notes
