"""The docs' command for Dask workers, as Dask itself reads it."""

import re
import shlex
from pathlib import Path

from distributed.cli.dask_worker import main
from distributed.worker_memory import parse_memory_limit, worker_logger


def test_a_worker_of_one_thread_gets_enough_memory_on_a_machine_of_many_cores(monkeypatch):
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 128 * 10**9)
    page = (Path(__file__).parents[2] / "docs" / "sweeps.md").read_text(encoding="utf-8")
    arguments = shlex.split(re.search(r"^dask worker (.*)", page, re.M)[1], comments=True)
    options = main.make_context("worker", arguments).params
    limit = parse_memory_limit(options["memory_limit"], options["nthreads"], 64, logger=worker_logger)
    assert limit == 128 * 10**9 / int(options["n_workers"])
