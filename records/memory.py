"""What a net stores and can be trained to recall, and what the memory study measures."""

from dataclasses import dataclass, field

from .audit.result import AuditResult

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


@dataclass(frozen=True)
class StackRun:
    """The recall of `layers` layers of `units` cells each, once for each seed, and their `limit`."""

    cell: str
    units: int
    layers: int
    limit: int
    seeds: tuple[Recall, ...]

    @property
    def shape(self) -> str:
        return f"{self.units}×{self.layers}"

    @property
    def learnt(self) -> set[int]:
        """The positions that some seed learnt."""
        return {position for recall in self.seeds for position in recall.learnt}


@dataclass(frozen=True)
class LinearRun:
    """A linear reservoir's capacity by each route. Only a cycle has a `formula`."""

    kind: str
    units: int
    rank: int
    exact: tuple[float, ...]
    textbook: tuple[float, ...]
    formula: tuple[float, ...] | None
    measured: Capacity


@dataclass(frozen=True)
class EchoRun:
    """A tanh echo state network's capacity, once for each seed."""

    radius: float
    input_scale: float
    seeds: tuple[Capacity, ...]


@dataclass(frozen=True)
class AuditedRun:
    """A net trained on dependencies at `task_lags`, with its held-out squared error as `loss`."""

    cell: str
    units: int
    task_lags: tuple[int, ...]
    loss: float
    capacity: Capacity
    audit: AuditResult


@dataclass(frozen=True)
class MemoryResults:
    recipe: str
    stacks: tuple[StackRun, ...]
    linear: tuple[LinearRun, ...]
    echoes: tuple[EchoRun, ...]
    audited: tuple[AuditedRun, ...]

    def of_cell(self, cell: str) -> list[StackRun]:
        return [run for run in self.stacks if run.cell == cell]
