"""Following the window over training."""

from typing import Any

from torch import nn

from ...base.checks import check_count
from ...records.audit.history import History
from .api import audit


class WindowTracker:
    """Audit a model every so many training steps, on the same sequences, without disturbing its training.

    Call `step` after each optimizer step. The model is also audited on creation, as step 0, so that a mistake
    shows before the training starts.

    Parameters
    ----------
    model, inputs, targets, **options
        As for `audit`, except that `truncation` is off by default. The sample sizes of the first audit are kept.
    every : int
        The number of steps between audits.

    Attributes
    ----------
    history : History
        The audits so far, for `figures.plot_history`.
    """

    def __init__(
        self, model: nn.Module, inputs: Any, targets: Any = None, *, every: int = 100, **options: Any
    ) -> None:
        self._every, self._steps = check_count("every", every), 0
        self._arguments = model, inputs, targets
        self._options: dict[str, Any] = {"truncation": False, **options}
        first = audit(*self._arguments, **self._options)
        self._options["n"] = [window.n for window in first.windows.measured]
        self.history = History((0,), (first,))

    def step(self) -> None:
        """Count a training step, and audit the model if one is due."""
        self._steps += 1
        if self._steps % self._every == 0:
            result = audit(*self._arguments, **self._options)
            self.history = History((*self.history.steps, self._steps), (*self.history.results, result))
