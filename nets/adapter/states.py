"""The whole state of a user's model at every step, reached as the audit reaches it."""

from itertools import chain

import torch
from torch import Tensor, nn

from ..adapter.layers import RecurrentLayer
from ..adapter.model import ModelAdapter
from ..adapter.model_checks import check_model
from ..adapter.sequences import Sequences
from ..adapter.unrolling import find_recurrences, unrolled
from ..kernels.reference import State


def as_subject(model: nn.Module, inputs: Tensor, *, batch_first: bool) -> ModelAdapter:
    """Learn the conventions of a model, which the caller has borrowed, from batch-first `inputs`."""
    if not any(parameter.is_floating_point() for parameter in model.parameters()):
        model = _Weightless(model, inputs)
    return ModelAdapter(
        model, Sequences(inputs, inputs, None, batch_first=True, seed=0), batch_first=batch_first
    )


class _Weightless(nn.Module):
    """Gives a model without parameters the one from which its device and precision are read."""

    def __init__(self, model: nn.Module, inputs: Tensor) -> None:
        super().__init__()
        like = next(t for t in chain(model.buffers(), (inputs, torch.zeros(()))) if t.is_floating_point())
        self.model, self.marker = model, nn.Parameter(like.new_zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)


class StateReader:
    """Reads every part of every recurrent layer's state, or else the model's outputs, with `notes` on that."""

    def __init__(self, adapter: ModelAdapter) -> None:
        check_model(adapter)
        self._subject = adapter
        self._modules, notes = find_recurrences(adapter)
        self.notes = [note for note in notes if note.startswith("The state of")]
        if self._modules:
            return
        if not adapter.per_step:
            raise ValueError(
                "no recurrent state could be reached, and the model has no output at each step to read "
                "instead: pass its recurrent part, or run its step through nets.Recurrent"
            )
        self.notes.append(
            "No recurrent state could be reached, so the outputs were read instead. To reach the state of a "
            "custom cell, run its step through nets.Recurrent."
        )

    @torch.no_grad()
    def __call__(self, inputs: Tensor) -> Tensor:
        """(sequences, time, state variables), on the CPU."""
        parts: list[Tensor] = []

        def scan(layer: RecurrentLayer, x: Tensor, state: State) -> State:
            steps = []
            for x_t in x.unbind(1):
                steps.append(state := layer.step(x_t, state))
            states = tuple(torch.stack(part, 1) for part in zip(*steps, strict=True))
            parts.extend(part.to("cpu", copy=True) for part in states)
            return states

        with unrolled(self._modules, scan):
            outputs = self._subject.outputs(inputs)
        found = parts or [outputs.cpu()]
        return torch.cat([(torch.view_as_real(p) if p.is_complex() else p).flatten(2) for p in found], -1)
