from types import SimpleNamespace

import pytest
import torch
from torch import nn


class Wrapped(nn.Module):
    """A torch recurrent module with a linear head, on every step or on the last one."""

    def __init__(self, rnn, outputs=1, *, last=False):
        super().__init__()
        self.rnn, self.last = rnn, last
        self.head = nn.Linear(rnn.proj_size or rnn.hidden_size, outputs)

    def forward(self, x):
        hidden = self.rnn(x)[0]
        return self.head(hidden.select(int(self.rnn.batch_first), -1) if self.last else hidden)


class Filter(nn.Conv1d):
    """A causal filter of equal taps."""

    def __init__(self, taps, channels=1):
        super().__init__(channels, 1, taps, padding=taps - 1)
        nn.init.constant_(self.weight, 0.1)

    def forward(self, x):
        return super().forward(x.mT)[..., : x.shape[1]].mT


class Leaky(nn.Module):
    """h = λ·h + x as one fixed matrix, with only the read-out trained."""

    def __init__(self, retention, steps):
        super().__init__()
        lag = torch.arange(steps)[:, None] - torch.arange(steps)
        self.register_buffer("kernel", (retention ** lag.double().abs()).tril().float())
        self.readout = nn.Parameter(torch.tensor(1e-4))

    def forward(self, x):
        return self.readout * (x[..., 0] @ self.kernel.T)[..., None]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def models():
    return SimpleNamespace(Wrapped=Wrapped, Filter=Filter, Leaky=Leaky)


@pytest.fixture
def noise():
    """Independent Gaussian inputs and targets."""

    def draw(count, steps, channels=1, outputs=1, seed=0):
        generator = torch.Generator().manual_seed(seed)
        return tuple(torch.randn(count, steps, width, generator=generator) for width in (channels, outputs))

    return draw
