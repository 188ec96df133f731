"""Replays the reference step from CUDA graphs, for the cells that the kernels can't take."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor

from ..reference import PlainCell
from ..weights import Tensors
from .chunks import ChunkedSteps, Function, Shapes
from .engine import Engine
from .self_check import attempt, require_close, rounds_to_tf32

CAPACITY = 8

# Torch allows one capture at a time, and the graphs of a shelf share their memory.
_one_at_a_time = threading.Lock()


class _Shelf:
    """The graphs that are replayed on one stream.

    They share a memory pool, which is safe as they run one after another and leave nothing there between
    replays. The pool also keeps cuBLAS's workspace mapped, which torch frees when any one graph is deleted.
    """

    def __init__(self, stream: torch.cuda.Stream) -> None:
        self.stream, self.capture_stream = stream, torch.cuda.Stream(stream.device)
        self.engines: OrderedDict[Hashable, Engine] = OrderedDict()
        self.newest: torch.cuda.CUDAGraph | None = None
        self.failed = False

    def build(self, cell: PlainCell, batch: int, x: Tensor) -> Engine:
        generator = torch.Generator().manual_seed(0)

        def example(shape: tuple[int, ...]) -> Tensor:
            return (torch.randn(shape, generator=generator, device="cpu") / (2 * shape[-1] ** 0.5)).to(x)

        def prepare(function: Function, shapes: Shapes) -> Function:
            return self._capture(function, [example(shape) for shape in shapes])

        with torch.cuda.stream(self.stream):
            return ChunkedSteps(cell, batch, prepare)

    def _capture(self, function: Function, examples: Tensors) -> Function:
        # Warm up away from the capture stream, so that cuBLAS takes that stream's workspace from the pool.
        for _ in range(2):
            expected = function(*examples)
        graph, inputs = torch.cuda.CUDAGraph(), [torch.zeros_like(example) for example in examples]
        pool: Any = None if self.newest is None else self.newest.pool()
        with torch.cuda.graph(
            graph, pool=pool, stream=self.capture_stream, capture_error_mode="thread_local"
        ):
            outputs = function(*inputs)
        self.newest = graph
        replay = _Replay(graph, inputs, outputs)
        for found, wanted in zip(replay.unguarded(*examples), expected, strict=True):
            require_close("a replay", found, wanted, torch.finfo(wanted.dtype).eps ** 0.5)
        return replay


class _Replay:
    """A graph as a pure function: every argument is copied in, weights included, and every result copied out."""

    def __init__(self, graph: torch.cuda.CUDAGraph, inputs: Tensors, outputs: Tensors) -> None:
        self._graph, self._inputs, self._outputs = graph, inputs, outputs

    def __call__(self, *arguments: Tensor) -> Tensors:
        with _one_at_a_time:
            return self.unguarded(*arguments)

    def unguarded(self, *arguments: Tensor) -> Tensors:
        with torch.no_grad(), torch.cuda.device_of(self._inputs[0]):
            for static, argument in zip(self._inputs, arguments, strict=True):
                static.copy_(argument)
            self._graph.replay()
            return [output.clone() for output in self._outputs]


_shelves: dict[torch.cuda.Stream, _Shelf] = {}


def graphed_steps(cell: PlainCell, x: Tensor) -> Engine | None:
    """The graphs for this cell and about this many sequences, or None if capturing has failed."""
    stream, batch = torch.cuda.current_stream(x.device), _rounded_up(len(x))
    eps = None if cell.norm is None else cell.norm.eps
    key = cell.name, cell.input_size, cell.hidden_size, cell.retention, eps, batch, x.dtype, rounds_to_tf32()
    with _one_at_a_time:
        if stream not in _shelves:
            _shelves[stream] = _Shelf(stream)
        shelf = _shelves[stream]
        if key not in shelf.engines and not shelf.failed:
            engine = attempt(lambda: shelf.build(cell, batch, x), "CUDA graphs", x.device)
            shelf.failed = engine is None
            if engine is not None:
                shelf.engines[key] = engine
        if shelf.failed:
            return None
        shelf.engines.move_to_end(key)
        if len(shelf.engines) > CAPACITY:
            # A pass that still awaits its backward pass keeps its own engine alive.
            shelf.engines.popitem(last=False)
        return shelf.engines[key]


def _rounded_up(batch: int) -> int:
    """Batches of nearly one size share their graphs, at the cost of 7 sequences or a quarter more."""
    grain = 1 << max(3, batch.bit_length() - 3)
    return -(-batch // grain) * grain
