"""The public name of the reader of series, which lives with the other readers."""

from ..datafiles.series import read_series

__all__ = ["read_series"]
