"""Time `read_series` against pandas, which is told the format that `read_series` has to find.

python benchmarks/reading.py [ROWS]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from learnwindow.datafiles.series import read_series

STYLES = {
    "plain CSV": {"sep": ",", "decimal": ".", "date_format": "%Y-%m-%d %H:%M:%S"},
    "semicolons, decimal comma, 31.01.2024": {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"},
    "every cell quoted": {"sep": ",", "decimal": ".", "date_format": "%Y-%m-%d %H:%M:%S", "quoting": 1},
}


def cpu_seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def main(rows: int) -> None:
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 5)).round(4), columns=list("yabcd"))
    frame.insert(0, "time", pd.date_range("2020-01-01", periods=rows, freq="min"))
    print(f"{rows:,} rows of a time and 5 numbers; CPU seconds")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "series.csv")
        for name, style in STYLES.items():
            frame.to_csv(path, index=False, **style)
            ours = cpu_seconds(partial(read_series, path, "y"))
            peer = cpu_seconds(partial(pd.read_csv, path, parse_dates=["time"], **style))
            print(f"{name:40} read_series {ours:5.1f}   pandas {peer:5.1f}   ratio {ours / peer:.1f}")


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if len(sys.argv) > 1 else 10**6)
