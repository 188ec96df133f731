"""The gated cells, each as a plain step function that runs on any device."""

from importlib import import_module

from ...base.cells import CELL_NAMES
from ..kernels.reference import ReferenceTape, State, Tape
from .base import Cell
from .const import ConstGate
from .diag import DiagGate
from .gru import GRU
from .lstm import LSTM
from .shared import SharedGate

CELLS: dict[str, type[Cell]] = {
    key: getattr(import_module(f".{key}", __name__), name) for key, name in CELL_NAMES.items()
}

__all__ = [
    "CELLS",
    "GRU",
    "LSTM",
    "Cell",
    "ConstGate",
    "DiagGate",
    "ReferenceTape",
    "SharedGate",
    "State",
    "Tape",
]
