"""The emulated device refuses what a real one does, or the other scenarios would show nothing."""

import pytest
import torch


def test_what_cuda_refuses_is_refused(device):
    x = torch.ones(2, device=device)
    with pytest.raises(TypeError, match="numpy"):
        x.numpy()
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(2)
    with pytest.raises(RuntimeError, match="CPU generator"):
        torch.randn(2, device=device, generator=torch.Generator())


def test_float64_can_be_missing(device_without_float64):
    with pytest.raises(TypeError, match="float64"):
        torch.ones(2, device=device_without_float64).double()


def test_products_are_rounded_if_that_is_allowed(device, allow_tf32):
    x = torch.full((1, 1), 1 + 2**-12, device=device)
    assert float(x @ x) > 1
    allow_tf32()
    assert float(x @ x) == 1


def test_new_tensors_go_to_the_default_device(default_device):
    assert torch.zeros(1).device == torch.tensor([1]).device == torch.arange(2).device == default_device
