"""The built-in cells on a CUDA device: in Triton kernels, else under CUDA graphs, else step by step."""

import torch
from torch import Tensor

from ..reference import PlainCell, ReferenceTape, Tape
from . import graphs, self_check
from .engine import Engine, EngineTape, differentiable, is_regular


def hidden_states(cell: PlainCell, x: Tensor) -> Tensor:
    engine = choose_engine(cell, x)
    return cell.unroll(x) if engine is None else differentiable(engine, cell, x)


def record(cell: PlainCell, x: Tensor) -> Tape:
    engine = choose_engine(cell, x)
    return ReferenceTape(cell, x) if engine is None else EngineTape(engine, cell, x)


def choose_engine(cell: PlainCell, x: Tensor) -> Engine | None:
    if not is_regular(cell, x):
        return None
    # While the caller captures a graph of their own, nothing may wait for the device or start another capture.
    with torch.cuda.device_of(x):
        capturing = x.is_cuda and torch.cuda.is_current_stream_capturing()
    kernels = self_check.vetted_kernels(cell, x, may_check=not capturing)
    return kernels if kernels is not None or capturing else graphs.graphed_steps(cell, x)
