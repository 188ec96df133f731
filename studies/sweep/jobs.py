"""One point of a sweep: train a net, then audit its best checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch
import xarray as xr

from ... import nets
from ...nets.devices import to_device
from ...nets.net import RecurrentNet, make_net
from ...nets.training.loop import LossHistory, train
from ...nets.training.losses import held_out_error
from ...nets.training.optimizers import make_optimizer
from ...nets.training.snapshots import to_arrays
from ...records.audit.parts import WINDOW_KINDS, Window
from ...records.audit.result import AuditResult
from ...records.storage.job_result import JobResult
from ..engine.jobs import Job, JobContext
from .config import AuditConfig, Config, NetConfig, TrainingConfig
from .sources import SeriesSource, TaskSource


@dataclass(frozen=True)
class Trial:
    """All that decides one net's training and audit. Trials with one seed see the same data."""

    cell: str
    optimizer: str
    seed: int
    source: TaskSource | SeriesSource
    net: NetConfig
    training: TrainingConfig
    audit: AuditConfig

    @property
    def noise_alpha(self) -> float | None:
        return self.source.task.noise_alpha if isinstance(self.source, TaskSource) else None

    @property
    def train_size(self) -> int | None:
        return self.source.train_size if isinstance(self.source, TaskSource) else None

    @property
    def key(self) -> str:
        """Such as ``gru-adamw-seed0``, or ``gru-adamw-alpha1.5-n256-seed0``."""
        noise = "" if self.noise_alpha in (None, 2) else f"-alpha{self.noise_alpha!r}"
        size = "" if self.train_size is None else f"-n{self.train_size}"
        return f"{self.cell}-{self.optimizer}{noise}{size}-seed{self.seed}"

    @property
    def job(self) -> Job:
        return Job(self.key, run_trial, self)


def list_trials(config: Config, series: SeriesSource | None = None) -> list[Trial]:
    """The product of the config's lists, seed by seed, so that an unfinished sweep has every cell early."""
    return [
        Trial(cell, optimizer, seed, source, config.net, config.training, config.audit)
        for seed in config.seeds
        for source in ([series] if series else _task_sources(config, seed))
        for optimizer, cell in product(config.optimizers, config.cells)
    ]


def _task_sources(config: Config, seed: int) -> list[TaskSource]:
    task, audit = config.task, config.audit
    assert task and config.noise_alphas and config.train_sizes
    assert audit.sequences and audit.length and audit.max_lag
    probe = (audit.sequences, audit.length, audit.max_lag)
    return [
        TaskSource(task.make(noise_alpha, seed), task.length, None if size == "fresh" else size, *probe)
        for noise_alpha, size in product(config.noise_alphas, config.train_sizes)
    ]


def run_trial(trial: Trial, context: JobContext) -> JobResult:
    """The job of a sweep. Its values are a run's entry in the summary, from ``status`` on."""
    net, optimizer = build(trial, context.device)
    history = train_trial(trial, net, optimizer, context)
    curves = ("steps", "train_loss", "validation_loss", "best_step")
    values = {
        "status": history.status,
        "reason": history.reason,
        "training": {name: getattr(history, name) for name in curves} if history.steps else None,
    }
    if history.status == "diverged":
        return JobResult(values)
    result = audit_trial(trial, net, optimizer, context)
    return JobResult(values | result.to_dict(), labelled_arrays(history, result), to_arrays(net.state_dict()))


def build(trial: Trial, device: torch.device) -> tuple[RecurrentNet, torch.optim.Optimizer]:
    """The trial's untrained net, on `device`, and its optimizer."""
    net = make_net(
        trial.cell,
        input_size=trial.source.shape.input_size,
        hidden_size=trial.net.hidden_size,
        layer_norm=trial.net.layer_norm,
        retention=trial.net.cell_retention.get(trial.cell, trial.net.retention),
        random_gate=trial.cell in trial.net.random_gates,
        seed=trial.seed,
    ).to(device)
    rate, decay = trial.training.learning_rate[trial.optimizer], trial.training.weight_decay
    return net, make_optimizer(trial.optimizer, net.parameters(), learning_rate=rate, weight_decay=decay)


def train_trial(
    trial: Trial,
    net: RecurrentNet,
    optimizer: torch.optim.Optimizer,
    context: JobContext,
    *,
    callback: Callable[[LossHistory], bool | None] | None = None,
) -> LossHistory:
    """Train as the trial says, and leave `net` and `optimizer` at the checkpoint that it keeps.

    With a `callback`, as for `train`, an interrupted job starts again, so that the callback misses nothing.
    """
    settings = trial.training
    inputs, targets = (
        to_device(part, context.device) for part in trial.source.validation(settings.validation_size)
    )
    return train(
        net,
        optimizer,
        trial.source.batches(settings.batch_size, trial.seed, context.device),
        steps=settings.steps,
        clip=settings.clip or None,
        validate=lambda model: held_out_error(
            model, inputs, targets, batch_size=max(64, settings.batch_size)
        ),
        every=settings.validate_every,
        keep_best=settings.keep_best,
        callback=callback,
        checkpoints=None if callback else context.checkpoints,
        progress=context.progress,
    )


def audit_trial(
    trial: Trial, net: RecurrentNet, optimizer: torch.optim.Optimizer, context: JobContext
) -> AuditResult:
    """Audit `net` as it is now, on sequences that training never saw."""
    settings, max_lag = trial.audit, trial.source.max_lag
    inputs, targets = (to_device(part, context.device) for part in trial.source.audit())
    return nets.audit(
        net,
        inputs,
        targets,
        max_lag=max_lag,
        lags=settings.probed_lags(max_lag),
        n=None if settings.n is None else sorted(settings.n),
        strength=settings.strength,
        direction=trial.source.direction,
        error=settings.error,
        confidence=settings.confidence,
        optimizer=optimizer,
        truncation=settings.truncation,
        seed=trial.seed,
        progress=context.progress,
    )


def labelled_arrays(history: LossHistory, result: AuditResult) -> xr.Dataset:
    """Everything by step, lag, sample size or unit. What is unknown is NaN, and what doesn't apply absent."""
    by_lag = {
        "signal": result.signal,
        "signal_low": result.signal_low,
        "signal_high": result.signal_high,
        "noise_scale": result.noise_scale,
        "envelope_exact": result.envelope.exact,
        "envelope_paper": result.envelope.paper,
        "envelope_paired": result.envelope.paired,
        "planted_signal": result.planted_signal,
        "required_measured": result.required.measured,
        "required_from_signal": result.required.from_signal,
    }
    arrays = _along("step", train_loss=history.train_loss, validation_loss=history.validation_loss)
    arrays |= _along("lag", **by_lag)
    for layer in result.layers[:1]:
        arrays |= _along("unit", time_scale=layer.time_scales, base_rate=layer.base_rates)
    for kind in WINDOW_KINDS:
        arrays |= _windows(f"window_{kind}", getattr(result.windows, kind) or ())
    # A sample size can be too large for a 64-bit integer.
    sizes = np.array([window.n for window in result.windows.measured], dtype=float)
    coordinates = {"step": list(history.steps), "lag": list(result.lags), "n": sizes}
    return xr.Dataset(arrays, coordinates, {"best_step": history.best_step, "strength": result.strength})


def _windows(name: str, windows: Sequence[Window]) -> dict[str, Any]:
    if not windows:
        return {}
    lags, lows, highs = zip(*((window.lag, window.low, window.high) for window in windows), strict=True)
    status = np.array([window.status for window in windows], dtype=object)
    return _along("n", **{name: lags, f"{name}_low": lows, f"{name}_high": highs}) | {
        f"{name}_status": ("n", status)
    }


def _along(dimension: str, **curves: Sequence[float | None] | None) -> dict[str, Any]:
    return {name: (dimension, np.array(curve, dtype=float)) for name, curve in curves.items() if curve}
