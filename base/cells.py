"""The list of cells, kept free of torch so that help texts and figures can read it."""

CELL_NAMES = {
    "const": "ConstGate",
    "shared": "SharedGate",
    "diag": "DiagGate",
    "gru": "GRU",
    "lstm": "LSTM",
}
"""Each key names a module in `nets/cells/`, and its value the class there, which is also the label in figures.

Add a new cell at the end, since colours and markers go by position.
"""

PAPER_CELLS = ("const", "shared", "diag", "gru", "lstm")
"""The cells that the paper compares, whichever others are added."""
