"""The built-in cells on a CUDA device: in Triton kernels, else under CUDA graphs, else step by step."""

import torch
from torch import Tensor

from ...cells import Cell, ReferenceTape, Tape
from . import graphs
from . import self_check as vetting
from .engine import Engine, EngineTape, differentiable, is_regular


def hidden_states(cell: Cell, x: Tensor) -> Tensor:
    engine = choose_engine(cell, x)
    return cell.unroll(x) if engine is None else differentiable(engine, cell, x)


def record(cell: Cell, x: Tensor) -> Tape:
    engine = choose_engine(cell, x)
    return ReferenceTape(cell, x) if engine is None else EngineTape(engine, cell, x)


def choose_engine(cell: Cell, x: Tensor) -> Engine | None:
    if not is_regular(cell, x):
        return None
    # While the caller captures a graph of their own, nothing may wait for the device or start another capture.
    with torch.cuda.device_of(x):
        capturing = x.is_cuda and torch.cuda.is_current_stream_capturing()
    kernels = vetting.vetted_kernels(cell, x, may_check=not capturing)
    return kernels if kernels is not None or capturing else graphs.graphed_steps(cell, x)
