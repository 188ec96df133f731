"""A cell's weights as the flat list that kernels take, and the plain step over such a list."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .reference import PlainCell

Tensors = Sequence[Tensor]

NAMES = ("weight_ih", "weight_hh", "bias", "norm.weight", "norm.bias")


def weights_of(cell: PlainCell) -> tuple[Tensor, ...]:
    norm = () if cell.norm is None else (cell.norm.weight, cell.norm.bias)
    return cell.weight_ih, cell.weight_hh, cell.bias, *norm


def with_weights(cell: PlainCell, weights: Tensors) -> PlainCell:
    """A stand-in for the cell that steps with the given tensors. It holds none of the cell's own."""
    twin = _bare_copy(cell, dict(zip(NAMES[:3], weights, strict=False)))
    norm = cell.norm and _bare_copy(cell.norm, dict(zip(("weight", "bias"), weights[3:], strict=False)))
    vars(twin)["norm"] = norm
    return twin


def _bare_copy(module: Any, tensors: dict[str, Tensor]) -> Any:
    twin = copy.copy(module)
    vars(twin).update(vars(nn.Module()), **tensors)
    return twin


def needs_plain_step(d_hidden: Tensor) -> bool:
    """What no kernel does: gradients that will be differentiated in turn, or a batch of them."""
    return torch.is_grad_enabled() or not torch._C._has_storage(d_hidden)


def step_by_step(cell: PlainCell, sources: Tensors, d_hidden: Tensor) -> list[Tensor | None]:
    """The gradients for `sources`, which are the input and then the weights, through the cell's own step."""
    again = torch.is_grad_enabled()
    with torch.enable_grad():
        sources = [source.view_as(source) for source in sources]
        hidden = with_weights(cell, sources[1:]).unroll(sources[0])
    wanted = [source for source in sources if source.requires_grad]
    found = iter(torch.autograd.grad(hidden, wanted, d_hidden, create_graph=again))
    return [next(found) if source.requires_grad else None for source in sources]
