"""The optimizers that a config can name."""

from collections.abc import Callable, Iterable
from functools import partial

import torch

from ...base.checks import check_choice, check_positive

# With small nets a step is mostly Python, so each optimizer uses the form with the fewest calls.
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": partial(torch.optim.AdamW, fused=True),
    "adam": partial(torch.optim.Adam, fused=True),
    "rmsprop": partial(torch.optim.RMSprop, foreach=True),
    "sgd": partial(torch.optim.SGD, foreach=True),
    "sgd_momentum": partial(torch.optim.SGD, momentum=0.9, foreach=True),
}


def make_optimizer(
    name: str, parameters: Iterable[torch.nn.Parameter], *, learning_rate: float, weight_decay: float = 0.0
) -> torch.optim.Optimizer:
    """Make the optimizer `name` for parameters that are already on their device."""
    check_choice("optimizer", name, OPTIMIZERS)
    check_positive("learning_rate", learning_rate)
    return OPTIMIZERS[name](parameters, lr=learning_rate, weight_decay=weight_decay)
