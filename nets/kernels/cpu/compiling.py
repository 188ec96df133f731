"""Compiles kernels on first use, and keeps them on disk."""

import ctypes
import functools
import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.extending import register_jitable

from ....simulate.compiling import compile_cached

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_LOCK = threading.Lock()

# Functions that only kernels call. They are compiled as part of their callers.
routine: Callable[[Callable], Any] = register_jitable(**_OPTIONS)
inlined: Callable[[Callable], Any] = register_jitable(forceinline=True, **_OPTIONS)
# A function that emits LLVM code. Callers leave out its first parameter, which numba's annotations miss.
intrinsic: Any = numba.extending.intrinsic


def record_type(structure: type[ctypes.Structure]) -> Any:
    """The type under which a kernel receives a pointer to `structure`."""
    return numba.from_dtype(np.dtype(structure))


def record_at(kind: Any) -> Any:
    """A function for kernels that turns an address into the record of that `kind` which lies there."""

    def view(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(kind))

        return kind(types.int64), emit

    return intrinsic(view)


class _Announcer(event.Listener):
    """Explains the wait, once, when a kernel turns out not to be on disk."""

    told = False

    def on_start(self, _: Any) -> None:
        if not self.told:
            self.told = True
            logging.getLogger("learnwindow").warning(
                "learnwindow is compiling kernels that it hasn't used here yet. That takes up to half a minute."
            )

    def on_end(self, _: Any) -> None:
        pass


_ANNOUNCER = _Announcer()


class Kernel:
    """A C function without a result, compiled when its address is first needed."""

    def __init__(self, function: Callable, arguments: tuple) -> None:
        self._function, self._signature = function, types.void(*arguments)
        self._compiled: Any = None

    @property
    def address(self) -> int:
        if self._compiled is None:
            with _LOCK:
                self._compiled = self._compiled or self._compile()
        return self._compiled.address

    def _compile(self) -> Any:
        compiler = functools.partial(numba.cfunc, self._signature, **_OPTIONS)
        with event.install_listener("numba:run_pass", _ANNOUNCER):
            return compile_cached(compiler, self._function, Path(__file__).parent)


def kernel(*arguments: Any) -> Callable[[Callable], Kernel]:
    return lambda function: Kernel(function, arguments)


@intrinsic
def invoke(_: Any, address: Any, arguments: Any) -> Any:
    """Call the kernel at `address` with a tuple of arguments, whose types must be its own."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        unpacked = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(context.get_value_type(types.void), [value.type for value in unpacked])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), unpacked)

    return types.void(types.int64, types.Tuple([types.unliteral(kind) for kind in arguments])), emit
