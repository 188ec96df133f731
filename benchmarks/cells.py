"""Times a forward and backward pass of each cell against its peers, and prints the table of ratios.

python benchmarks/cells.py
python benchmarks/cells.py --device cuda
python benchmarks/cells.py --cells lstm --sizes 64x512x16x128 --peers torch,product --threads 2
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cell_peers
import torch
from cell_peers import Pass
from cell_timing import best_times, hardware, print_table

from learnwindow.nets import make_net
from learnwindow.nets.cells import CELLS

SIZES = "32x128x4x32,44x200x7x50,64x256x16x64,50x300x11x100,64x512x16x128"
PEERS = {
    "torch": "× nn.LSTM/GRU",
    "jax": "× JAX",
    "reference": "× reference",
    "product": "% of product rate",
    "threads": "2 threads ÷ 1",
    "training": "training step × reference",
}
Size = tuple[int, ...]


@dataclass(frozen=True)
class Bench:
    device: str
    threads: int
    peers: list[str]
    layer_norm: bool
    seconds: float
    cpu_time: bool
    release: Path | None = None

    @property
    def side(self) -> int:
        """Of the square matrices whose product sets the limit."""
        return 8192 if self.device == "cuda" else 1536

    def timed(self, run: Pass, threads: int | None = None) -> Pass:
        count = threads or self.threads

        def to_the_end() -> None:
            if torch.get_num_threads() != count:
                torch.set_num_threads(count)
            run()
            if self.device == "cuda":
                torch.cuda.synchronize()

        return to_the_end

    def product(self) -> Pass:
        left, right, out = torch.randn(3, self.side, self.side, device=self.device)
        return lambda: torch.mm(left, right, out=out)

    def product_times(self) -> dict[str, float]:
        """By the number of threads."""
        counts = sorted({self.threads, 1, 2} if "threads" in self.peers else {self.threads})
        product = self.product()
        runs = {str(count): self.timed(product, count) for count in counts}
        return best_times(runs, seconds=self.seconds, cpu_time=self.cpu_time)

    def training_step(self, name: str, size: Size, *, fused: bool) -> Pass:
        """With the read-out, the loss, clipping and AdamW."""
        net = make_net(name, input_size=size[2], hidden_size=size[3], layer_norm=self.layer_norm).to(
            self.device
        )
        net.fused = fused
        optimizer = torch.optim.AdamW(net.parameters(), fused=True)
        x, y = torch.randn(size[:3], device=self.device), torch.randn(*size[:2], 1, device=self.device)

        def step() -> None:
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(net(x), y).backward()
            torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)
            optimizer.step()

        return step

    def measure(self, name: str, size: Size) -> dict[str, float]:
        batch, length, inputs, units = size
        cell = make_net(name, input_size=inputs, hidden_size=units, layer_norm=self.layer_norm).cell.to(
            self.device
        )
        data = cell, *(torch.randn(batch, length, width, device=self.device) for width in (inputs, units))
        makers: dict[str, Callable[[], Pass | None]] = {
            "torch": lambda: cell_peers.built_in(*data),
            "jax": lambda: cell_peers.jax_scan(*data),
            "reference": lambda: cell_peers.own(*data, fused=False),
            "product": self.product,
        }
        ours = cell_peers.own(*data)
        runs = {"ours": self.timed(ours)}
        runs |= {peer: self.timed(run) for peer in makers if peer in self.peers and (run := makers[peer]())}
        if self.release:
            runs["release"] = self.timed(cell_peers.released(self.release, *data))
        if "threads" in self.peers:
            runs |= {"one": self.timed(ours, 1), "two": self.timed(ours, 2)}
        if "training" in self.peers:
            runs["fused step"] = self.timed(self.training_step(name, size, fused=True))
            runs["plain step"] = self.timed(self.training_step(name, size, fused=False))
        return best_times(runs, seconds=self.seconds, cpu_time=self.cpu_time)

    def row(self, name: str, size: Size, times: dict[str, float], rate: float) -> list[str]:
        batch, length, inputs, units = size
        rows = len(make_net(name, input_size=inputs, hidden_size=units).cell.bias)
        # Only products count: with U forward, backward and for its gradient; with W forward and for its own.
        share = 2 * batch * length * rows * (3 * units + 2 * inputs) / times["ours"] / rate
        ratios = [f"{100 * share:.0f}" if peer == "product" else ratio(peer, times) for peer in self.peers]
        ratios += [f"{times['release'] / times['ours']:.2f}"] if self.release else []
        return ["×".join(map(str, size)), name, f"{1e3 * times['ours']:.2f}", *ratios]


def ratio(peer: str, times: dict[str, float]) -> str:
    if peer == "threads":
        return f"{times['one'] / times['two']:.2f}"
    if peer == "training":
        return f"{times['plain step'] / times['fused step']:.1f}"
    return f"{times[peer] / times['ours']:.1f}" if peer in times else ""


def parse() -> argparse.Namespace:
    def some_of(choices: dict) -> Callable[[str], list[str]]:
        def read(text: str) -> list[str]:
            if not set(text.split(",")) <= set(choices):
                raise argparse.ArgumentTypeError(f"choose from {','.join(choices)}")
            return text.split(",")

        return read

    def sizes(text: str) -> list[Size]:
        found = [tuple(map(int, size.split("x"))) for size in text.split(",")]
        if any(len(size) != 4 or min(size) < 1 for size in found):
            raise argparse.ArgumentTypeError("write each size as BATCHxLENGTHxINPUTSxUNITS")
        return found

    parser = argparse.ArgumentParser(
        description="Time each cell's forward and backward pass against its peers."
    )
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=int, default=1, help="for the cells and their peers alike")
    parser.add_argument("--cells", type=some_of(CELLS), default=",".join(CELLS))
    parser.add_argument("--sizes", type=sizes, default=SIZES, help="BATCHxLENGTHxINPUTSxUNITS,...")
    parser.add_argument(
        "--peers", type=some_of(PEERS), default="torch,jax,reference,product,threads", help=",".join(PEERS)
    )
    parser.add_argument("--release", type=Path, help="a checkout of an earlier release, as a further peer")
    parser.add_argument("--layer-norm", action="store_true")
    parser.add_argument("--seconds", type=float, default=1.5, help="the least time to spend on each row")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    options = parser.parse_args()
    if options.cpu_time and (options.threads != 1 or options.device != "cpu"):
        parser.error("--cpu-time suits only one thread on the CPU")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device: use --device cpu")
    return options


def main() -> None:
    options = parse()
    scales = options.device == "cpu" and not options.cpu_time
    peers = [peer for peer in options.peers if peer != "threads" or scales]
    if "jax" in peers and not cell_peers.start_jax(options.device, options.threads):
        print(f"JAX is left out: it is not installed for {options.device}")
        peers.remove("jax")
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False  # Equal precision: float32 throughout.
    bench = Bench(
        options.device,
        options.threads,
        peers,
        options.layer_norm,
        options.seconds,
        options.cpu_time,
        options.release,
    )
    print(f"{hardware(options.device)}; threads: {options.threads}", flush=True)
    products, own = bench.product_times(), str(options.threads)
    measured = {(name, size): bench.measure(name, size) for size in options.sizes for name in options.cells}
    # The limit is the best product of the whole run, so that a slow spell can't flatter a row.
    products[own] = min(times.get("product", products[own]) for times in [{}, *measured.values()])
    rates = {count: 2 * bench.side**3 / seconds for count, seconds in products.items()}
    print(
        "Matrix product:",
        ", ".join(f"{1e-9 * r:.0f} GFLOP/s on {n} thread(s)" for n, r in rates.items()),
        end="\n\n",
    )
    rows = [bench.row(*case, times, rates[own]) for case, times in measured.items()]
    headings = [PEERS[peer] for peer in peers] + ["× release"] * bool(options.release)
    print_table(["B×T×D×H", "cell", "ms", *headings], rows)


if __name__ == "__main__":
    main()
