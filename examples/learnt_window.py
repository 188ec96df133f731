"""Which of three designs learns a dependency 12 steps back, and what would the others need?

python examples/learnt_window.py                  measure it, in about half a minute
python examples/learnt_window.py --budget 0.125   forecast it from short runs
"""

import argparse
from pathlib import Path

import torch
from torch import nn

from learnwindow import figures, nets


class Recurrent(nn.Module):
    def __init__(self, layer: type[nn.GRU | nn.LSTM], units: int) -> None:
        super().__init__()
        self.layer, self.head = layer(1, units, batch_first=True), nn.Linear(units, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.layer(x)[0])


class Convolution(nn.Module):
    def __init__(self, taps: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.ConstantPad1d((taps - 1, 0), 0), nn.Conv1d(1, 8, taps), nn.Tanh(), nn.Conv1d(8, 1, 1)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.layers(x.mT).mT


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--lag", type=int, default=12, help="the lag to ask about")
parser.add_argument("--steps", type=int, default=600, help="the updates that training may take")
parser.add_argument("--budget", type=float, default=1.0, help="the share of them that one net may get")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--out", type=Path, default=Path("runs/learnt-window"))
options = parser.parse_args()

result = nets.learnt_window(
    {
        "GRU": lambda seed: Recurrent(nn.GRU, 32),
        "small LSTM": lambda seed: Recurrent(nn.LSTM, 4),
        "convolution": lambda seed: Convolution(8),
    },
    n=[16, 512],
    steps=options.steps,
    length=48,
    optimizer=lambda parameters: torch.optim.Adam(parameters, lr=1e-2),
    repeats=options.repeats,
    budget=options.budget,
)
print(result)
able = [design for design in result.designs if result.learns(options.lag, design=design)]
print(f"\nLag {options.lag} is learnt by: {', '.join(able) or 'none of them'}.")
result.save(options.out / "learnt.json")
figures.plot_learnt_window(result).figure.savefig(options.out / "learnt.png")
