"""The study's four kinds of job. Each trains one net and measures it; none judges anything."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.optim import Optimizer

from ... import nets
from ...base.streams import CALIBRATION, MATCHING, REGRESSION, STATISTIC, TESTING, RandomStream
from ...nets.auditing.statistics.measured import sequences_per_n
from ...nets.auditing.statistics.measurements import GradientProjections
from ...nets.auditing.statistics.resampling import measured_margins
from ...nets.auditing.statistics.significance import Signal, assess_signal
from ...nets.net import RecurrentNet
from ...nets.training.loop import LossHistory
from ...nets.training.snapshots import to_arrays
from ...records.audit.margins import Margins
from ...records.audit.parts import Window
from ...records.storage.job_result import JobResult
from ..engine.jobs import JobContext
from ..sweep.jobs import Trial, audit_trial, build, train_trial
from .estimator import paper_statistic
from .learnt_lags import learnt_shares, own_margins
from .plan import PAPER_N, Task
from .planted_stream import Fresh, PlantedStream, task_source
from .results import CellRun, LearningRun, NoiseCase, NullRun, TailRun

_PLANTED_LAGS = 12
_NULL_N = 16
_EARLY_SHARE = 12
"""Early in training means after one step in this many."""


@dataclass(frozen=True)
class CellSettings:
    """A trial, and the number of `sequences` for the paper's estimator."""

    trial: Trial
    sequences: int


@dataclass(frozen=True)
class TailSettings:
    trial: Trial
    alphas: tuple[float, ...]
    largest_n: int


@dataclass(frozen=True)
class LearningSettings:
    trial: Trial
    task: Task
    sequences: int


def measure_cell(settings: CellSettings, context: JobContext) -> JobResult:
    """Claims 1 to 7: all three instruments on one trained net. A net that diverged gives no values."""
    trial, fresh = settings.trial, _probing(settings.trial, context)
    net, optimizer = build(trial, context.device)
    history = train_trial(trial, net, optimizer, context)
    if history.status == "diverged":
        return JobResult(None)
    audit = audit_trial(trial, net, optimizer, context)
    batches = fresh.batches(STATISTIC, settings.sequences)
    statistic = paper_statistic(net, optimizer, batches, audit.lags, seed=trial.seed)
    run = CellRun(trial.cell, trial.optimizer, trial.seed, min(history.validation_loss), audit, statistic)
    return JobResult(run, weights=to_arrays(net.state_dict()))


def measure_tails(settings: TailSettings, context: JobContext) -> JobResult:
    """Claim 8: one net and one set of inputs under each label noise, so that nothing differs but the tail."""
    trial, fresh = settings.trial, _probing(settings.trial, context)
    net, optimizer = build(trial, context.device)
    if train_trial(trial, net, optimizer, context).status == "diverged":
        return JobResult(None)
    stream, matched = _matched_stream(trial, net, optimizer, fresh)
    count = settings.largest_n * sequences_per_n(heavy=True)
    sources = [replace(fresh, task=replace(fresh.task, noise_alpha=alpha)) for alpha in settings.alphas]
    batches = (
        (alike[0][0], [targets for _, targets in alike])
        for alike in zip(*(source.batches(TESTING, count) for source in sources), strict=True)
    )
    sizes = [2**power for power in range(settings.largest_n.bit_length())]
    cases = []
    for alpha, found in zip(settings.alphas, stream.measure(matched, batches, _strength(trial)), strict=True):
        for clipped, evidence in (
            (False, found.evidence),
            (True, found.clipped(float(np.median(found.norm)))),
        ):
            signal, margins = _margins(trial, evidence, stream.lags, sizes, heavy=alpha < 2 and not clipped)
            windows = tuple(each.window(size) for each, size in zip(margins, sizes, strict=True))
            cases.append(
                NoiseCase(alpha, clipped, signal.noise.tail, _growth_exponent(margins, sizes), windows)
            )
    return JobResult(TailRun(trial.cell, trial.seed, count, _strength(trial), tuple(cases)))


def measure_null(settings: CellSettings, context: JobContext) -> JobResult:
    """Both estimators on a task whose targets are pure noise."""
    trial, fresh = settings.trial, _probing(settings.trial, context)
    net, optimizer = build(trial, context.device)
    if train_trial(trial, net, optimizer, context).status == "diverged":
        return JobResult(None)
    untrained, trained = (
        paper_statistic(
            *pair, fresh.batches(STATISTIC, settings.sequences), _planted_lags(trial), seed=trial.seed
        )
        for pair in (build(trial, context.device), (net, optimizer))
    )
    alarms = _false_alarms(trial, net, optimizer, fresh)
    memoryless = _memoryless_window(trial, context)
    return JobResult(NullRun(trial.cell, trial.seed, untrained, trained, *alarms, memoryless))


def measure_learning(settings: LearningSettings, context: JobContext) -> JobResult:
    """Claim 9: what the best checkpoint has learnt, and the margins before training and early in it."""
    trial, source = settings.trial, task_source(settings.trial)
    task, fresh = source.task, Fresh(source.task, source.length, context.device)
    net, optimizer = build(trial, context.device)
    if train_trial(trial, net, optimizer, context).status == "diverged":
        return JobResult(None)
    shares = tuple(learnt_shares(net, task, fresh.inputs(REGRESSION, settings.sequences)).tolist())
    assert source.train_size is not None
    names = settings.task.name, settings.task.held_out, trial.cell, trial.seed, source.train_size
    return JobResult(
        LearningRun(*names, task.lags, task.weights, shares, **_replay(settings, fresh, context))
    )


def _replay(settings: LearningSettings, fresh: Fresh, context: JobContext) -> dict[str, Any]:
    """Take the early steps once more, and probe them. Watching the whole training would keep it from resuming."""
    trial, every = settings.trial, settings.trial.training.validate_every
    early_step = every * max(round(trial.training.steps / _EARLY_SHARE / every), 1)
    net, optimizer = build(trial, context.device)
    probes = {"early_step": early_step, "initial": _own_margins(settings, net, optimizer, fresh)}

    def probe(history: LossHistory) -> bool:
        if history.steps[-1] == early_step:
            probes.update(_early_probes(settings, net, optimizer, fresh))
        return "early" in probes

    train_trial(trial, net, optimizer, context, callback=probe)
    return probes


def _own_margins(settings: LearningSettings, net: RecurrentNet, optimizer: Optimizer, fresh: Fresh) -> Any:
    inputs, targets = map(torch.cat, zip(*fresh.batches(TESTING, settings.sequences), strict=True))
    error, seed = settings.trial.audit.error, settings.trial.seed
    return own_margins(net, optimizer, fresh.task, (inputs, targets), error=error, seed=seed)


def _early_probes(
    settings: LearningSettings, net: RecurrentNet, optimizer: Optimizer, fresh: Fresh
) -> dict[str, Any]:
    lags, half = fresh.task.lags, settings.sequences // 2
    stream = PlantedStream(net, fresh.direction, lags)
    matched = stream.match(optimizer, fresh.inputs(MATCHING, half))
    batches = fresh.batches(STATISTIC, half)
    return {
        "early": _own_margins(settings, net, optimizer, fresh),
        "focus": stream.focus(matched, next(fresh.inputs(CALIBRATION, half))),
        "statistic": paper_statistic(net, optimizer, batches, lags, seed=settings.trial.seed),
    }


def _probing(trial: Trial, context: JobContext) -> Fresh:
    source = task_source(trial)
    return Fresh(source.task, source.audit_length, context.device)


def _strength(trial: Trial) -> float:
    assert trial.audit.strength is not None
    return trial.audit.strength


def _planted_lags(trial: Trial) -> list[int]:
    lags = trial.audit.model_copy(update={"lags": _PLANTED_LAGS}).probed_lags(trial.source.max_lag)
    assert lags is not None
    return lags


def _matched_stream(
    trial: Trial, net: RecurrentNet, optimizer: Optimizer, fresh: Fresh
) -> tuple[PlantedStream, torch.Tensor]:
    stream = PlantedStream(net, fresh.direction, _planted_lags(trial))
    return stream, stream.match(optimizer, fresh.inputs(MATCHING, task_source(trial).audit_sequences // 2))


def _margins(
    trial: Trial, evidence: GradientProjections, lags: Sequence[int], sizes: Sequence[int], *, heavy: bool
) -> tuple[Signal, list[Margins]]:
    """The audit's midpoint test at each size, told whether the tails are heavy rather than left to guess."""
    options: dict[str, Any] = {"confidence": trial.audit.confidence, "seed": trial.seed}
    signal = assess_signal(evidence, np.array(lags), np.ones(max(lags) + 1), **options)
    margins, spreads = measured_margins(
        evidence.descent, evidence.shift, sizes, error=trial.audit.error, heavy=heavy, **options
    )
    return signal, [
        Margins(signal.lags, margin, margin - spread, margin + spread, signal.significant)
        for margin, spread in zip(margins, spreads, strict=True)
    ]


def _growth_exponent(margins: Sequence[Margins], sizes: Sequence[int]) -> float | None:
    """The slope of ln(margin) on ln N, averaged over the lags that have a signal."""
    if not (counted := margins[0].counted).any():
        return None
    return float(np.polyfit(np.log(sizes), [np.log(each.margin[counted]).mean() for each in margins], 1)[0])


def _false_alarms(
    trial: Trial, net: RecurrentNet, optimizer: Optimizer, fresh: Fresh
) -> tuple[Window, int, int]:
    """Set the midpoint test up on one sample, and apply it to disjoint groups of another, with nothing planted."""
    stream, matched = _matched_stream(trial, net, optimizer, fresh)
    count = task_source(trial).audit_sequences // _NULL_N * _NULL_N

    def evidence(name: RandomStream, size: int) -> GradientProjections:
        batches = ((inputs, [targets]) for inputs, targets in fresh.batches(name, size))
        return stream.measure(matched, batches, _strength(trial))[0].evidence

    known = evidence(CALIBRATION, count // 2)
    _, (margins,) = _margins(trial, known, stream.lags, [_NULL_N], heavy=False)
    means = evidence(TESTING, count).descent.reshape(-1, _NULL_N, len(stream.lags)).mean(1)
    alarms = (means > known.descent.mean(0) + known.shift.mean(0) / 2)[
        :, margins.counted & (margins.margin >= 1)
    ]
    return margins.window(_NULL_N), int(alarms.sum()), alarms.size


def _memoryless_window(trial: Trial, context: JobContext) -> Window:
    source, units = task_source(trial), trial.net.hidden_size
    model = torch.nn.Sequential(
        torch.nn.Linear(source.task.input_size, units), torch.nn.Tanh(), torch.nn.Linear(units, 1)
    ).to(context.device)
    result = nets.audit(
        model,
        *source.audit(),
        lags=_planted_lags(trial),
        n=PAPER_N,
        strength=_strength(trial),
        direction=source.direction,
        seed=trial.seed,
    )
    return result.window(PAPER_N)
