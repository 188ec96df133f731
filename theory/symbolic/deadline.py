"""Derivations with a bound on their time.

One step of sympy can run for hours inside C code, where no signal or thread reaches it. So the work is done by
a child process, which runs this file and which the system ends when it has used its CPU time, so that a busy
machine gives the same result. Only objects that these two processes built pass through the pipes between them.
"""

import io
import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any

import sympy as sp

from ...base.checks import check_between
from .derivation import Derivation

_MOST_BYTES = 4 * 2**30
_COUNTS_CPU_TIME = hasattr(signal, "setitimer")  # On Windows the parent watches the clock instead.


def derive(formula: str | sp.Expr, *, spectrum: bool = False, timeout: float = 20.0) -> Derivation:
    """Derive the window, the required samples and the growth of an envelope, and check them numerically.

    Parameters
    ----------
    formula : str or sympy.Expr
        The envelope as a function of the lag `l`. Any other symbol is a positive parameter. Text may hold
        arithmetic and a fixed list of functions, and is never evaluated as Python.
    spectrum : bool
        Read the formula as the density of the units' rates `r` = 1/τ instead, and derive the envelope
        ∫ density(r)·exp(-r·l) dr first.
    timeout : float
        The seconds of CPU time allowed. On Windows, waiting for the CPU counts too.

    Raises
    ------
    ValueError
        If the formula can't be read, does not decay, or would take too long.

    Examples
    --------
    >>> law = derive("exp(-sqrt(l))")
    >>> law.growth, law.regime
    ((alpha - 1)**2*log(N)**2/alpha**2, 'stretched')
    """
    if not isinstance(formula, str | sp.Expr):
        raise ValueError(f"formula must be text or a sympy expression in l, got {type(formula).__name__}")
    return _derive(formula, bool(spectrum), check_between("timeout", timeout, 0, 1e6))


@lru_cache(maxsize=128)
def _derive(formula: str | sp.Expr, spectrum: bool, timeout: float) -> Derivation:
    try:
        request = pickle.dumps((formula, spectrum, timeout))
    except (pickle.PicklingError, AttributeError, TypeError):
        raise ValueError("the formula holds a function that is not sympy's own: write it out") from None
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "PYTHONHASHSEED": "0",  # sympy's route depends on the order of its sets.
        "OPENBLAS_NUM_THREADS": "1",
    }
    command = [sys.executable, "-P", "-m", __name__]
    patience = None if _COUNTS_CPU_TIME else timeout
    failure = f"the formula would take too long: no result in {timeout:g} s. Simplify it, or raise timeout"
    try:
        child = subprocess.run(command, input=request, capture_output=True, timeout=patience, env=environment)
        replies, last_words = child.stdout, child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if not (_COUNTS_CPU_TIME and child.returncode == -signal.SIGPROF):
            failure = (
                f"sympy could not handle the formula ({last_words}): simplify it, or use it as a function"
            )
    except subprocess.TimeoutExpired as expired:
        replies = expired.stdout or b""
    reply = _last_reply(replies) or failure
    if isinstance(reply, str):
        raise ValueError(reply)
    return reply


def _last_reply(replies: bytes) -> Any:
    stream, reply = io.BytesIO(replies), None
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            reply = pickle.load(stream)
    return reply


def _serve() -> None:
    """Answer one request with ever fuller derivations, or with the text of a refusal."""
    from .steps import drafts

    formula, spectrum, timeout = pickle.load(sys.stdin.buffer)
    if _COUNTS_CPU_TIME:
        # Unhandled, this signal ends the process. A parent's wish to ignore or block it would be inherited.
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
        signal.setitimer(signal.ITIMER_PROF, max(timeout, 1e-3))
    with suppress(ImportError, ValueError, OSError):  # Windows has no such limit.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES,) * 2)
    try:
        for draft in drafts(formula, spectrum):
            pickle.dump(draft, sys.stdout.buffer)
            sys.stdout.flush()
    except ValueError as refusal:
        pickle.dump(str(refusal), sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
