"""Handing a batch's inputs to `forward` as its signature asks, and finding the outputs in what it returns."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, is_dataclass
from typing import Any

from torch import Tensor, nn
from torch.distributions import Categorical, Distribution
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from .batches import Key
from .unpacking import Roles

_STATE_NAMES = re.compile(r"(\w*_)?(hidden|hiddens|states?|hx|hc|h|h_?0)(_\w*)?")
_Parameter = inspect.Parameter


@dataclass(frozen=True)
class Convention:
    """One way to call a model.

    The inputs in `positional` come first, in order or, if `whole`, together in one tuple or dict. `named` says
    which input each keyword gets. `lengths_name` gets the sequences' lengths, and `empty_states` get None.
    `lengths_key` is an input that the signature shows to be the lengths.
    """

    positional: tuple[Key, ...]
    named: dict[str, Key] = field(default_factory=dict)
    whole: type[tuple[Any, ...]] | type[dict[Any, Any]] | None = None
    lengths_name: str | None = None
    empty_states: tuple[str, ...] = ()
    lengths_key: Key | None = None

    @property
    def used(self) -> set[Key]:
        return {*self.positional, *self.named.values()}

    def __call__(self, model: nn.Module, inputs: Mapping[Key, Any], lengths: Tensor) -> Any:
        first: Any = tuple(inputs[key] for key in self.positional)
        if self.whole:
            first = (dict(zip(self.positional, first, strict=True)) if self.whole is dict else first,)
        keywords = {name: inputs[key] for name, key in self.named.items()}
        keywords |= {self.lengths_name: lengths} if self.lengths_name else {}
        return model(*first, **keywords, **dict.fromkeys(self.empty_states))


def conventions(model: nn.Module, roles: Roles, has_lengths: bool) -> list[Convention]:
    """The ways in which `model` might take inputs with these `roles`, the likeliest first."""
    parameters, rest = _signature(model)

    def complete(positional: tuple[Key, ...], named: dict[str, Key], whole: Any = None) -> Convention:
        free = [p for p in parameters[1 if whole else len(positional) :] if p.name not in named]
        bound = {} if whole else dict(zip((p.name for p in parameters), positional, strict=False)) | named
        own = next((key for name, key in bound.items() if _is_lengths(name) and key != roles.series), None)
        given = own is not None or roles.lengths in (*positional, *named.values())
        lengths_name = None if given else _lengths_parameter(free, has_lengths)
        states = tuple(p.name for p in free if _is_state(p))
        return Convention(positional, named, whole, lengths_name, states, own)

    if roles.form == "alone":
        return [complete(roles.keys, {})]
    whole = complete(roles.keys, {}, dict if roles.form == "dict" else tuple)
    if roles.form == "tuple":
        fits = _Parameter.VAR_POSITIONAL in rest or len(parameters) >= len(roles.keys)
        return [complete(roles.keys, {}), whole] if fits else [whole]
    spread = complete(*_by_name(roles, parameters, rest))
    return [spread, whole] if len(spread.used) > 1 or len(roles.keys) == 1 else [whole, spread]


def _by_name(
    roles: Roles, parameters: list[_Parameter], rest: set[Any]
) -> tuple[tuple[Key, ...], dict[str, Key]]:
    """Match a dict's entries to parameters by name, and then by order if as many are left of each."""
    names = [parameter.name for parameter in parameters]
    if _Parameter.VAR_KEYWORD in rest and not names:
        names = [key for key in roles.keys if isinstance(key, str)]
    named: dict[str, Key] = {name: name for name in names if name in roles.keys}
    positional = () if roles.series in named else (roles.series,)
    unfilled = [
        p.name
        for p in parameters[len(positional) :]
        if p.default is p.empty and p.name not in named and not _is_state(p) and not _is_lengths(p.name)
    ]
    unused = [key for key in roles.keys if key not in named and key not in (roles.series, roles.lengths)]
    return positional, named | (
        dict(zip(unfilled, unused, strict=True)) if len(unfilled) == len(unused) else {}
    )


def takes_second_input(model: nn.Module) -> bool:
    """Whether `forward` insists on a second argument, whose name is neither that of lengths nor of a state."""
    required = [p for p in _signature(model)[0][1:] if p.default is p.empty and not _is_state(p)]
    return bool(required) and not any(_is_lengths(p.name) for p in required)


def first_tensor(result: Any, *, batch_first: bool) -> Tensor:
    """The outputs among what a model returned: its logits, a distribution's mean, or the first item but a loss."""
    while not isinstance(result, Tensor):
        if isinstance(result, PackedSequence):
            result = pad_packed_sequence(result, batch_first=batch_first)[0]
        elif isinstance(result, Distribution):
            result = result.logits if isinstance(result, Categorical) else result.mean
        elif isinstance(result, Mapping) or is_dataclass(result):
            entries = result if isinstance(result, Mapping) else vars(result)
            given = {key: value for key, value in entries.items() if value is not None and key != "loss"}
            result = given.get("logits", next(iter(given.values()), None))
        elif isinstance(result, tuple | list) and result:
            result = result[0]
        else:
            raise ValueError(f"the model must return a tensor of outputs, got a {type(result).__name__}")
    return result


def _signature(model: nn.Module) -> tuple[list[_Parameter], set[Any]]:
    """The named parameters of `forward`, and the kinds of its *args and **kwargs."""
    try:
        parameters = inspect.signature(model.forward).parameters.values()
    except ValueError:
        return [], {_Parameter.VAR_POSITIONAL}
    rest = {p.kind for p in parameters} & {_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD}
    return [p for p in parameters if p.kind not in rest], rest


def _is_lengths(name: str) -> bool:
    return "len" in name.lower() and "calend" not in name.lower()


def _is_state(parameter: _Parameter) -> bool:
    """Whether `forward` insists on a first state, for which torch's modules take None as zeros."""
    return parameter.default is parameter.empty and bool(_STATE_NAMES.fullmatch(parameter.name))


def _lengths_parameter(free: list[_Parameter], has_lengths: bool) -> str | None:
    """The name under which `forward` takes the sequences' lengths, if it does."""
    for parameter in free:
        required = parameter.default is parameter.empty
        named = _is_lengths(parameter.name) and (required or parameter.default is None)
        if not _is_state(parameter) and (named or (required and has_lengths)):
            return parameter.name
    return None
