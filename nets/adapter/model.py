"""Calling a user's model by its own conventions, with batch-first tensors on both sides."""

import inspect
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from .preserving import preserved
from .rates import trained_parameters
from .sequences import Sequences, pad_time

_FAILURES = (RuntimeError, TypeError, IndexError, ValueError, AssertionError)
_STATE_NAMES = re.compile(r"(\w*_)?(hidden|hiddens|states?|hx|hc|h|h_?0)(_\w*)?")


@dataclass(frozen=True)
class _Tap:
    """Where tokens first become numbers: the output of an embedding, or else the input of some module."""

    module: nn.Module
    is_output: bool
    time_first: bool


class ModelAdapter:
    """A user's model, whose conventions are learnt from one call on `example`, a few of its `sequences`.

    Attributes
    ----------
    per_step : bool
        Whether there is an output at every step, rather than one for each sequence.
    needs_one_length : bool
        Whether the model would take padding for the end of a sequence.
    """

    def __init__(self, model: nn.Module, sequences: Sequences, *, batch_first: bool) -> None:
        self.model, self.batch_first, self._packed = model, batch_first, sequences.packed
        example = sequences.example()
        tensors = chain(model.parameters(), model.buffers(), (example, torch.zeros(())))
        weight = next(t for t in tensors if t.is_floating_point() or t.is_complex())
        self.device, self.dtype = weight.device, weight.real.dtype
        embeds = any(isinstance(module, nn.Embedding) for module in model.modules())
        self.tokens = not example.is_floating_point() and (embeds or example.ndim == 2)
        self.example = self._cast(example)
        self._lengths_name = _lengths_parameter(model, sequences.has_lengths)
        self._empty_states = {given.name: None for given in _later_parameters(model) if _is_state(given)}
        self._lengths_device = sequences.lengths_device
        self._tap: _Tap | None = None
        self._shape = self._first_call()
        self._axes = self._output_axes(self._shape)
        self.per_step = len(self._axes) == 2
        self.needs_one_length = not (self.per_step or self._packed or self._lengths_name)
        if self.tokens:
            self._tap = self._find_tap()

    def outputs(self, inputs: Tensor, lengths: Tensor | None = None) -> Tensor:
        """(batch, time, outputs), where time has a single step unless the model is `per_step`."""
        raw = self._call(self._cast(inputs), lengths)
        if raw.ndim < len(self._shape):  # A bare squeeze() takes the batch axis off a single sequence.
            raw = raw.unsqueeze(self._axes[0])
        raw = raw.movedim(self._axes, tuple(range(len(self._axes))))
        if not self.per_step:
            return raw.reshape(len(inputs), 1, -1)
        return pad_time(raw.reshape(*raw.shape[:2], -1), inputs.shape[1])

    def watched(self, inputs: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The outputs, and the tensor in their graph that holds the input as numbers; see `as_features`."""
        if self._tap is None:
            source = self._cast(inputs).detach().requires_grad_()
            return self.outputs(source.clone(), lengths), source
        sources: list[Tensor] = []

        def keep(tensor: Tensor) -> Tensor:
            sources.append(tensor.detach().requires_grad_())
            return sources[-1].clone()

        module = self._tap.module
        with (
            module.register_forward_hook(lambda _, __, output: keep(output))
            if self._tap.is_output
            else module.register_forward_pre_hook(lambda _, given: (keep(given[0]), *given[1:]))
        ):
            return self.outputs(inputs, lengths), sources[0]

    def as_features(self, source: Tensor) -> Tensor:
        """The tensor that `watched` gave, or a gradient with respect to it, as (batch, time, channels)."""
        source = source.transpose(0, 1) if self._tap and self._tap.time_first else source
        return source.reshape(*source.shape[:2], -1)

    @torch.no_grad()
    def features(self, inputs: Tensor, lengths: Tensor | None = None) -> Tensor:
        source = self.watched(inputs, lengths)[1] if self.tokens else self._cast(inputs)
        return pad_time(self.as_features(source).detach(), inputs.shape[1])

    def _cast(self, inputs: Tensor) -> Tensor:
        return inputs.to(torch.long if self.tokens else self.dtype).to(self.device)

    def _call(self, inputs: Tensor, lengths: Tensor | None) -> Tensor:
        lengths = torch.full((len(inputs),), inputs.shape[1], device="cpu") if lengths is None else lengths
        given: Any
        if self._packed:
            given = pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False)
        else:
            # A copy, since the model may work in place.
            given = inputs if self.batch_first else inputs.transpose(0, 1)
            given = given.clone(memory_format=torch.contiguous_format)
        named = {self._lengths_name: lengths.to(self._lengths_device)} if self._lengths_name else {}
        result = self.model(given, **named, **self._empty_states)
        while not isinstance(result, Tensor):
            if isinstance(result, PackedSequence):
                result = pad_packed_sequence(result, batch_first=self.batch_first)[0]
            elif isinstance(result, Mapping) and result:
                result = result.get("logits", next(iter(result.values())))
            elif isinstance(result, tuple | list) and result:
                result = result[0]
            else:
                raise ValueError(f"the model must return a tensor of outputs, got a {type(result).__name__}")
        return result

    def _first_call(self) -> Sequence[int]:
        try:
            return self._call(self.example, None).shape
        except _FAILURES as error:
            count, steps, *rest = self.example.shape
            flat = (
                ". Inputs with two axes are read as (sequences, time), and as tokens if they are whole numbers: "
                "cut a single series into disjoint windows (sequences, time, channels)"
            )
            raise ValueError(
                f"the model failed on {count} sequences of {steps} steps, each step of shape {tuple(rest)} "
                f"({type(error).__name__}: {error}). It must run as model(inputs) or model(inputs, lengths): "
                f"check the inputs' channels and batch_first, or wrap it in a module that does{flat * (not rest)}"
            ) from error

    @torch.no_grad()
    def _is_horizon(self, axis: int) -> bool:
        """Whether an axis as long as the input holds forecasts from its end, as with a day in and a day out.

        Without the last step, a time axis gets shorter or, if padded, keeps its first value.
        """
        try:
            whole, shorter = (self._call(inputs, None) for inputs in (self.example, self.example[:, :-1]))
        except _FAILURES:
            return False
        return whole.shape == shorter.shape and not torch.allclose(
            whole.select(axis, 0), shorter.select(axis, 0), atol=1e-5 * float(whole.abs().max())
        )

    def _output_axes(self, shape: Sequence[int]) -> tuple[int, ...]:
        """The output's batch axis and, if it has one, its time axis."""
        count, steps = self.example.shape[:2]
        usual = (0, 1) if self.batch_first else (1, 0)
        for batch, time in (usual, usual[::-1], (0, 2)):
            if len(shape) > max(batch, time) and (shape[batch], shape[time]) == (count, steps):
                return (batch,) if self._is_horizon(time) else (batch, time)
        if shape and shape[0] == count:
            return (0,)
        if tuple(shape[:2]) == (1, count):
            return (1,)
        raise ValueError(
            f"for {count} sequences of {steps} steps the model's output has the shape {tuple(shape)}: it must "
            "have an output for each step or for each sequence. Check batch_first"
        )

    def _find_tap(self) -> _Tap:
        count, steps = self.example.shape[:2]
        taps: list[_Tap] = []

        def consider(module: nn.Module, tensor: Any, is_output: bool) -> None:
            if isinstance(tensor, Tensor) and tensor.is_floating_point() and tensor.ndim >= 3:
                time_first = tensor.shape[:2] == (steps, count)
                rows = tensor.transpose(0, 1) if time_first else tensor
                # An embedding of positions is the same in every sequence.
                if rows.shape[:2] == (count, steps) and (rows != rows[:1]).any():
                    taps.append(_Tap(module, is_output, time_first))

        def entering(module: nn.Module, given: tuple[Any, ...]) -> None:
            consider(module, given[0] if given else None, False)

        def leaving(module: nn.Module, _: Any, output: Any) -> None:
            consider(module, output, True)

        with ExitStack() as hooks:
            for module in self.model.modules():
                if isinstance(module, nn.Embedding):
                    hooks.enter_context(module.register_forward_hook(leaving))
                elif not isinstance(module, torch.jit.ScriptModule):
                    hooks.enter_context(module.register_forward_pre_hook(entering))
            self._call(self.example, None)
        if not taps:
            raise ValueError(
                "the inputs are whole numbers, taken as tokens, but no nn.Embedding in the model turns them "
                "into a vector for each step: pass padded tokens that vary, or floating-point inputs"
            )
        return taps[0]


def given_model(model: object) -> nn.Module:
    """The module that a user passed, or the one inside it if `torch.compile` wrapped it."""
    if not isinstance(model, nn.Module):
        raise ValueError(
            f"model must be a torch.nn.Module, got a {type(model).__name__}: wrap a step function in nets.Recurrent"
        )
    return getattr(model, "_orig_mod", model)


def adapt(model: nn.Module, inputs: Tensor, *, batch_first: bool) -> ModelAdapter:
    """An adapter from `inputs` (sequences, time, ...) alone. `batch_first` is the layout that the model takes."""
    sequences = Sequences(inputs, inputs, None, batch_first=True, seed=0)
    return ModelAdapter(model, sequences, batch_first=batch_first)


def has_output_per_step(model: nn.Module, inputs: np.ndarray, *, batch_first: bool) -> bool:
    """Whether `model` wants a target for each step of `inputs`, rather than one for each sequence."""
    trained_parameters(model, None)
    with preserved(model):
        sequences = Sequences(inputs, inputs, None, batch_first=batch_first, seed=0)
        return ModelAdapter(model, sequences, batch_first=batch_first).per_step


def _later_parameters(model: nn.Module) -> list[inspect.Parameter]:
    """The parameters of `forward` that follow the inputs, and can be given by name."""
    try:
        later = list(inspect.signature(model.forward).parameters.values())[1:]
    except ValueError:
        return []
    return [given for given in later if given.kind in (given.POSITIONAL_OR_KEYWORD, given.KEYWORD_ONLY)]


def _is_state(parameter: inspect.Parameter) -> bool:
    """Whether `forward` insists on a first state, for which torch's modules take None as zeros."""
    return parameter.default is parameter.empty and bool(_STATE_NAMES.fullmatch(parameter.name))


def _lengths_parameter(model: nn.Module, has_lengths: bool) -> str | None:
    """The name under which `forward` takes the sequences' lengths, if it does."""
    for parameter in _later_parameters(model):
        required = parameter.default is parameter.empty
        named = "len" in parameter.name.lower() and (required or parameter.default is None)
        if not _is_state(parameter) and (named or (required and has_lengths)):
            return parameter.name
    return None
