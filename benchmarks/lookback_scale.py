"""The time and memory of the whole `learnwindow lookback` command, on CSV files of 32 channels.

python benchmarks/lookback_scale.py [--rows 100000 1000000]

The target follows another channel at lag 59, which a net of 48 steps must miss. Times are CPU seconds.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from scipy.signal import lfilter


def write(path: Path, rows: int) -> None:
    values = lfilter([1], [1, -0.7], np.random.default_rng(7001).normal(size=(32, rows)))
    values[0] += 0.7 * np.roll(values[5], 60)
    times = np.datetime64("2020-01-01T00:00:00") + np.arange(rows) * np.timedelta64(60, "s")
    columns = {f"x{index}" if index else "y": each.round(4) for index, each in enumerate(values)}
    csv.write_csv(pa.table({"time": times, **columns}), path)


def main(rows: list[int]) -> None:
    for count in rows:
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder) / "series.csv", count)
            command = [Path(sys.executable).with_name("learnwindow"), "lookback", path, "--length", "48"]
            process = subprocess.Popen([*command, "--out", path.with_name("out")], stdout=subprocess.DEVNULL)
            usage = os.wait4(process.pid, 0)[2]
            missed = json.loads((path.with_name("out") / "summary.json").read_text())["missed"]
        print(
            f"{count:,} rows: {usage.ru_utime + usage.ru_stime:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB at the "
            f"peak, missed {[(each['channel'], each['lag']) for each in missed]}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    main(**vars(parser.parse_args()))
