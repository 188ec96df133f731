"""How much history does my own LSTM need, and what does it miss?

python examples/lookback.py               made-up hourly sales, which follow the advertising of 30 hours before
python examples/lookback.py FILE COLUMN   your own series
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy.signal import lfilter
from torch import nn

from learnwindow import figures, nets, records

LENGTH, REACH = 24, 72


class Forecaster(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(channels, 16, batch_first=True), nn.Linear(16, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.lstm(x)[0][:, -1])


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("file", nargs="?")
parser.add_argument("column", nargs="?")
parser.add_argument("--steps", type=int, default=600, help="training steps")
parser.add_argument("--out", type=Path, default=Path("runs/lookback-example"))
options = parser.parse_args()

if options.file:
    table = records.read_series(options.file, options.column)
    values, names = table.values, table.columns
else:
    advertising, noise = np.random.default_rng(0).normal(size=(2, 6000))
    sales = lfilter([1], [1, -0.4, 0, 0, 0, 0, -0.4], noise) + 0.7 * np.roll(advertising, 30)
    values, names = np.column_stack([sales, advertising]), ("sales", "advertising")

# Scale by the training rows alone, and hold out the last quarter.
cut = 3 * len(values) // 4
series = torch.tensor(
    (values - np.nanmean(values[:cut], 0)) / np.nanstd(values[:cut], 0), dtype=torch.float32
)
# The windows are longer than the model takes, so that lags beyond it can be found. A missing target stays NaN.
inputs, targets = series[:-1].nan_to_num().unfold(0, REACH, 1).mT, series[REACH:, :1]
train, test = ((inputs[rows], targets[rows]) for rows in (slice(cut - REACH), slice(cut - REACH, None)))

torch.manual_seed(0)
model = Forecaster(len(names))
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
for _ in range(options.steps):
    rows = torch.randint(len(train[0]), (64,))
    known = rows[~targets[rows, 0].isnan()]
    optimizer.zero_grad()
    (model(inputs[known, -LENGTH:]) - targets[known]).square().mean().backward()
    optimizer.step()

result = nets.lookback(model, train, test, model_length=LENGTH, names=names)
print(result)
result.save(options.out / "lookback.json")
figures.plot_lookback(result).figure.savefig(options.out / "lookback.png")
