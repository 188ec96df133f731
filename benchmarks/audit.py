"""What an audit costs in epochs of training, and how its memory grows with the number of sequences.

python benchmarks/audit.py [--models nn.LSTM,gru] [--rounds 3] [--no-memory]
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch
from cell_peers import StockNet
from cell_timing import hardware, print_table
from torch import Tensor, nn
from torch.utils.data import DataLoader, IterableDataset

from learnwindow import nets

SEQUENCES, LENGTH, INPUTS, UNITS, MAX_LAG = 1024, 128, 4, 32, 64
MODELS = ("nn.LSTM", "nn.GRU", "nn.LSTM+3", "nn.GRU+3", "const", "shared", "diag", "gru", "lstm")


def build(name: str) -> nn.Module:
    """A name such as nn.LSTM+3 adds to the bias of the gate that keeps the state, so that every lag has a signal."""
    torch.manual_seed(0)
    if not name.startswith("nn."):
        return nets.make_net(name, input_size=INPUTS, hidden_size=UNITS)
    kind, _, bias = name.removeprefix("nn.").partition("+")
    net = StockNet(getattr(nn, kind), INPUTS, UNITS)
    with torch.no_grad():
        net.get_parameter("rnn.bias_hh_l0")[UNITS : 2 * UNITS] += float(bias or 0)
    return net


def epoch(x: Tensor) -> Callable[[], None]:
    """`nn.LSTM` alone, forward and backward, on batches of 64 in the layout that it prefers."""
    layer, d_hidden = nn.LSTM(INPUTS, UNITS), torch.randn(LENGTH, 64, UNITS)
    batches = [batch.transpose(0, 1).contiguous() for batch in x.split(64)]

    def run() -> None:
        for batch in batches:
            torch.autograd.grad(layer(batch)[0], list(layer.parameters()), d_hidden)

    return run


def cpu_seconds(run: Callable[[], object]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def cost(name: str, x: Tensor, y: Tensor, rounds: int) -> list[str]:
    """Each audit is set against the epochs just before and after it, which a busy spell slows alike."""
    audit, train = partial(nets.audit, build(name)), epoch(x)
    audit(x[:32, :8], y[:32, :8])
    train()
    audits, epochs = [], [[cpu_seconds(train) for _ in range(3)]]
    for _ in range(rounds):
        audits.append(cpu_seconds(partial(audit, x, y, max_lag=MAX_LAG)))
        epochs.append([cpu_seconds(train) for _ in range(3)])
    ratios = [taken / statistics.median(epochs[at] + epochs[at + 1]) for at, taken in enumerate(audits)]
    spread = f"{min(ratios):.1f} to {max(ratios):.1f}"
    return [name, f"{statistics.median(audits):.2f}", f"{statistics.median(ratios):.1f}", spread]


class Stream(IterableDataset):
    """Sequences made as they are read, so that only the audit's own memory is measured."""

    def __init__(self, count: int) -> None:
        self.count = count

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        generator = torch.Generator().manual_seed(0)
        for _ in range(self.count // 256):
            yield tuple(torch.randn(256, LENGTH, width, generator=generator) for width in (INPUTS, 1))


def streamed(name: str, count: int) -> list[str]:
    torch.set_num_threads(1)
    audit = partial(nets.audit, build(name))
    audit(torch.randn(32, 8, INPUTS), torch.randn(32, 8, 1))
    taken = cpu_seconds(partial(audit, DataLoader(Stream(count), batch_size=None), max_lag=MAX_LAG))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return [name, f"{count:,}", f"{taken:.1f}", f"{peak:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Time default audits on one thread, by the CPU clock.")
    parser.add_argument("--models", default=",".join(MODELS), help="with commas between")
    parser.add_argument("--rounds", type=int, default=3, help="audits of each model, or 0 for none")
    parser.add_argument("--no-memory", action="store_true", help="leave out the table of peak memory")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(1)
    x, y = torch.randn(SEQUENCES, LENGTH, INPUTS), torch.randn(SEQUENCES, LENGTH, 1)
    print(f"{hardware('cpu')}\n{SEQUENCES}×{LENGTH}×{INPUTS}×{UNITS}, max_lag={MAX_LAG}, with truncation\n")
    # A child starts from its parent's peak, so the memory is measured before any audit has run here.
    if not options.no_memory:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
            cases = [(name, count) for name in ("nn.LSTM", "gru") for count in (SEQUENCES, 10 * SEQUENCES)]
            rows = [fresh.submit(streamed, *case).result() for case in cases]
        print_table(["model", "sequences", "seconds", "peak MB"], rows)
        print()
    if options.rounds:
        rows = [cost(name, x, y, options.rounds) for name in options.models.split(",")]
        print_table(["model", "seconds", "epochs", "over the rounds"], rows)


if __name__ == "__main__":
    main()
