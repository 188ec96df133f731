"""How a search for a window, or for a number of sequences, came out."""

from enum import StrEnum


class Status(StrEnum):
    """Each outcome is its string: it compares, prints and is stored as that."""

    RESOLVED = "resolved"
    """The answer lies inside the range that was searched."""

    AT_LEAST = "at_least"
    """The search ended first, so the answer is a lower bound. Search further to resolve it."""

    NONE = "none"
    """Not even the first lag qualifies. More sequences or a stronger dependency may change that."""

    TOO_FEW_SEQUENCES = "too_few_sequences"
    """Nothing could be measured. Supply more sequences."""

    __repr__ = str.__repr__
