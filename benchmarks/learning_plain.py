"""The learnt window by a plain torch loop, which shares no code with learnwindow: the reference for its own.

Every run takes all its updates, and the lags are found by doubling and then halving.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

Build = Callable[[int], nn.Module]


def best_share(
    build: Build, lag: int, seed: int, *, n: int, steps: int, length: int, rate: float, noise: float = 0.5
) -> float:
    """The largest share of y_t = x_{t-lag}/2 that a net explains on fresh sequences, checked 24 times."""
    torch.manual_seed(seed)
    model = build(seed)
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate)
    x, fresh = torch.randn(n, length, 1), torch.randn(128, length, 1)
    y = x[:, :-lag] / 2 + noise * torch.randn(n, length - lag, 1)
    loader = torch.utils.data.DataLoader(range(n), batch_size=16, shuffle=True)
    best, done = -float("inf"), 0
    while done < steps:
        for rows in loader:
            optimizer.zero_grad()
            outputs = model(x[rows])[:, lag - length :]  # Only the last, if the model gives no others.
            nn.functional.mse_loss(outputs, y[rows, -outputs.shape[1] :]).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            done += 1
            if done % (steps // 24) == 0:
                with torch.no_grad():
                    wanted = fresh[:, :-lag][:, -outputs.shape[1] :] / 2
                    error = (model(fresh)[:, lag - length :] - wanted).square().sum() / wanted.square().sum()
                best = max(best, 1 - float(error))
            if done == steps:
                break
    return best


def plain_window(build: Build, seed: int, *, length: int, **training: Any) -> tuple[int, int]:
    """The longest lag that is learnt, and the number of runs that it took."""
    low, high, runs = 0, 3 * length // 4 + 1, 0
    while high - low > 1:
        lag = min(max(2 * low, 4), (low + high) // 2)
        runs += 1
        if best_share(build, lag, seed, length=length, **training) >= 0.5:
            low = lag
        else:
            high = lag
    return low, runs
