"""The corpus on which the learnt window's forecast and advice are judged, and the nets in it.

Two parts are drawn alike, from different seeds. The forecast and the rules of `limited_by` were developed on one.
The other is held out for the figures that the manual quotes.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from learnwindow import nets

STOCK = ("nn.GRU", "nn.LSTM")
# A prime number of them, so that the cells rotate through the families.
CELLS = ("gru", "lstm", "diag", "nn.GRU", "shared", "const", "gru", "lstm", "nn.LSTM", "diag", "gru")
DEVELOPMENT, HELD_OUT = range(72), range(7001, 7037)


class Stock(nn.Module):
    """torch's own layer with a read-out. `bias` is that of the gate which keeps the state, if given."""

    def __init__(self, layer: str, units: int, bias: float | None = None) -> None:
        super().__init__()
        self.rnn = getattr(nn, layer.removeprefix("nn."))(1, units, batch_first=True)
        self.readout = nn.Linear(units, 1)
        if bias is not None:
            with torch.no_grad():
                self.rnn.bias_ih_l0[units : 2 * units] = bias
                self.rnn.bias_hh_l0[units : 2 * units] = 0

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.readout(self.rnn(x)[0])


class LastStep(Stock):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.readout(self.rnn(x)[0][:, -1:])


@dataclass(frozen=True)
class Case:
    cell: str = "gru"
    units: int = 32
    retention: float = 0.9
    layer_norm: bool = False
    rate: float = 3e-3
    n: int = 512
    steps: int = 1200
    length: int = 128
    noise: float = 0.5
    noise_alpha: float = 2.0
    seed: int = 0

    def build(self, seed: int) -> nn.Module:
        if self.cell in STOCK:
            return Stock(self.cell, self.units, math.log(self.retention / (1 - self.retention)))
        sizes: dict[str, Any] = {"input_size": 1, "hidden_size": self.units, "layer_norm": self.layer_norm}
        return nets.make_net(self.cell, retention=self.retention, seed=seed, **sizes)

    def optimizer(self, parameters: Any) -> torch.optim.Optimizer:
        return torch.optim.AdamW(parameters, lr=self.rate)

    def window(self, **options: Any) -> Any:
        task = {
            name: getattr(self, name) for name in ("n", "steps", "length", "noise", "noise_alpha", "seed")
        }
        return nets.learnt_window(self.build, optimizer=self.optimizer, **task | options)


# What each family of cases changes, so that every limit binds somewhere.
_USUAL: dict[str, tuple[Any, ...]] = {
    "units": (16, 24, 32),
    "retention": (0.5, 0.7, 0.8, 0.9),
    "layer_norm": (False, True),
    "rate": (1e-3, 3e-3, 3e-3, 1e-2),
    "n": (256, 512, 2048),
    "steps": (600, 800, 1200),
    "length": (64,),
    "noise": (0.25, 0.5),
}
_FAMILIES: tuple[dict[str, tuple[Any, ...]], ...] = (
    {},
    {"n": (8, 16, 32, 64), "rate": (3e-3, 1e-2), "noise": (0.5, 0.75)},
    {"units": (3, 4, 6, 8), "rate": (1e-2, 2e-2), "steps": (1200, 2400), "length": (48,)},
    {"noise_alpha": (1.5, 1.8), "n": (64, 256, 1024), "rate": (3e-3, 1e-2)},
    {
        "units": (32,),
        "rate": (3e-3,),
        "steps": (1200,),
        "n": (32, 128, 512),
        "length": (128,),
        "noise": (0.5,),
    },
    {"length": (12, 16, 32), "rate": (3e-3, 1e-2), "n": (512, 2048)},
)
_TURNS = (0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 0, 1)


def case(number: int) -> Case:
    """The number seeds the choice of settings, and also the data and the weights."""
    generator = np.random.default_rng(number)
    choices = _USUAL | _FAMILIES[_TURNS[number % len(_TURNS)]]
    values = {name: options[generator.integers(len(options))] for name, options in choices.items()}
    return Case(cell=CELLS[number % len(CELLS)], seed=number, **values)
