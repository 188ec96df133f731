"""One recurrence of a model, whatever module it lives in, as a step and what is known about that step."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..cells import Cell
from ..cells.transport import Transport
from ..kernels.reference import State
from .rates import Preconditioner


class RecurrentLayer:
    """A recurrence of which only the step is known."""

    def __init__(self, name: str, kind: str, step: Callable[[Tensor, State], State]) -> None:
        self.name, self.kind, self.step = name, kind, step

    def gates(self, x: Tensor, state: State) -> dict[str, Tensor]:
        return {}

    def transport(self, x: Tensor, previous: State, current: State) -> Transport | None:
        """The factors of the paper's envelope, which needs a gate that retains the state."""
        return None

    def rate_rows(self, preconditioner: Preconditioner, *, capped: bool = True) -> Tensor | None:
        """The preconditioner of each unit's recurrent weights, as (units, size of h)."""
        return None


class CellLayer(RecurrentLayer):
    def __init__(self, name: str, cell: Cell) -> None:
        super().__init__(name, cell.name, cell.step)
        self._cell = cell

    def gates(self, x: Tensor, state: State) -> dict[str, Tensor]:
        return self._cell.gates(x, state)

    def transport(self, x: Tensor, previous: State, current: State) -> Transport:
        return self._cell.transport(x, previous, current)

    def rate_rows(self, preconditioner: Preconditioner, *, capped: bool = True) -> Tensor | None:
        rates = preconditioner.of(self._cell.weight_hh, capped=capped)
        return None if rates is None else self._cell.unit_rows(rates)


class _TorchLayer(RecurrentLayer):
    """A layer of one of torch's recurrent modules, over the weights in effect at this call."""

    def __init__(self, name: str, module: nn.RNNBase, index: int) -> None:
        super().__init__(name, f"torch_{module.mode.split('_')[0].lower()}", self._step)
        self._module, self._units = module, module.hidden_size
        self._w_ih, self._w_hh = (getattr(module, f"weight_{to}_l{index}") for to in ("ih", "hh"))
        self._b_ih, self._b_hh = (getattr(module, f"bias_{to}_l{index}", None) for to in ("ih", "hh"))
        self._w_hr = getattr(module, f"weight_hr_l{index}", None)

    def _step(self, x: Tensor, state: State) -> State:
        activation = torch.relu if self._module.mode == "RNN_RELU" else torch.tanh
        return (activation(torch.add(*self._drives(x, state[0]))),)

    def _drives(self, x: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        return functional.linear(x, self._w_ih, self._b_ih), functional.linear(h, self._w_hh, self._b_hh)

    def _self_weights(self) -> list[Tensor]:
        """For each block of rows, the weight by which a unit feeds itself, through the projection if any."""
        recurrent = self._w_hh if self._w_hr is None else self._w_hh @ self._w_hr
        return [block.diagonal() for block in recurrent.split(self._units)]

    def rate_rows(self, preconditioner: Preconditioner, *, capped: bool = True) -> Tensor | None:
        rates = preconditioner.of(self._w_hh, capped=capped)
        return None if rates is None else torch.stack(rates.split(self._units)).mean(0)


class _TorchLSTM(_TorchLayer):
    def _activations(self, x: Tensor, h: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        write, forget, candidate, output = torch.add(*self._drives(x, h)).chunk(4, -1)
        return write.sigmoid(), forget.sigmoid(), candidate.tanh(), output.sigmoid()

    def _step(self, x: Tensor, state: State) -> State:
        write, forget, candidate, output = self._activations(x, state[0])
        c = forget * state[1] + write * candidate
        h = output * c.tanh()
        return h if self._w_hr is None else h @ self._w_hr.T, c

    def gates(self, x: Tensor, state: State) -> dict[str, Tensor]:
        write, forget, _, output = self._activations(x, state[0])
        return {"forget": forget, "input": write, "output": output}

    def transport(self, x: Tensor, previous: State, current: State) -> Transport:
        write, forget, candidate, output = self._activations(x, previous[0])
        to_write, to_forget, to_candidate, _ = self._self_weights()
        coupling = (
            candidate * write * (1 - write) * to_write
            + previous[1] * forget * (1 - forget) * to_forget
            + write * (1 - candidate.square()) * to_candidate
        )
        return Transport.through_exit(forget, coupling, output * (1 - current[1].tanh().square()))


class _TorchGRU(_TorchLayer):
    """Here z is the share kept, and the reset gate acts after the recurrent matrix."""

    def _activations(self, x: Tensor, h: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = (d.chunk(3, -1) for d in self._drives(x, h))
        reset = torch.sigmoid(x_reset + h_reset)
        return reset, torch.sigmoid(x_keep + h_keep), torch.tanh(x_new + reset * h_new), h_new

    def _step(self, x: Tensor, state: State) -> State:
        _, keep, candidate, _ = self._activations(x, state[0])
        return (torch.lerp(candidate, state[0], keep),)

    def gates(self, x: Tensor, state: State) -> dict[str, Tensor]:
        reset, keep, _, _ = self._activations(x, state[0])
        return {"keep": keep, "reset": reset}

    def transport(self, x: Tensor, previous: State, current: State) -> Transport:
        reset, keep, candidate, h_new = self._activations(x, previous[0])
        to_reset, to_keep, to_new = self._self_weights()
        slope = (1 - candidate.square()) * reset * (to_new + (1 - reset) * h_new * to_reset)
        rest = (1 - keep) * (slope + (previous[0] - candidate) * keep * to_keep)
        return Transport(keep, rest, extra={"reset_product": reset, "mixed_product": keep * reset})


def torch_layer(name: str, module: nn.RNNBase, index: int) -> RecurrentLayer:
    kind = {"LSTM": _TorchLSTM, "GRU": _TorchGRU}.get(module.mode, _TorchLayer)
    return kind(f"{name}[{index}]" if module.num_layers > 1 else name, module, index)
