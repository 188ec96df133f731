"""Which part of a user's batch is the series, which the targets and the lengths, and which are other inputs.

A batch is `(inputs, targets)`, `(inputs, targets, lengths)`, `(series, other, ..., targets)`, a dict or a
dataclass. The `inputs` are the series, or a tuple or dict that holds it. The first batches settle the roles.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from .batches import Key
from .layout import Layout, as_array, as_tensor

MASK = "attention_mask"
_TOKENS = "input_ids"
_SERIES = (_TOKENS, "inputs_embeds", "past_values", "inputs", "input", "x")
_TARGETS = ("labels", "label", "targets", "target", "y", "future_values", "outputs", "output")
_LENGTHS = ("lengths", "length", "lens", "seq_len", "seq_lens", "seq_lengths", "input_lengths")
_UNSCORED = -100
_MOST_INPUTS = 8
_ROWS_SEEN = 256
"""Class labels and counts can pass for lengths in a small batch, but hardly in this many sequences."""


class Given(NamedTuple):
    """One batch as the user holds it. `targets` and `lengths` may be None."""

    inputs: Any
    targets: Any
    lengths: Any


class Parts(NamedTuple):
    series: Any
    targets: Any
    lengths: Any
    others: dict[Key, Any]


@dataclass(frozen=True)
class Roles:
    """`keys` are all the inputs in the user's order, of which `series` and perhaps `lengths` are two."""

    form: Literal["alone", "tuple", "dict"]
    keys: tuple[Key, ...] = (0,)
    series: Key = 0
    lengths: Key | None = None
    targets: str | None = None
    third_is_lengths: bool = False
    next_token: bool = False

    def parts(self, item: Any) -> Parts:
        inputs, targets, lengths = _split(item, self.third_is_lengths)
        if self.form == "alone":
            return Parts(inputs, targets, lengths, {})
        try:
            others = {key: inputs[key] for key in self.keys}
            targets = targets if self.targets is None else inputs[self.targets]
        except LookupError:
            raise ValueError("a later batch lacks an entry of the first: give all the same entries") from None
        series = others.pop(self.series)
        if self.lengths is not None:
            lengths = others.pop(self.lengths)
        if lengths is None and MASK in others:
            lengths = _unmasked_lengths(others[MASK])
        if self.next_token:
            targets = _next_tokens(series if targets is None else targets, others.get(MASK))
        return Parts(series, targets, lengths, others)


def find_roles(items: Iterable[Any], layout: Layout, *, maybe_lengths: bool = True) -> tuple[Roles, Any]:
    """The roles in a stream of batches, and its first batch."""
    stream = iter(items)
    first = next(stream, None)
    if first is None:
        raise ValueError("the data hold no sequence: pass at least one")
    third_is_lengths = maybe_lengths and _third_is_lengths(first, stream, layout)
    inputs, targets, _ = _split(first, third_is_lengths)
    if isinstance(inputs, Mapping):
        return _named_roles(inputs, targets, layout, third_is_lengths), first
    if isinstance(inputs, _Several) or _holds_several(inputs, targets, layout):
        shapes: dict[Key, tuple[int, ...]] = {
            place: tuple(layout.read(value, "inputs")[0].shape) for place, value in enumerate(inputs)
        }
        return Roles("tuple", tuple(shapes), _series(shapes), third_is_lengths=third_is_lengths), first
    return Roles("alone", third_is_lengths=third_is_lengths), first


class _Several(tuple[Any, ...]):
    """The inputs of a batch `(series, other, ..., targets)`."""


def _split(item: Any, third_is_lengths: bool) -> Given:
    if isinstance(item, Given):
        return item
    if isinstance(item, Mapping) or is_dataclass(item):
        return Given(item if isinstance(item, Mapping) else vars(item), None, None)
    if not isinstance(item, tuple | list) or len(item) < 2:
        raise ValueError(
            "without targets, inputs must yield dicts, or batches such as (inputs, targets) or (inputs, "
            f"targets, lengths), got a {type(item).__name__}: pass the targets, or change the collate_fn"
        )
    if len(item) == 2 or third_is_lengths:
        return Given(item[0], item[1], item[2] if len(item) == 3 else None)
    return Given(_Several(item[:-1]), item[-1], None)


def _third_is_lengths(first: Any, later: Iterable[Any], layout: Layout) -> bool:
    if isinstance(first, Given) or not isinstance(first, tuple | list) or len(first) != 3:
        return False
    item: Any = first
    later, rows = iter(later), 0
    while item is not None and item[2] is not None and rows < _ROWS_SEEN:
        try:
            third, steps = as_tensor(item[2], "lengths"), layout.read(item[0], "inputs")[0].shape[1]
        except (ValueError, IndexError):  # Several inputs in the first place leave the third to the lengths.
            return isinstance(item[0], Mapping | tuple | list)
        if third.ndim != 1 or not ((third >= 1) & (third <= steps) & (third % 1 == 0)).all():
            return False
        item, rows = next(later, None), rows + len(third)
    return True


def _holds_several(inputs: Any, targets: Any, layout: Layout) -> bool:
    """Whether a tuple or list holds a model's several inputs, rather than one sequence in each place."""
    if isinstance(inputs, PackedSequence) or not isinstance(inputs, tuple | list):
        return False
    if not 0 < len(inputs) <= _MOST_INPUTS or not all(isinstance(x, Tensor | np.ndarray) for x in inputs):
        return False
    if len({value.ndim for value in inputs}) > 1:
        return True
    if not isinstance(targets, Tensor | np.ndarray) or not targets.ndim or inputs[0].ndim < 2:
        return False
    counts = {len(targets), len(layout.swapped(targets))}
    return len(layout.swapped(inputs[0])) in counts and (len(inputs) not in counts or inputs[0].ndim > 2)


def _named_roles(inputs: Mapping[Any, Any], targets: Any, layout: Layout, third_is_lengths: bool) -> Roles:
    shapes = {key: shape for key, value in inputs.items() if (shape := _shape(value, layout))}
    target = _named(shapes, _TARGETS) if targets is None else None
    shapes.pop(_named(shapes, ("labels",)) if target is None else target, None)
    lengths = _named(shapes, _LENGTHS)
    if not shapes or (targets is None and target is None and _TOKENS not in shapes):
        raise ValueError(
            f"a batch has the entries {', '.join(map(repr, inputs))}, and needs numbers for the inputs and the "
            'targets: name those "x" and "y", or pass [(batch[...], batch[...]) for batch in loader]'
        )
    series = _named(shapes, _SERIES) or _series(shapes)
    # Hugging Face's language models take the tokens themselves as labels, and shift them inside.
    labels = targets if target is None else inputs[target]
    next_token = series == _TOKENS and (labels is None or _repeats(labels, inputs[series]))
    return Roles("dict", tuple(shapes), series, lengths, target, third_is_lengths, next_token)


def _shape(value: Any, layout: Layout) -> tuple[int, ...]:
    """Empty for what is not an array of numbers, such as the names of series."""
    try:
        return tuple(layout.read(value, "inputs")[0].shape)
    except ValueError:
        return ()


def _named(keys: Iterable[Key], names: Sequence[str]) -> str | None:
    found = {key.lower(): key for key in keys if isinstance(key, str)}
    return next((found[name] for name in names if name in found), None)


def _series(shapes: Mapping[Key, tuple[int, ...]]) -> Key:
    """The first input with steps and channels, or tokens that come before it and have the same steps."""
    fullest = max(shapes.values(), key=lambda shape: min(len(shape), 3))
    return next(key for key, shape in shapes.items() if key != MASK and shape[:2] == fullest[:2])


def _repeats(labels: Any, tokens: Any) -> bool:
    if as_array(labels, "labels").shape != as_array(tokens, _TOKENS).shape:
        return False
    labels = as_tensor(labels, "labels")
    return bool(((labels == as_tensor(tokens, _TOKENS)) | (labels < 0)).all())


def _next_tokens(tokens: Any, mask: Any) -> Tensor:
    labels = as_tensor(tokens, _TOKENS).long()
    if mask is not None:
        labels[as_tensor(mask, MASK) == 0] = _UNSCORED
    return torch.cat([labels[..., 1:], torch.full_like(labels[..., :1], _UNSCORED)], -1)


def _unmasked_lengths(mask: Any) -> Tensor | None:
    present = as_tensor(mask, MASK) != 0
    if present.ndim != 2:
        return None
    if (present[:, 1:] > present[:, :-1]).any():
        raise ValueError(
            f"{MASK} has padding before the end of a sequence: pad on the right, with "
            'tokenizer.padding_side = "right"'
        )
    return present.sum(1)
