"""What every cell shares: its weights, the loop over time, and the transport by autograd."""

import math
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ...base.checks import check_between, check_count
from ..kernels import backend
from ..kernels.reference import PlainCell, State, Tape
from .transport import Transport


class Cell(PlainCell):
    """A recurrent cell. A new one needs only `step`, and `blocks` and `state_parts` if they differ.

    The rows of `weight_ih`, `weight_hh` and `bias` hold one block per name in `blocks`. The candidate comes
    first, and the gate that sets the retention second.

    Attributes
    ----------
    fused : bool
        Whether to use compiled kernels where they apply. If False, `step` is always what runs.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        *,
        layer_norm: bool = False,
        retention: float = 0.9,
        random_gate: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.input_size = check_count("input_size", input_size)
        self.hidden_size = check_count("hidden_size", hidden_size)
        self.retention = check_between("retention", retention, 0, 1)
        if layer_norm and self.hidden_size == 1:
            raise ValueError("layer_norm turns a single unit into a constant: use a hidden_size of 2 or more")
        self.fused = True
        ends = list(accumulate(self.block_sizes()))
        self.rows = dict(zip(self.blocks, map(slice, [0, *ends], ends), strict=False))
        self.weight_ih = self._initial_weight(self.input_size, random_gate, generator)
        self.weight_hh = self._initial_weight(self.hidden_size, random_gate, generator)
        bias = torch.zeros(ends[-1])
        for gate in self.blocks[1:2]:
            share = self.retention if gate == "forget" else 1 - self.retention
            bias[self.rows[gate]] = math.log(share / (1 - share))
        self.bias = nn.Parameter(bias)
        self.norm = nn.LayerNorm(self.hidden_size) if layer_norm else None

    def _initial_weight(
        self, columns: int, random_gate: bool, generator: torch.Generator | None
    ) -> nn.Parameter:
        blocks = [orthogonal(rows, columns, generator) for rows in self.block_sizes()]
        if len(blocks) > 1 and not random_gate:
            blocks[1].zero_()
        return nn.Parameter(torch.cat(blocks))

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"

    def gates(self, x: Tensor, state: State) -> dict[str, Tensor]:
        """Each gate's value, by name, at a step that `state` enters. Any leading dimensions will do."""
        return {gate: torch.sigmoid(self.affine(gate, x, state[0])) for gate in self.blocks[1:]}

    def affine(self, block: str, x: Tensor, h: Tensor) -> Tensor:
        """W x + U h + b for one block of rows."""
        rows = self.rows[block]
        return functional.linear(x, self.weight_ih[rows], self.bias[rows]) + h @ self.weight_hh[rows].T

    def candidate(self, x: Tensor, h: Tensor) -> Tensor:
        drive = self.affine("candidate", x, h)
        return torch.tanh(drive if self.norm is None else self.norm(drive))

    def forward(self, x: Tensor) -> Tensor:
        """h after each step: (batch, time, inputs) -> (batch, time, units)."""
        self._check(x)
        return backend.hidden_states(self, x)

    def record(self, x: Tensor) -> Tape:
        """Run one forward pass, and keep it for many backward passes."""
        self._check(x)
        return backend.record(self, x)

    def _check(self, x: Tensor) -> None:
        if x.ndim != 3 or x.shape[2] != self.input_size or x.shape[1] == 0:
            raise ValueError(
                f"inputs must have the shape (batch, time, {self.input_size}) with at least one step, "
                f"got {tuple(x.shape)}"
            )

    def unit_rows(self, matrix: Tensor) -> Tensor:
        """Average a tensor shaped like `weight_hh` over the blocks that have a row for each unit."""
        blocks = matrix.split(self.block_sizes())
        return torch.stack([block for block in blocks if len(block) == self.hidden_size]).mean(0)

    def transport(self, x: Tensor, previous: State, current: State) -> Transport:
        """The one-step factors of the first-order envelope, from the states that enter and leave each step.

        This route serves any cell, at the cost of one backward pass per unit. The retention is the derivative
        of the memory along the paths that cross no matrix product. A cell may override it with a closed form.
        """
        with torch.enable_grad():
            flat = x.detach().flatten(0, 1)
            state = tuple(part.detach().flatten(0, 1).requires_grad_() for part in previous)
            with _ProductsHeldFixed():
                direct = self.step(flat, state)
            retention = _slope(direct[-1], state[-1]).view_as(current[0])
            with _NormAsIdentity():
                memory = self.step(flat, state)[-1]
            units = [_slope(memory[:, unit], state[0])[:, unit].clone() for unit in range(self.hidden_size)]
            diagonal = torch.stack(units, 1).view_as(retention)
            if len(state) == 1:
                return Transport(retention, diagonal - retention)
            return Transport.through_exit(
                retention, diagonal, _slope(direct[0], direct[-1]).view_as(retention)
            )

    def gate_slope(self, gate: str, value: Tensor) -> Tensor:
        """The derivative of each unit's gate with respect to that unit's own h."""
        recurrent = self.weight_hh[self.rows[gate]]
        return value * (1 - value) * recurrent.expand(self.hidden_size, -1).diagonal()

    def candidate_slope(self, x: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        """The candidate g, and the paper's slope of each unit's g in its own h: (1 - g²)·U_qq.

        Layer norm sets g, but counts as the identity in the slope.
        """
        candidate = self.candidate(x, h)
        return candidate, (1 - candidate.square()) * self.weight_hh[self.rows["candidate"]].diagonal()


def orthogonal(rows: int, columns: int, generator: torch.Generator | None) -> Tensor:
    """A random matrix with orthonormal rows or columns, whichever are fewer. It is the same on every device."""
    # The last bits of a factorisation vary with the thread count, so they are rounded away.
    matrix = torch.empty(rows, columns, dtype=torch.float64, device="cpu")
    nn.init.orthogonal_(matrix, generator=generator)
    return torch.empty(rows, columns).copy_(matrix.to(torch.get_default_dtype()))


def _slope(output: Tensor, source: Tensor) -> Tensor:
    if not output.requires_grad:
        return torch.zeros_like(source)
    return torch.autograd.grad(output.sum(), source, retain_graph=True, materialize_grads=True)[0]


class _ProductsHeldFixed(TorchFunctionMode):
    """Treats the result of every matrix product as a constant."""

    PRODUCTS = frozenset({"linear", "matmul", "__matmul__", "__rmatmul__", "mm", "addmm", "bmm", "einsum"})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        return result.detach() if func.__name__ in self.PRODUCTS else result


class _NormAsIdentity(TorchFunctionMode):
    """Keeps the value of every layer norm, and gives it the derivative of the identity, as the paper does."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        return result.detach() + (args[0] - args[0].detach()) if func.__name__ == "layer_norm" else result
