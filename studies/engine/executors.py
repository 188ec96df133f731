"""Where work runs: in this process, in local worker processes, or on a Dask cluster."""

import logging
import multiprocessing
import os
import queue
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

import threadpoolctl

from ...base.checks import check_count

CONNECT_SECONDS = 15


def check_placement(workers: int | None, scheduler: str | None) -> None:
    if workers is not None and scheduler is not None:
        raise ValueError(
            "workers and scheduler exclude each other: give local workers, or a cluster's address"
        )
    if workers is not None:
        check_count("workers", workers)
    if scheduler is not None and not scheduler.strip():
        raise ValueError("scheduler is empty: give the address that `dask scheduler` printed")


@contextmanager
def open_executor(workers: int | None = None, scheduler: str | None = None) -> Iterator[Executor | None]:
    """Yield an executor of `workers` local processes, or of the Dask cluster at `scheduler`, or else None.

    Functions must be importable by name. Work that a dying worker held is repeated on another, and
    whatever is still running when the block ends is abandoned.
    """
    check_placement(workers, scheduler)
    if scheduler is not None:
        with _cluster(scheduler) as executor:
            yield executor
    elif workers is not None:
        with _LocalWorkers(int(workers)) as executor:
            yield executor
    else:
        yield None


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("a scheduler needs Dask: pip install 'learnwindow[cluster]'") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"no Dask scheduler answers at {address} ({error}): start one with `dask scheduler`, "
            "and give the address that it prints"
        ) from None
    try:
        if not client.nthreads():
            logging.getLogger(__name__).warning("%s has no workers yet: waiting for them.", address)
        yield client.get_executor(pure=False)
    finally:
        client.close()


class _LocalWorkers(Executor):
    """Processes that fail one at a time.

    One process killed in a `ProcessPoolExecutor`, for want of memory say, takes every pending call with
    it. So each worker here is a pool of one, and is replaced when it breaks.
    """

    def __init__(self, count: int) -> None:
        self._context = multiprocessing.get_context("spawn")
        # Only this process holds the writing end, so the workers see it close even after a kill.
        self._lifeline, self._held_end = self._context.Pipe(duplex=False)
        self._threads_each = max(1, _cores() // count)
        self._callers = ThreadPoolExecutor(count)
        self._idle: queue.SimpleQueue[ProcessPoolExecutor] = queue.SimpleQueue()
        for _ in range(count):
            self._idle.put(self._new_worker())

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._callers.submit(self._call, fn, args, kwargs)

    def __exit__(self, *exception: object) -> None:
        self._callers.shutdown(wait=False, cancel_futures=True)
        self._held_end.close()
        self._callers.shutdown()
        while not self._idle.empty():
            self._idle.get().shutdown()
        self._lifeline.close()

    def _new_worker(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, self._context, _start_worker, (self._lifeline, self._threads_each))

    def _call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        worker = self._idle.get()
        try:
            for _attempt in range(2):
                if self._held_end.closed:
                    break
                try:
                    return worker.submit(function, *args, **kwargs).result()
                except BrokenProcessPool:
                    worker.shutdown()
                    worker = self._new_worker()
            raise ChildProcessError(
                "the worker process died twice: use fewer workers if memory ran out, and in a script "
                'start the work under `if __name__ == "__main__":`'
            )
        finally:
            self._idle.put(worker)


def _cores() -> int:
    """The cores that the workers share: OMP_NUM_THREADS if that is set, or else all that are allowed."""
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start_worker(lifeline: Connection, threads: int) -> None:
    """Take a share of the cores, leave Ctrl-C and standard output to the parent, and end when it does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr
    warnings.filterwarnings("ignore", "the CPU is used")  # The parent has the same GPUs, and has said so.
    for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
        os.environ[pool] = str(threads)
    threadpoolctl.threadpool_limits(threads)
    threading.Thread(target=_end_with, args=(lifeline,), daemon=True).start()


def _end_with(lifeline: Connection) -> None:
    try:
        lifeline.poll(None)
    finally:
        os._exit(0)
