"""The designs and inputs that the command names, in a form that a worker can rebuild."""

import inspect
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ...datafiles.forecast import disjoint_windows
from ...datafiles.sequences import read_inputs
from ...datafiles.series import read_series
from ...nets.adapter.loading import find_factory
from ...nets.learning.designs import Build, Design
from ...nets.net import make_net
from ...nets.training.optimizers import make_optimizer


@dataclass(frozen=True)
class Recipe:
    """How nets are built and trained. `hidden_size`, `retention` and `layer_norm` are for the built-in cells."""

    hidden_size: int
    retention: float
    layer_norm: bool
    optimizer: str
    learning_rate: float
    batch_first: bool
    channels_first: bool | None


def design_of(name: str, recipe: Recipe, input_size: int, device: torch.device) -> Design:
    """`name` is a built-in cell, or ``module:function``."""

    def cell(seed: int) -> nn.Module:
        return make_net(
            name,
            input_size=input_size,
            hidden_size=recipe.hidden_size,
            retention=recipe.retention,
            layer_norm=recipe.layer_norm,
            seed=seed,
        )

    optimizer = partial(make_optimizer, recipe.optimizer, learning_rate=recipe.learning_rate)
    if ":" in name:
        return Design(
            name, _taking_a_seed(name), optimizer, recipe.batch_first, device, recipe.channels_first
        )
    return Design(name, cell, optimizer, device=device)


def read_own_inputs(
    path: Path, columns: list[str] | None, time: str | None, length: int
) -> tuple[np.ndarray, list[str]]:
    """Sequences from an .npz, or standardised disjoint windows of a table's `columns`; and notes on them."""
    if not columns:
        return read_inputs(path), []
    series = read_series(path, columns[0], columns=columns[1:], time=time)
    inputs, _ = disjoint_windows(
        series.values, series.values[:, 0], length=length, max_lag=None, standardise=True
    )
    note = (
        f"The inputs are {len(inputs):,} disjoint windows of {length} rows of {', '.join(series.columns)}, "
        f"standardised. The dependency is planted on {series.target}."
    )
    return inputs, [*series.notes, note]


def _taking_a_seed(factory: str) -> Build:
    """The function that `learnwindow audit` takes has no argument, and serves here too: torch is seeded for it."""
    function = find_factory(factory)
    if isinstance(function, nn.Module):
        raise ValueError(
            f"{factory} is a model, and each run needs a fresh one: name a function that builds it"
        )
    parameters = inspect.signature(function).parameters
    if "seed" in parameters and parameters["seed"].kind != inspect.Parameter.POSITIONAL_ONLY:
        return lambda seed: function(seed=seed)
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    required = [
        each for each in parameters.values() if each.default is each.empty and each.kind not in variadic
    ]
    return function if required else lambda seed: function()
