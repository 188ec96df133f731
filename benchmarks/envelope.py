"""Times the first-order envelope against prefix sums in float64 torch, per lag.

python benchmarks/envelope.py [--threads 2] [--lags 24]
"""

import argparse
from functools import partial

import numpy as np
import torch
from cell_timing import best_times, hardware, print_table

from learnwindow.nets import make_net
from learnwindow.nets.cells.transport import Transport, first_order_envelope

# (batch, length, units, max_lag)
SIZES = ((64, 224, 32, 128), (16, 512, 50, 128), (8, 1024, 128, 256))


def prefix_sums(transport: Transport, rates: torch.Tensor, lags: list[int]) -> np.ndarray:
    """The total alone, from differences of running sums of log a and r/a."""
    retention, weights, first = transport.retention.double(), rates.double(), max(lags)
    logs = [factor.double().log().cumsum(1) for factor in (retention, *transport.extra.values())]
    ratios = (transport.rest / retention).cumsum(1)
    exit = None if transport.exit is None else transport.exit[:, first:].double()
    sums = []
    for lag in lags:
        back = slice(first - lag, rates.shape[1] - lag)
        total, *extras = ((log[:, first:] - log[:, back]).exp_() for log in logs)
        total *= (ratios[:, first:] - ratios[:, back]).add_(1)
        if exit is not None:
            total *= exit
        for extra in extras:
            total += extra
        sums.append(total.mul_(weights[:, back]).abs_().sum((0, 1)))
    return torch.stack(sums).numpy()


@torch.no_grad()
def measure(name: str, size: tuple[int, int, int, int], count: int | None) -> list[str]:
    batch, length, units, max_lag = size
    cell, x = make_net(name, input_size=4, hidden_size=units).cell, torch.randn(batch, length, 4)
    states = cell.record(x).states
    previous = tuple(torch.nn.functional.pad(part[:, :-1], (0, 0, 1, 0)) for part in states)
    transport, rates = cell.transport(x, previous, states), torch.rand_like(states[0])
    anchors = (torch.arange(length) >= max_lag).expand(batch, length)
    lags = np.unique(np.linspace(1, max_lag, count or max_lag).round()).astype(int).tolist()
    ours = partial(first_order_envelope, transport, rates, lags, anchors)
    peer = partial(prefix_sums, transport, rates, lags)
    np.testing.assert_allclose(ours()["total"], peer(), rtol=1e-6)
    times = best_times({"ours": ours, "peer": peer}, seconds=1.0, cpu_time=torch.get_num_threads() == 1)
    per_lag = [f"{1e6 * seconds / len(lags):.0f}" for seconds in times.values()]
    return [name, str(size), str(len(lags)), *per_lag, f"{times['peer'] / times['ours']:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the first-order envelope against prefix sums.")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument(
        "--lags", type=int, help="how many lags to ask for; by default all, as the audit does"
    )
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    print(f"{hardware('cpu')}, {options.threads} thread(s)\n")
    rows = [measure(name, size, options.lags) for size in SIZES for name in ("diag", "gru", "lstm")]
    print_table(["cell", "B, T, H, max_lag", "lags", "µs per lag", "prefix sums", "speed-up"], rows)


if __name__ == "__main__":
    main()
