"""A recurrent cell with an affine read-out."""

import torch
from torch import Tensor, nn

from ..base.checks import check_choice, check_count
from .cells import CELLS, Cell
from .cells.base import orthogonal
from .kernels import backend


class RecurrentNet(nn.Module):
    """Maps (batch, time, inputs) to (batch, time, outputs): `readout` applied to each h of `cell`."""

    def __init__(self, cell: Cell, output_size: int = 1, *, generator: torch.Generator | None = None) -> None:
        super().__init__()
        output_size = check_count("output_size", output_size)
        self.cell = cell
        # On the meta device, the layer draws nothing from torch's global generator.
        self.readout = nn.Linear(cell.hidden_size, output_size, device="meta")
        self.readout.weight = nn.Parameter(orthogonal(output_size, cell.hidden_size, generator))
        self.readout.bias = nn.Parameter(torch.zeros(output_size))

    @property
    def fused(self) -> bool:
        """Whether compiled kernels run where they apply. False forces the cell's plain step."""
        return self.cell.fused

    @fused.setter
    def fused(self, value: bool) -> None:
        self.cell.fused = value

    def forward(self, x: Tensor) -> Tensor:
        return backend.read_out(self.readout, self.cell(x), fused=self.cell.fused)


def make_net(
    cell: str,
    *,
    input_size: int,
    hidden_size: int,
    output_size: int = 1,
    layer_norm: bool = False,
    retention: float = 0.9,
    random_gate: bool = False,
    seed: int = 0,
) -> RecurrentNet:
    """Build a gated recurrent net with an affine read-out.

    Weights start orthogonal, except those of the gate that sets the retention. They start at zero, with a
    bias that gives every cell the same retention, so that the cells can be compared.

    Parameters
    ----------
    cell : {"const", "shared", "diag", "gru", "lstm"}
        Leaky units with a fixed gate, one learnt gate, or a learnt gate each; a GRU; or an LSTM.
    input_size, hidden_size, output_size : int
        The numbers of input channels, units and outputs.
    layer_norm : bool
        Whether to normalise the candidate's pre-activation.
    retention : float
        The share of its memory that a unit keeps per step before training, between 0 and 1.
    random_gate : bool
        Whether the weights of the gate that sets the retention start orthogonal too, so that the retention
        varies about `retention` from the first step.
    seed : int
        Fixes the initial weights. Torch's global random state is neither read nor changed.

    Returns
    -------
    torch.nn.Module
        Maps (batch, time, input_size) to (batch, time, output_size). It runs compiled kernels where they
        apply; set its `fused` to False to run the plain step function instead.

    Examples
    --------
    >>> import torch
    >>> net = make_net("gru", input_size=4, hidden_size=32)
    >>> net(torch.zeros(2, 10, 4)).shape
    torch.Size([2, 10, 1])
    """
    kind = CELLS[check_choice("cell", cell, CELLS)]
    generator = torch.Generator().manual_seed(check_count("seed", seed, least=0) % 2**64)
    recurrence = kind(
        input_size,
        hidden_size,
        layer_norm=layer_norm,
        retention=retention,
        random_gate=random_gate,
        generator=generator,
    )
    return RecurrentNet(recurrence, output_size, generator=generator)
