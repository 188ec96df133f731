"""Checks learnwindow on a real GPU, and writes one short file to send to its developers: `make gpu-check`.

It runs the engines' tests, the main job and the benchmark beside cuDNN. A step that fails doesn't stop the others.
"""

import argparse
import platform
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from cell_timing import hardware

from learnwindow.nets.devices import choose_device

ROOT = Path(__file__).resolve().parents[1]
KEPT_LINES = 40
"""Of each step's output, from its end."""

SLOWER_ROUTE = "can't be used on"
"""Part of the warning that the kernels or the graphs gave way."""


@dataclass(frozen=True)
class Step:
    """Python's `arguments`. The step fails on a non-zero status, or on output that matches `fault`."""

    name: str
    arguments: tuple[str, ...]
    fault: str = SLOWER_ROUTE


def steps(scratch: Path) -> list[Step]:
    tests = "-m pytest -q -rfEs --tb=line -p no:cacheprovider tests/nets/kernels/test_gpu_engines.py"
    job = ("-c", "from learnwindow.cli.main import main; main()", "run", "quick", "--device", "cuda")
    benchmark = "benchmarks/cells.py --device cuda --peers torch,reference"
    return [
        Step("The engines' tests", tuple(tests.split()), fault=r"\d+ skipped"),
        Step("The main job", (*job, "--out", str(scratch / "quick"))),
        Step("The benchmark beside cuDNN", tuple(benchmark.split())),
    ]


def conduct(step: Step) -> tuple[bool, str]:
    """Whether the step passed, and its section of the report."""
    print(f"{step.name} ...", end=" ", flush=True)
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *step.arguments],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    lines = [line[:400] for line in done.stdout.splitlines() if line.strip()]
    passed = done.returncode == 0 and not re.search(step.fault, done.stdout)
    verdict = f"{'passed' if passed else 'FAILED'} in {time.perf_counter() - start:.0f} s"
    print(verdict)
    earlier = [line for line in lines[:-KEPT_LINES] if re.search(step.fault, line)][:5]
    output = "\n".join(earlier + lines[-KEPT_LINES:])
    return passed, f"## {step.name}: {verdict}\n\n```\n{output}\n```\n"


def versions() -> str:
    found = {each.name.lower(): each.version for each in metadata.distributions() if each.name}
    packages = ", ".join(
        f"{name} {found.get(name, 'missing')}" for name in ("learnwindow", "triton", "numba")
    )
    return f"{hardware('cuda')}\n{packages}, Python {platform.python_version()}, {platform.platform()}\n"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Check learnwindow on this machine's GPU.")
    parser.add_argument("--out", type=Path, default=ROOT / "runs", help="the folder for the report")
    folder = parser.parse_args(arguments).out
    try:
        choose_device("cuda")
    except ValueError as error:
        cause = re.sub(r"[:,]( or)? use device cpu$", "", str(error))
        print(f"There is no GPU to check: {cause}.", file=sys.stderr)
        return 2
    folder.mkdir(parents=True, exist_ok=True)
    path, verdicts = folder / time.strftime("gpu-check-%Y%m%d-%H%M%S.md"), []
    with path.open("x", encoding="utf-8") as report, tempfile.TemporaryDirectory() as scratch:
        print(f"# learnwindow on a GPU\n\n{versions()}", file=report, flush=True)
        for step in steps(Path(scratch)):
            passed, section = conduct(step)
            verdicts.append(passed)
            print(section.replace(str(ROOT), ".").replace(str(Path.home()), "~"), file=report, flush=True)
    print(f"Please send us {path}")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
