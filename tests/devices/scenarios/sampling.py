"""The Monte Carlo's sampler in torch."""

import pytest

from learnwindow.simulate.detection import cuda


def test_the_device_draws_what_the_cpu_draws(device):
    found, expected = (cuda.unit_draws(1.5, 7, 3, 100, device=str(each)) for each in (device, "cpu"))
    assert found.device == device and found.tolist() == pytest.approx(expected.tolist())
