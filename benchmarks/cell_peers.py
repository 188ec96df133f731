"""What the cells' kernels are compared with. Each function returns a forward and backward pass to be timed."""

import copy
import importlib
import os
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from learnwindow.nets.cells import Cell

Pass = Callable[[], Any]


def own(cell: Cell, x: Tensor, d_hidden: Tensor, *, fused: bool = True) -> Pass:
    cell = copy.deepcopy(cell)
    cell.fused = fused
    weights = list(cell.parameters())
    return lambda: torch.autograd.grad(cell(x), weights, d_hidden)


def built_in(cell: Cell, x: Tensor, d_hidden: Tensor) -> Pass | None:
    """`nn.LSTM` (oneDNN or cuDNN) or `nn.GRU`, given the time-major layout that they prefer."""
    kind = {"lstm": nn.LSTM, "gru": nn.GRU}.get(cell.name)
    if kind is None or cell.norm is not None:
        return None
    layer = kind(cell.input_size, cell.hidden_size, device=x.device)
    x, d_hidden, weights = (
        x.transpose(0, 1).contiguous(),
        d_hidden.transpose(0, 1).contiguous(),
        list(layer.parameters()),
    )
    return lambda: torch.autograd.grad(layer(x)[0], weights, d_hidden)


def released_module(checkout: Path, name: str) -> types.ModuleType:
    """A module such as `nets` from the checkout of an earlier release, loaded beside today's."""
    sys.modules.setdefault("released", types.ModuleType("released")).__path__ = [str(checkout)]
    return importlib.import_module(f"released.{name}")


def released(checkout: Path, cell: Cell, x: Tensor, d_hidden: Tensor) -> Pass:
    """The same cell, with the same weights, on an earlier release's kernels."""
    sizes = {"input_size": cell.input_size, "hidden_size": cell.hidden_size}
    net = released_module(checkout, "nets").make_net(cell.name, **sizes, layer_norm=cell.norm is not None)
    net.cell.load_state_dict(cell.state_dict())
    return own(net.cell.to(x.device), x, d_hidden)


def start_jax(device: str, threads: int) -> bool:
    """Whether JAX can run on the device. On Linux its threads are confined to `threads` cores."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    cores = sorted(os.sched_getaffinity(0)) if device == "cpu" and hasattr(os, "sched_getaffinity") else None
    try:
        if cores:  # JAX sizes its pools by the cores that it may use, and new threads inherit the limit.
            os.sched_setaffinity(0, cores[:threads])
        import jax

        jax.config.update("jax_default_device", jax.devices(device)[0])
        jax.config.update("jax_default_matmul_precision", "highest")
        jax.numpy.ones(2).sum().block_until_ready()
    except (ImportError, RuntimeError):
        return False
    finally:
        if cores:
            os.sched_setaffinity(0, cores)
    return True


def jax_scan(cell: Cell, x: Tensor, d_hidden: Tensor) -> Pass:
    """A jitted `lax.scan` of the same cell, time-major, with the inputs' product taken out of the loop."""
    import jax
    import jax.numpy as jnp

    def loss(weights: dict, inputs: Any, d: Any) -> Any:
        zero = jnp.zeros(d.shape[1:])
        drives = inputs @ weights["weight_ih"].T + weights["bias"]
        return jnp.vdot(jax.lax.scan(_jax_step(cell, weights), (zero,) * cell.state_parts, drives)[1], d)

    weights = {name: jnp.asarray(weight.numpy(force=True)) for name, weight in cell.named_parameters()}
    gradient = jax.jit(jax.grad(loss))

    def time_major(*tensors: Tensor) -> list:
        return [jnp.asarray(tensor.transpose(0, 1).numpy(force=True)) for tensor in tensors]

    # Only the first steps are compared, since a wide LSTM is chaotic and rounding errors grow along it.
    early, data = (
        d_hidden * (torch.arange(x.shape[1], device=x.device) < 16)[:, None],
        time_major(x, d_hidden),
    )
    theirs = gradient(weights, *time_major(x, early))["weight_hh"]
    ours = own(cell, x, early)()[1].numpy(force=True)
    if np.linalg.norm(theirs - ours) > 1e-4 * np.linalg.norm(ours):
        raise RuntimeError(f"JAX and the kernels disagree for {cell.name} at {tuple(x.shape)}")
    return lambda: jax.block_until_ready(gradient(weights, *data))


def _jax_step(cell: Cell, weights: dict) -> Callable:
    import jax
    import jax.numpy as jnp

    units, recurrent = cell.hidden_size, weights["weight_hh"].T

    def squash(drive: Any) -> Any:
        if cell.norm is not None:
            normal = jax.nn.standardize(drive, epsilon=cell.norm.eps)
            drive = normal * weights["norm.weight"] + weights["norm.bias"]
        return jnp.tanh(drive)

    def leaky(state: tuple, drive: Any) -> tuple:
        (h,) = state
        drive = drive + h @ recurrent
        update = 1 - cell.retention if cell.name == "const" else jax.nn.sigmoid(drive[:, units:])
        h = h + update * (squash(drive[:, :units]) - h)
        return (h,), h

    def gru(state: tuple, drive: Any) -> tuple:
        (h,) = state
        update, reset = jnp.split(jax.nn.sigmoid(drive[:, units:] + h @ recurrent[:, units:]), 2, axis=1)
        h = h + update * (squash(drive[:, :units] + (reset * h) @ recurrent[:, :units]) - h)
        return (h,), h

    def lstm(state: tuple, drive: Any) -> tuple:
        h, c = state
        drive = drive + h @ recurrent
        forget, write, output = jnp.split(jax.nn.sigmoid(drive[:, units:]), 3, axis=1)
        c = forget * c + write * squash(drive[:, :units])
        h = output * jnp.tanh(c)
        return (h, c), h

    return {"gru": gru, "lstm": lstm}.get(cell.name, leaky)


class StockNet(torch.nn.Module):
    """One of torch's recurrent layers with a linear head, as users write it."""

    def __init__(self, kind: type[torch.nn.LSTM | torch.nn.GRU], inputs: int, units: int) -> None:
        super().__init__()
        self.rnn, self.head = kind(inputs, units, batch_first=True), torch.nn.Linear(units, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.rnn(x)[0])
