"""What a net stores and can be trained to recall."""

from dataclasses import dataclass, field

LEARNT = 0.05
"""A position is learnt when the mean absolute error is below this."""

CHANCE = 0.25
"""The mean absolute error of the best constant guess of a number from U(0, 1)."""


@dataclass(frozen=True)
class Capacity:
    """A measured memory capacity.

    Attributes
    ----------
    per_lag : tuple of float
        ``per_lag[k]`` is MC_k, from k = 0, the present input, on held-out sequences.
    total, low, high : float
        Their sum, and its interval over the held-out sequences, given the fitted read-outs.
    state_size : int
        The number of state variables that were read, which bounds the total for independent inputs.
    notes : tuple of str
        What a reader should know, such as that `max_lag` cut the curve short.
    """

    per_lag: tuple[float, ...] = field(repr=False)
    total: float
    low: float
    high: float
    state_size: int
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recall:
    """One net for each of `positions`, trained to give the input that far from the end; 1 is the last.

    Attributes
    ----------
    positions : tuple of int
        In rising order.
    errors : tuple of float or None
        Each net's mean absolute error on fresh sequences after training, or None if it diverged.
    steps, curves
        ``curves[i]`` is the validation error of net i after each of `steps`.
    """

    positions: tuple[int, ...]
    errors: tuple[float | None, ...]
    steps: tuple[int, ...] = field(repr=False)
    curves: tuple[tuple[float | None, ...], ...] = field(repr=False)

    @property
    def learnt(self) -> tuple[int, ...]:
        """The positions whose error is below 0.05. Chance is 0.25."""
        pairs = zip(self.positions, self.errors, strict=True)
        return tuple(position for position, error in pairs if error is not None and error < LEARNT)

    @property
    def distance(self) -> int:
        """The furthest position learnt, or 0. If it is the last of `positions`, it is a lower bound."""
        return max(self.learnt, default=0)
