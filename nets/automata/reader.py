"""Feeding words to a user's model, and reading its class and its whole state after each word."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ...base.checks import check_count
from ..adapter.model import ModelAdapter
from ..adapter.model_checks import differ, mixes_sequences
from ..adapter.preserving import preserved
from ..adapter.sequences import Sequences
from ..cells import Cell
from ..recurrent import Recurrent
from .tasks import Integers

Decode = Callable[[Tensor], Any]

NO_CLASS = -1
"""Stands for the class of an output that is not finite, and so matches no automaton's."""

_SYMBOLS_AT_ONCE = 500_000


class Reader:
    """Words are replayed from their start, so the model runs as its user wrote it, and is only watched."""

    def __init__(self, model: nn.Module, alphabet: Any, decode: Decode | None, batch_first: bool) -> None:
        self._model, self._decode, self._batch_first = model, decode, batch_first
        self._inputs = _symbol_inputs(model, alphabet)
        self.symbols = len(self._inputs)
        words = np.array([[0, 1, 1, 0, 1], [1, 1, 0, 0, 0], [0, 0, 0, 1, self.symbols - 1]])
        example = Sequences(self._inputs[words], np.zeros(len(words)), None, batch_first=True, seed=0)
        self._subject = adapter = ModelAdapter(model, example, batch_first=batch_first)
        self._inputs = self._inputs.to(adapter.example.dtype).to(adapter.device)
        _check_sound(adapter)
        self._recurrent = dict(_recurrent_modules(model, ""))
        self.source = ", ".join(self._recurrent) or "the input of the last linear layer"

    def classes(self, words: Integers) -> Integers:
        """The model's class for each of the words, which are (count, length)."""
        parts = min(-(-words.size // _SYMBOLS_AT_ONCE), max(1, len(words) // 2))
        return np.concatenate([self._classify(part) for part in np.array_split(words, parts)])

    def read(self, words: Integers) -> tuple[Integers, NDArray[np.float64]]:
        """Each word's class, and the state after it as one vector."""
        parts: dict[str, Tensor] = {}

        def keep_state(name: str, module: nn.Module, given: Any, output: Any) -> None:
            parts[name] = _final_state(module, given, output)

        def keep_input(module: nn.Module, given: Any) -> None:
            parts["readout"] = self._last_step(given[0], words.shape)

        with ExitStack() as hooks:
            for name, module in self._recurrent.items():
                hooks.enter_context(module.register_forward_hook(partial(keep_state, name)))
            for module in () if self._recurrent else self._model.modules():
                if isinstance(module, nn.Linear):
                    hooks.enter_context(module.register_forward_pre_hook(keep_input))
            classes = self._classify(words)
        if not parts or any(part.ndim != 2 or len(part) != len(words) for part in parts.values()):
            raise ValueError(
                "the model's state can't be reached: no recurrent module or linear read-out was called with a "
                "row for each word. Run its step through nets.Recurrent"
            )
        return classes, torch.cat(list(parts.values()), 1).cpu().double().numpy()

    def _last_step(self, values: Tensor, shape: tuple[int, ...]) -> Tensor:
        if values.ndim != 3:
            return values
        time_first = values.shape[0] != shape[0] or (values.shape[1] == shape[0] and not self._batch_first)
        return values[-1] if time_first else values[:, -1]

    def _classify(self, words: Integers) -> Integers:
        outputs = self._subject.outputs(self._inputs[torch.as_tensor(words, device=self._inputs.device)])[
            :, -1
        ]
        finite = outputs.isfinite().all(1).cpu().numpy()
        if self._decode is None and outputs.shape[1] == 1:
            raise ValueError(
                "the model has one output, so there is no largest to take as its class: pass "
                "decode=lambda y: y > 0 for a logit, or y > 0.5 for a probability"
            )
        decoded = outputs.argmax(1) if self._decode is None else self._decode(outputs.nan_to_num(0, 0, 0))
        classes = torch.as_tensor(decoded, device="cpu").double().numpy().ravel()
        if len(classes) != len(words) or not ((classes >= 0) & (classes == classes.round())).all():
            raise ValueError(
                f"decode must turn outputs of shape {tuple(outputs.shape)} into {len(words)} whole numbers "
                f"from 0 up, got {len(classes)} values, starting {classes[:3].tolist()}"
            )
        return np.where(finite, classes, NO_CLASS).astype(np.int64)


@contextmanager
def reading(model: nn.Module, alphabet: Any, decode: Decode | None, batch_first: bool) -> Iterator[Reader]:
    """A reader of `model`, which is afterwards left as it was found."""
    if not isinstance(model, nn.Module) or next(model.parameters(), None) is None:
        raise ValueError(f"model must be a torch.nn.Module with parameters, got a {type(model).__name__}")
    if decode is not None and not callable(decode):
        raise ValueError(f"decode must be a function from outputs to classes, got {decode!r}")
    with preserved(model), torch.no_grad():
        yield Reader(model, alphabet, decode, batch_first)


def _symbol_inputs(model: nn.Module, alphabet: Any) -> Tensor:
    """What the model is fed for each symbol: a row of numbers, or a token."""
    if isinstance(alphabet, Real):
        count = check_count("alphabet", alphabet, least=2)
        embeds = any(isinstance(module, nn.Embedding) for module in model.modules())
        return torch.arange(count, device="cpu") if embeds else torch.eye(count, device="cpu")
    try:
        inputs = torch.as_tensor(alphabet, device="cpu").detach()
    except (TypeError, ValueError, RuntimeError):
        inputs = torch.empty(0)
    if inputs.ndim == 0 or len(inputs) < 2 or not inputs.isfinite().all():
        raise ValueError(
            "alphabet must be the number of symbols, or the model's input for each of at least two symbols, "
            f"such as [[0.0], [1.0]]; got {alphabet!r}"
        )
    return inputs


def _check_sound(adapter: ModelAdapter) -> None:
    if any(isinstance(module, nn.RNNBase) and module.bidirectional for module in adapter.model.modules()):
        raise ValueError("the model is bidirectional, so it has no state after a prefix: use one direction")
    outputs = adapter.outputs(adapter.example)
    if not outputs.isfinite().all():
        raise ValueError("the model's outputs are not finite, as after diverged training: use other weights")
    if differ(outputs, adapter.outputs(adapter.example)):
        raise ValueError("two calls on the same words differ: have the model start each from a fresh state")
    if mixes_sequences(adapter.outputs, adapter.example):
        raise ValueError("a word's output depends on the other words in its batch: check batch_first")


def _recurrent_modules(module: nn.Module, path: str) -> Iterator[tuple[str, nn.Module]]:
    if isinstance(module, nn.RNNBase | nn.RNNCellBase | Cell | Recurrent):
        yield path or type(module).__name__, module
        return
    for name, child in module.named_children():
        yield from _recurrent_modules(child, f"{path}.{name}" if path else name)


def _final_state(module: nn.Module, given: Any, output: Any) -> Tensor:
    """Every layer's state, an LSTM's cell included, as (words, units)."""
    if isinstance(module, Cell | Recurrent):
        state = module.initial_state(given[0])
        for x_t in given[0].unbind(1):
            state = module.step(x_t, state)
        return torch.cat(state, 1)
    final = output[1] if isinstance(module, nn.RNNBase) else output
    joined = torch.cat(final, -1) if isinstance(final, tuple) else final
    return joined.transpose(0, 1).flatten(1) if joined.ndim == 3 else joined
