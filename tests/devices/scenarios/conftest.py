"""The fixtures of the scenarios. The emulator is imported inside them, as the main suite also loads this file."""

import copy
import sys
from types import SimpleNamespace

import pytest
import torch


@pytest.fixture
def device():
    import emulator

    return emulator.DEVICE


@pytest.fixture
def device_without_float64(device, monkeypatch):
    monkeypatch.setattr("emulator.has_float64", False)
    return device


@pytest.fixture
def allow_tf32():
    """Call it to let the device round its products, for the rest of the test."""
    yield lambda: torch.set_float32_matmul_precision("high")
    torch.set_float32_matmul_precision("highest")


@pytest.fixture
def default_device(device):
    """The device, after `torch.set_default_device`."""
    torch.set_default_device(device)
    yield device
    torch.set_default_device(None)


def cpu_twin(module):
    """The module with its weights copied to the CPU, through which gradients flow back."""
    twin = copy.copy(module)
    twin._parameters = {name: weight.cpu() for name, weight in module._parameters.items()}
    twin._modules = {name: cpu_twin(child) for name, child in module._modules.items()}
    return twin


class DeviceTape:
    def __init__(self, cell, x):
        self._tape, self._device = cpu_twin(cell).record(x.cpu()), x.device
        self.states = tuple(part.to(x.device) for part in self._tape.states)

    def adjoints(self, d_hidden):
        assert d_hidden.device == self._device
        return tuple(part.to(self._device) for part in self._tape.adjoints(d_hidden.cpu()))

    def gradients(self, d_hidden, **options):
        assert d_hidden.device == self._device
        found = self._tape.gradients(d_hidden.cpu(), **options)
        return {name: part.to(self._device) for name, part in found.items()}


@pytest.fixture
def device_kernels(device, monkeypatch):
    """The CPU's kernels stand in for the device's, since a cell's plain step is slow to emulate."""
    from learnwindow.nets.kernels import backend

    real = backend._kernels
    kernels = SimpleNamespace(
        hidden_states=lambda cell, x: cpu_twin(cell)(x.cpu()).to(device), record=DeviceTape
    )

    def choose(cell, x):
        return kernels if cell.fused and x.device == cell.bias.device == device else real(cell, x)

    monkeypatch.setattr(backend, "_kernels", choose)


@pytest.fixture
def as_gpu(device, device_kernels):
    """Commands choose the device wherever they would choose a GPU. The test fails if none of them does."""
    from learnwindow.nets import devices

    real, chosen = devices.choose_device, []

    def choose(name=None, **options):
        chosen.append(real(name) if name == "cpu" else device)
        return chosen[-1]

    def replace(old, new):
        for name, module in list(sys.modules.items()):
            if name.startswith("learnwindow.") and vars(module).get("choose_device") is old:
                module.choose_device = new

    replace(real, choose)
    yield device
    replace(choose, real)
    assert device in chosen
