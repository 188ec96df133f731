"""One reader for tables as people save them.

A file becomes a `Table` of raw cells. A column is read as numbers or dates only when it is asked for, so
a flaw in a column that nobody uses stops nothing.
"""

from .columns import read_column, read_envelope
from .formats import read_table
from .source import read_text
from .table import Table

__all__ = ["Table", "read_column", "read_envelope", "read_table", "read_text"]
