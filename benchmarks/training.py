"""Whole training steps of small nets, against torch's own update and against an earlier release.

python benchmarks/training.py [--release CHECKOUT]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from cell_peers import StockNet, released_module
from cell_timing import best_times, hardware, print_table
from torch import Tensor, nn

from learnwindow.nets import make_net
from learnwindow.nets.training.losses import squared_error
from learnwindow.nets.training.step import training_step

BATCH, LENGTH, INPUTS, UNITS = 16, 128, 4, 32
STEPS = 20
SIDE = 1024


def adamw(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), fused=True)


def ours(model: nn.Module, batch: tuple[Tensor, Tensor]) -> Callable[[], object]:
    step = training_step(model, adamw(model), clip=1.0)
    return lambda: [step(*batch) for _ in range(STEPS)]


def by_torch(
    model: nn.Module, batch: tuple[Tensor, Tensor], loss: Callable = squared_error
) -> Callable[[], None]:
    optimizer, parameters = adamw(model), list(model.parameters())

    def steps() -> None:
        for _ in range(STEPS):
            for parameter in parameters:
                parameter.grad = None
            loss(model, batch).backward()
            nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()

    return steps


def released(checkout: Path, cell: str, batch: tuple[Tensor, Tensor]) -> Callable[[], None]:
    """The update of the first release's training loop, with its own net, kernels and loss."""
    net = released_module(checkout, "nets").make_net(cell, input_size=INPUTS, hidden_size=UNITS)
    return by_torch(net, batch, released_module(checkout, "nets.training").squared_error)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time whole training steps on one thread, by the CPU clock.")
    parser.add_argument(
        "--release", type=Path, help="a checkout of the first release, to run beside this one"
    )
    parser.add_argument("--seconds", type=float, default=3, help="for each row")
    options = parser.parse_args()
    torch.set_num_threads(1)
    batch, square = (
        (torch.randn(BATCH, LENGTH, INPUTS), torch.randn(BATCH, LENGTH, 1)),
        torch.randn(SIDE, SIDE),
    )
    rows = []
    for name, blocks in {"gru": 3, "lstm": 4, "nn.GRU": 3, "nn.LSTM": 4}.items():
        stock = name.startswith("nn.")
        models = [
            StockNet(getattr(nn, name[3:]), INPUTS, UNITS)
            if stock
            else make_net(name, input_size=INPUTS, hidden_size=UNITS)
            for _ in range(2)
        ]
        runs = {
            "ours": ours(models[0], batch),
            "torch": by_torch(models[1], batch),
            "product": lambda: square @ square,
        }
        if options.release and not stock:
            runs["release"] = released(options.release, name, batch)
        times = best_times(runs, seconds=options.seconds, cpu_time=True)
        step, rate = times["ours"] / STEPS, 2 * SIDE**3 / times["product"]
        work = 2 * BATCH * LENGTH * blocks * UNITS * (3 * UNITS + 2 * INPUTS)
        ratios = [
            f"{times[peer] / times['ours']:.2f}" if peer in times else "" for peer in ("torch", "release")
        ]
        rows.append(
            [name, f"{1e3 * step:.2f}", *ratios, f"{100 * work / step / rate:.0f}", f"{rate / 1e9:.0f}"]
        )
    print(
        f"{hardware('cpu')}\n{BATCH}×{LENGTH}×{INPUTS}×{UNITS}, with the read-out, the loss, clipping and AdamW\n"
    )
    print_table(
        ["net", "ms", "× torch's update", "× first release", "% of product rate", "GFLOP/s of products"], rows
    )


if __name__ == "__main__":
    main()
