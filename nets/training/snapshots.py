"""A model and its optimizer at one step, as a flat table of tensors that safetensors can hold."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import torch

Snapshot = dict[str, torch.Tensor]


def take_snapshot(model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> Snapshot:
    tensors = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer.{index}.{name}": value for name, value in state.items() if value is not None}
    return {name: _copied(value) for name, value in tensors.items()}


def _copied(value: torch.Tensor | float) -> torch.Tensor:
    return value.detach().clone() if isinstance(value, torch.Tensor) else torch.tensor(value, device="cpu")


def restore_snapshot(snapshot: Snapshot, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
    model.load_state_dict(section(snapshot, "model"))
    state: dict[int, Snapshot] = defaultdict(dict)
    for name, tensor in section(snapshot, "optimizer").items():
        index, _, part = name.partition(".")
        state[int(index)][part] = tensor.clone()
    optimizer.load_state_dict({"state": dict(state), "param_groups": optimizer.state_dict()["param_groups"]})


def section(tensors: Snapshot, name: str) -> Snapshot:
    """The tensors under ``name.``, without that prefix."""
    prefix = name + "."
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def to_arrays(tensors: Mapping[str, torch.Tensor], prefix: str = "") -> dict[str, np.ndarray]:
    """Copy tensors, such as a `state_dict`, to the arrays that a job's result or checkpoint holds."""
    return {prefix + name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def to_tensors(arrays: Mapping[str, np.ndarray]) -> Snapshot:
    return {name: torch.tensor(array, device="cpu") for name, array in arrays.items()}
