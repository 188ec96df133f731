"""The learners. Each maps tokens (batch, length, token_size) to labels (batch, length, 1)."""

import torch
from torch import Tensor, nn

from ...nets.cells import CELLS
from ...nets.retrieval.task import RetrievalTask


class Transformer(nn.Module):
    """One attention layer, then one ReLU layer on the heads' outputs.

    Each head is a module of its own, since one `nn.MultiheadAttention` would give each only a slice of the token.
    """

    def __init__(self, task: RetrievalTask, *, heads: int, width: int) -> None:
        super().__init__()
        size = task.token_size
        self.heads = nn.ModuleList(nn.MultiheadAttention(size, 1, batch_first=True) for _ in range(heads))
        self.hidden = nn.Linear(heads * size, width)
        self.readout = nn.Linear(width, 1)

    def forward(self, tokens: Tensor) -> Tensor:
        fetched = [head(tokens, tokens, tokens, need_weights=False)[0] for head in self.heads]
        return self.readout(self.hidden(torch.cat(fetched, dim=-1)).relu())


class BidirectionalRNN(nn.Module):
    """A ReLU recurrence in each direction, and a linear read-out of both states."""

    def __init__(self, task: RetrievalTask, *, units: int) -> None:
        super().__init__()
        self.rnn = nn.RNN(task.token_size, units, nonlinearity="relu", batch_first=True, bidirectional=True)
        self.readout = nn.Linear(2 * units, 1)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.readout(self.rnn(tokens)[0])


class BidirectionalGRU(nn.Module):
    """The same with GRU cells."""

    def __init__(self, task: RetrievalTask, *, units: int) -> None:
        super().__init__()
        self.rightward = CELLS["gru"](task.token_size, units)
        self.leftward = CELLS["gru"](task.token_size, units)
        self.readout = nn.Linear(2 * units, 1)

    def forward(self, tokens: Tensor) -> Tensor:
        states = self.rightward(tokens), self.leftward(tokens.flip(1)).flip(1)
        return self.readout(torch.cat(states, dim=-1))


class Feedforward(nn.Module):
    """Two ReLU layers on the flattened prompt, with an output for each position."""

    def __init__(self, task: RetrievalTask, *, widths: tuple[int, int]) -> None:
        super().__init__()
        first, second = widths
        self.layers = nn.Sequential(
            nn.Flatten(),
            nn.Linear(task.length * task.token_size, first),
            nn.ReLU(),
            nn.Linear(first, second),
            nn.ReLU(),
            nn.Linear(second, task.length),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layers(tokens)[..., None]
