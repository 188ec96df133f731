"""The look-back, on the device."""

import json

import numpy as np
import pytest
import torch

from learnwindow import nets


@pytest.mark.parametrize("setup", ["device", "device_without_float64", "default_device"])
def test_the_curve_is_the_cpus_and_the_model_is_left_as_it_was(request, setup):
    x = torch.randn(80, 4, 2, generator=torch.Generator().manual_seed(0), device="cpu")
    y = x[:, -1, :1] + x[:, 0, 1:]
    model = nets.make_net("diag", input_size=2, hidden_size=2)
    weights = {name: value.clone() for name, value in model.state_dict().items()}

    def losses(device):
        pairs = [(x[rows].to(device), y[rows].to(device)) for rows in (slice(50), slice(50, None))]
        result = nets.lookback(model.to(device), *pairs, model_length=2)
        return [*result.net.loss[:2], *(channel.gain for channel in result.channels)]

    expected, device = losses("cpu"), request.getfixturevalue(setup)
    assert losses(device) == pytest.approx(expected, abs=1e-3)
    assert model.training and all(
        weight.device == device and weight.grad is None for weight in model.parameters()
    )
    assert all(torch.equal(value.cpu(), weights[name]) for name, value in model.state_dict().items())


def test_the_command_trains_and_verifies_on_the_device(cli, as_gpu, monkeypatch, tmp_path):
    monkeypatch.setattr("learnwindow.figures.report.redrawing.redraw", lambda folder: None)
    np.savetxt(tmp_path / "y.csv", np.random.default_rng(0).normal(size=120), header="y", comments="")
    command = [
        "lookback",
        tmp_path / "y.csv",
        "--length",
        2,
        "--max-history",
        2,
        "--steps",
        2,
        "--verify",
        "--json",
    ]
    found, expected = (
        json.loads(cli(*command, "--device", name, "--out", tmp_path / name).out) for name in ("cuda", "cpu")
    )
    assert found["net"]["loss"] == pytest.approx(expected["net"]["loss"], abs=1e-3)
    assert found["retrained"]["curve"]["loss"] == pytest.approx(
        expected["retrained"]["curve"]["loss"], abs=1e-3
    )
