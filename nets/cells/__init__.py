"""The five gated cells, each as a plain step function that runs on any device."""

from ..kernels.reference import ReferenceTape, State, Tape
from .base import Cell
from .const import ConstGate
from .diag import DiagGate
from .gru import GRU
from .lstm import LSTM
from .shared import SharedGate

CELLS: dict[str, type[Cell]] = {cell.name: cell for cell in (ConstGate, SharedGate, DiagGate, GRU, LSTM)}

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
