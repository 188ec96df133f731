"""How kernels are compiled and shared out among threads."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba import extending

from ..base.checks import check_count

# Fused multiply-adds are the only liberty: with it alone, a loop gives the same bits in any lane.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: Callable[..., Any], *, reorder: bool = False) -> Callable[..., Any]:
    """Compile on first use, releasing the GIL, with a cache on disk wherever one can be written."""
    options = _OPTIONS | {"fastmath": {"contract", "reassoc"}} if reorder else _OPTIONS
    return compile_cached(functools.partial(numba.njit, **options), function, Path(__file__).parent)


def compile_cached(compiler: Callable[..., Any], function: Callable[..., Any], folder: Path) -> Any:
    """Apply a numba decorator, with a cache on disk that serves until a source file under `folder` changes."""
    # numba notices changes only to a kernel's own file, not to what it inlines. It files the code by this name.
    function.__qualname__ = f"{function.__name__}_{_source_digest(folder)}"
    try:
        return compiler(cache=True)(function)
    except (RuntimeError, OSError):  # Neither the package's folder nor the user's cache can be written.
        return compiler()(function)


@functools.cache
def _source_digest(folder: Path) -> str:
    sources = sorted(folder.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose sums may be reordered, so that they vectorise."""
    return kernel(function, reorder=True)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A scalar function that becomes part of its caller's loop."""
    options: dict[str, Any] = _OPTIONS | {
        "forceinline": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }
    return numba.njit(**options)(function)


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function written in LLVM's own terms. Kernels call it without its first argument."""
    return extending.intrinsic(definition)


@intrinsic
def use_widest_vectors(typing_context: Any) -> Any:
    """Let the calling kernel use 512-bit vectors where the CPU has them, which LLVM avoids unless asked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # llvmlite's own `add` takes only the attributes that have no value.
        if isinstance(builder.function.attributes, set):
            set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return numba.types.none(), generate


def thread_count(threads: int | None = None) -> int:
    """The threads asked for, or else NUMBA_NUM_THREADS, which defaults to the cores available."""
    if threads is None:
        return int(getattr(numba.config, "NUMBA_NUM_THREADS"))  # noqa: B009
    return check_count("threads", threads)
