"""A user's sequences, in whatever form they came, as a repeatable stream of padded batches."""

import random
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader, Dataset

from ..precision import moved

_SLICE = 256


@dataclass(frozen=True)
class Batch:
    """`inputs` are (batch, time, ...) with zeros as padding, and `index` is each one's place in the stream.

    `targets` are (batch, time, ...), or (batch, 1, ...) for a model with one output per sequence. `lengths` and
    `index` stay on the CPU.
    """

    inputs: Tensor
    targets: Tensor
    lengths: Tensor
    index: Tensor

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: Tensor | slice) -> "Batch":
        return Batch(*(getattr(self, field.name)[rows] for field in fields(self)))

    def to(self, device: torch.device) -> "Batch":
        return Batch(moved(self.inputs, device), moved(self.targets, device), self.lengths, self.index)

    @property
    def real(self) -> Tensor:
        """Which steps are not padding."""
        return real_steps(self.lengths.to(self.inputs.device), self.inputs.shape[1])


def real_steps(lengths: Tensor, steps: int) -> Tensor:
    return torch.arange(steps, device=lengths.device) < lengths[:, None]


def pad_time(tensor: Tensor, steps: int) -> Tensor:
    missing = steps - tensor.shape[1]
    return functional.pad(tensor, (0, 0) * (tensor.ndim - 2) + (0, missing)) if missing else tensor


class Sequences:
    """Tensors, arrays, lists of sequences, packed sequences, or a loader of batches of those."""

    def __init__(self, inputs: Any, targets: Any, lengths: Any, *, batch_first: bool, seed: int) -> None:
        self._batch_first, self._seed = batch_first, seed
        self._checksums: list[int] | None = None
        self._streamed = targets is None
        self._source = _loader(inputs, lengths) if self._streamed else [(inputs, targets, lengths)]
        for first, _, first_lengths in self._given():
            self.packed = isinstance(first, PackedSequence)
            self.has_lengths = first_lengths is not None
            self.lengths_device = first_lengths.device if isinstance(first_lengths, Tensor) else None
            self._first = self._padded(first, first_lengths)
            break
        else:
            raise ValueError("the data hold no sequence: pass at least one")

    def example(self) -> Tensor:
        """A few different full-length sequences, never as many as they have steps."""
        inputs, lengths = self._first
        count = 4 if inputs.shape[1] == 3 else 3
        rows = np.argsort(-lengths.numpy(), kind="stable")[:count]
        chosen = _zero_padding(_tensor(inputs[rows.tolist()], "inputs"), lengths[rows])
        return torch.stack([chosen[row % len(rows)].roll(row // len(rows), 0) for row in range(count)])

    def batches(
        self, size: int, *, per_step: bool, chosen: np.ndarray | None = None, one_length: bool = False
    ) -> Iterator[Batch]:
        """Regroup the `chosen` sequences into batches of `size`, longest first, as packing wants them.

        With `one_length`, a batch holds sequences of a single length, and no padding.
        """
        waiting: dict[int, list[Batch]] = defaultdict(list)
        for piece in self._pieces(per_step):
            if chosen is not None:
                piece = piece[torch.from_numpy(chosen[piece.index.numpy()])]
            for key, group in _by_length(piece) if one_length else [(0, piece)]:
                waiting[key].append(group)
                if sum(map(len, waiting[key])) >= size:
                    joined = _join(waiting.pop(key))
                    whole = len(joined) // size * size
                    yield from (_longest_first(joined[at : at + size]) for at in range(0, whole, size))
                    waiting[key].append(joined[whole:])
        for rest in waiting.values():
            if sum(map(len, rest)):
                yield _longest_first(_join(rest))

    def _pieces(self, per_step: bool) -> Iterator[Batch]:
        checksums: list[int] = []
        seen = 0
        for given_inputs, given_targets, given_lengths in self._given():
            inputs, lengths = self._padded(given_inputs, given_lengths)
            targets = self._aligned(given_targets, inputs.shape, per_step)
            for start in range(0, len(inputs), _SLICE):
                rows = slice(start, start + _SLICE)
                x = _zero_padding(_tensor(inputs[rows], "inputs"), lengths[rows])
                if self._streamed:
                    checksums.append(zlib.crc32(x.contiguous().view(torch.uint8).numpy().data))
                    self._check_repeated(checksums, finished=False)
                index = torch.arange(seen, seen + len(x), device="cpu")
                yield Batch(x, _tensor(targets[rows], "targets"), lengths[rows], index)
                seen += len(x)
        self._check_repeated(checksums, finished=True)
        self._checksums = checksums

    def _check_repeated(self, checksums: list[int], *, finished: bool) -> None:
        """A sequence that moved between the two halves of the audit would be taken for a signal."""
        if self._checksums is None:
            return
        latest = slice(None) if finished else slice(len(checksums) - 1, len(checksums))
        if checksums[latest] != self._checksums[latest]:
            raise ValueError(
                "the loader gave other batches when it was read again, although the random state was the same: "
                "switch off its own shuffling or augmentation, or pass list(loader)"
            )

    def _given(self) -> Iterator[tuple[Any, Any, Any]]:
        """Read the source from one random state, so that a loader that shuffles gives one order."""
        torch.default_generator.manual_seed(self._seed)
        np.random.seed(self._seed % 2**32)
        random.seed(self._seed)
        with ExitStack() as stack:
            if isinstance(self._source, DataLoader):
                for owner in (self._source, self._source.sampler):
                    if isinstance(generator := getattr(owner, "generator", None), torch.Generator):
                        stack.callback(generator.set_state, generator.get_state())
                if self._source.persistent_workers:
                    # Live workers are restarted without drawing a seed, which would shift the shuffle.
                    stack.callback(vars(self._source).update, persistent_workers=True)
                    vars(self._source).update(persistent_workers=False)
            for item in self._source:
                if not isinstance(item, tuple | list) or len(item) not in (2, 3):
                    raise ValueError(
                        "without targets, inputs must yield batches (inputs, targets) or (inputs, targets, "
                        f"lengths), got a {type(item).__name__}: pass the targets, or change the collate_fn"
                    )
                yield item[0], item[1], item[2] if len(item) == 3 else None

    def _batch_major(self, values: Any, name: str) -> tuple[Any, Tensor | None]:
        """Values for each step as (batch, time, ...), without copying an array, and their own lengths."""
        if isinstance(values, PackedSequence):
            return pad_packed_sequence(values, batch_first=True)
        if isinstance(values, Sequence) and values and isinstance(values[0], Tensor | np.ndarray):
            rows = [_tensor(row, name) for row in values]
            if all(row.ndim and row.shape[1:] == rows[0].shape[1:] for row in rows):
                return pad_sequence(rows, batch_first=True), torch.tensor(
                    [len(row) for row in rows], device="cpu"
                )
        values = _array(values, name)
        return (values if self._batch_first or values.ndim < 2 else values.swapaxes(0, 1)), None

    def _padded(self, given: Any, lengths: Any) -> tuple[Any, Tensor]:
        inputs, own = self._batch_major(given, "inputs")
        if inputs.ndim < 2 or 0 in inputs.shape:
            raise ValueError(
                "inputs must be (sequences, time, channels), or (sequences, time) for tokens, "
                f"got the shape {tuple(inputs.shape)}"
            )
        count, steps = inputs.shape[:2]
        if lengths is None:
            return inputs, torch.full((count,), steps, device="cpu") if own is None else own
        lengths = _tensor(lengths, "lengths")
        if lengths.shape != (count,) or not ((lengths >= 1) & (lengths <= steps) & (lengths % 1 == 0)).all():
            raise ValueError(
                f"lengths must be {count} whole numbers from 1 to {steps}, one for each sequence, got "
                f"{lengths.numel()}, starting {lengths.flatten()[:4].tolist()}"
            )
        return inputs, lengths.long()

    def _aligned(self, given: Any, shape: Sequence[int], per_step: bool) -> Any:
        targets = self._batch_major(given, "targets")[0] if per_step else _array(given, "targets")
        expected = tuple(shape[:2] if per_step else shape[:1])
        if tuple(targets.shape[: len(expected)]) != expected:
            each = "step" if per_step else "sequence"
            layout = " with the sequences first" if per_step and not self._batch_first else ""
            remedy = ". To score only some steps, set the other targets to NaN" if per_step else ""
            raise ValueError(
                f"the model gives an output per {each}, so the targets' shape{layout} must start with "
                f"{expected}, got {tuple(targets.shape)}{remedy}"
            )
        return targets if per_step else targets[:, None]


def _loader(inputs: Any, lengths: Any) -> Iterable[Any]:
    if lengths is not None:
        raise ValueError("a loader gives the lengths as the third item of each batch: leave out lengths=")
    if isinstance(inputs, Dataset):
        return DataLoader(inputs, batch_size=_SLICE)
    if isinstance(inputs, Tensor | np.ndarray | PackedSequence) or not isinstance(inputs, Iterable):
        raise ValueError("targets are missing: pass them, or pass a DataLoader of (inputs, targets)")
    if isinstance(inputs, Iterator):
        raise ValueError("the audit reads its data several times, and an iterator only once: pass a list")
    return inputs


def _array(values: Any, name: str) -> Tensor | np.ndarray:
    if isinstance(values, Tensor):
        return values
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError):
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be a tensor or an array of numbers, got a {type(values).__name__}")
    return array


def _tensor(values: Any, name: str) -> Tensor:
    array = _array(values, name)
    if isinstance(array, Tensor):
        return array.detach().cpu().clone()
    wide = np.int64 if array.dtype.kind in "iu" else array.dtype.newbyteorder("=")
    return torch.from_numpy(np.array(array, dtype=wide, order="C"))


def _zero_padding(inputs: Tensor, lengths: Tensor) -> Tensor:
    inputs[~real_steps(lengths, inputs.shape[1])] = 0
    if not inputs.isfinite().all():
        raise ValueError("the inputs hold NaN or infinity: fill those in, or mark padding with lengths=")
    return inputs


def _by_length(batch: Batch) -> Iterator[tuple[int, Batch]]:
    for length in batch.lengths.unique().tolist():
        group = batch[batch.lengths == length]
        yield length, Batch(group.inputs[:, :length], group.targets[:, :length], group.lengths, group.index)


def _join(batches: list[Batch]) -> Batch:
    batches = [batch for batch in batches if len(batch)]

    def padded(tensors: list[Tensor]) -> Tensor:
        steps = max(tensor.shape[1] for tensor in tensors)
        return torch.cat([pad_time(tensor, steps) for tensor in tensors])

    return Batch(
        padded([batch.inputs for batch in batches]),
        padded([batch.targets for batch in batches]),
        torch.cat([batch.lengths for batch in batches]),
        torch.cat([batch.index for batch in batches]),
    )


def _longest_first(batch: Batch) -> Batch:
    return batch[batch.lengths.argsort(descending=True, stable=True)]
