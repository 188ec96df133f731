"""A user's design: the function that builds fresh nets, and the one that makes their optimizer."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ...records.learning import LearningSettings
from ..adapter.model import ModelAdapter, given_model
from ..adapter.model_checks import check_model
from ..adapter.preserving import random_state_kept
from ..adapter.rates import trained_parameters
from ..adapter.sequences import Sequences
from ..devices import seeded
from ..training.optimizers import make_optimizer
from .task import Floats, PlantedTask

Build = Callable[[int], nn.Module]
MakeOptimizer = Callable[[Iterable[nn.Parameter]], Optimizer]

USUAL_RATE = 3e-3


class _Adapted(nn.Module):
    """A model that takes and gives (batch, time, channels), whatever the conventions of the one inside."""

    def __init__(self, adapter: ModelAdapter) -> None:
        super().__init__()
        self.model, self._adapter = adapter.model, adapter

    def forward(self, inputs: Tensor) -> Tensor:
        return self._adapter.outputs(inputs)


@dataclass(frozen=True)
class Learner:
    """A fresh `model` from (batch, time, channels) to (batch, time or 1, 1), ready to be trained."""

    model: nn.Module
    optimizer: Optimizer
    device: torch.device
    dtype: torch.dtype


@dataclass(frozen=True)
class Design:
    """`build(seed)` gives a net, and `optimizer(parameters)` its optimizer. Nets move to `device`, if given."""

    label: str
    build: Build
    optimizer: MakeOptimizer | None = None
    batch_first: bool = True
    device: torch.device | None = None
    channels_first: bool | None = None

    def task(self, settings: LearningSettings, own: Floats | None = None) -> PlantedTask:
        """The task, scored where this design has outputs. A design that can't be trained on it is refused."""
        try:
            with random_state_kept(), torch.inference_mode(False):
                adapter, silent = self._checked(settings)
                return PlantedTask(settings, own, per_step=adapter.per_step, silent=silent)
        except ValueError as error:
            if not self.label:
                raise
            raise ValueError(f"{self.label}: {error}") from error

    def learner(self, seed: int, settings: LearningSettings) -> Learner:
        model = self._built(seed)
        with torch.no_grad():
            adapter, _ = self._adapter(model, settings, seed)
            direct = self.batch_first and not self.channels_first and _needs_no_adapter(adapter)
        model = (model if direct else _Adapted(adapter)).train()
        return Learner(model, self._optimizer(model), adapter.device, adapter.dtype)

    def weights(self, settings: LearningSettings) -> int:
        """How many numbers are trained."""
        with random_state_kept(), torch.inference_mode(False):
            groups = self.learner(0, settings).optimizer.param_groups
        return sum(parameter.numel() for group in groups for parameter in group["params"])

    def _checked(self, settings: LearningSettings) -> tuple[ModelAdapter, int]:
        models = [self._built(seed) for seed in (0, 0, 1)]
        with torch.no_grad():
            adapter, silent = self._adapter(models[0], settings, 0)
            outputs = adapter.outputs(adapter.example)
        held = [{id(each) for each in trained_parameters(model, None).values()} for model in models]
        if held[0] & (held[1] | held[2]):
            raise ValueError(
                "build returned the same weights twice, so each run would go on from the last one's training: "
                "create the model and all its layers inside build, or return a copy.deepcopy of it"
            )
        if outputs.shape[2] != 1:
            raise ValueError(
                f"the model's output has {outputs.shape[2]} values for each "
                f"{'step' if adapter.per_step else 'sequence'}, and the task has one target: end it in "
                "nn.Linear(units, 1)"
            )
        check_model(adapter)
        trained_parameters(models[0], self._optimizer(models[0]))
        return adapter, silent

    def _built(self, seed: int) -> nn.Module:
        if isinstance(self.build, nn.Module) or not callable(self.build):
            raise ValueError(
                f"build must be a function that returns a fresh model, got a {type(self.build).__name__}: "
                "pass lambda seed: MyModel()"
            )
        try:
            with seeded(seed, self.device):
                model = self.build(seed)
        except Exception as error:
            raise ValueError(
                f"build failed ({type(error).__name__}: {error}): it must take a seed, and return a fresh model"
            ) from error
        if not isinstance(model, nn.Module):
            raise ValueError(f"build must return a torch.nn.Module, got a {type(model).__name__}")
        model = given_model(model)
        return model if self.device is None else model.to(self.device)

    def _adapter(self, model: nn.Module, settings: LearningSettings, seed: int) -> tuple[ModelAdapter, int]:
        """Also the number of first steps without an output. `seed` fixes the weights of lazy layers."""
        shape = (4, settings.length, settings.input_size)
        example = torch.randn(shape, generator=torch.Generator().manual_seed(0), device="cpu")
        example = example.mT if self.channels_first else example
        sequences = Sequences(
            example, example, None, batch_first=True, seed=seed, channels_first=self.channels_first
        )
        try:
            return ModelAdapter(model.eval(), sequences, batch_first=self.batch_first), sequences.silent
        except ValueError as error:
            if error.__cause__ is None:  # The model's own code did not fail.
                raise
            cause = f"{type(error.__cause__).__name__}: {error.__cause__}"
            raise ValueError(
                f"the model that build returned failed on sequences of {settings.length} steps and "
                f"{settings.input_size} channel{'s' * (settings.input_size > 1)} ({cause}): set input_size, "
                "length, batch_first and channels_first to what it takes"
            ) from error

    def _optimizer(self, model: nn.Module) -> Optimizer:
        parameters = list(trained_parameters(model, None).values())
        if self.optimizer is None:
            if any(parameter.is_complex() for parameter in parameters):  # The fused form is for real weights.
                return torch.optim.AdamW(parameters, lr=USUAL_RATE, weight_decay=0.0)
            return make_optimizer("adamw", parameters, learning_rate=USUAL_RATE)
        remedy = "pass a function such as lambda parameters: torch.optim.Adam(parameters, lr=1e-3)"
        try:
            optimizer = self.optimizer(parameters)
        except Exception as error:
            raise ValueError(f"optimizer failed ({type(error).__name__}: {error}): {remedy}") from error
        if not hasattr(optimizer, "param_groups"):
            raise ValueError(f"optimizer returned a {type(optimizer).__name__}: {remedy}")
        return optimizer


def _needs_no_adapter(adapter: ModelAdapter) -> bool:
    """A model that is called as it stands lets `training_step` recognise it, and take its fastest path."""
    try:
        raw = adapter.model(adapter.example.clone())
    except TypeError:  # It wants a first state, or the lengths.
        return False
    return isinstance(raw, Tensor) and raw.shape == adapter.outputs(adapter.example).shape
