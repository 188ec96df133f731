"""The same weights give the same audit on the device as on the CPU, however torch is set up."""

import copy
from functools import cache

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils.data import TensorDataset

from learnwindow import nets

COUNT, STEPS = 64, 8
OPTIONS = {"lags": [1, 3], "n": [4]}


class Stock(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.rnn, self.head = kind(2, 4, batch_first=True), nn.Linear(4, 1)

    def forward(self, x):
        return self.head(self.rnn(x)[0])


class Classifier(nn.Module):
    """Tokens of several lengths, packed, with one label for each sequence."""

    def __init__(self):
        super().__init__()
        self.embedding, self.rnn, self.head = nn.Embedding(50, 2), nn.GRU(2, 4), nn.Linear(4, 3)

    def forward(self, x, lengths):
        packed = pack_padded_sequence(self.embedding(x), lengths, batch_first=True, enforce_sorted=False)
        states = pad_packed_sequence(self.rnn(packed)[0], batch_first=True)[0]
        return self.head(states[torch.arange(len(x)), lengths - 1])


class BlackBox(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.Linear(6, 4), nn.Linear(4, 1)

    def first_state(self, x):
        return x.new_zeros(len(x), 4)

    def forward(self, x):
        states = [self.first_state(x)]
        for x_t in x.unbind(1):
            states.append(self.cell(torch.cat([x_t, states[-1]], 1)).tanh())
        return self.head(torch.stack(states[1:], 1))


class OnDefaultDevice(BlackBox):
    def first_state(self, x):
        return torch.zeros(len(x), 4)


class Custom(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.head = nets.Recurrent(nn.RNNCell(2, 4), state_size=4), nn.Linear(4, 1)

    def forward(self, x):
        return self.head(self.rnn(x))


MODELS = {
    "nn.LSTM": lambda: Stock(nn.LSTM),
    "nn.GRU": lambda: Stock(nn.GRU),
    "lstm": lambda: nets.make_net("lstm", input_size=2, hidden_size=4, layer_norm=True),
    "gru": lambda: nets.make_net("gru", input_size=2, hidden_size=4),
    "black box": BlackBox,
    "on the default device": OnDefaultDevice,
    "classifier": Classifier,
    "custom": Custom,
}


def data(name):
    """Arrays, so in float64."""
    random = np.random.default_rng(0)
    if name == "classifier":
        tokens, labels = random.integers(50, size=(COUNT, STEPS)), random.integers(3, size=COUNT)
        lengths = random.integers(5, STEPS + 1, size=COUNT)
        return {"inputs": tokens, "targets": labels, "lengths": lengths, "loss": "cross_entropy"}
    return {"inputs": random.normal(size=(COUNT, STEPS, 2)), "targets": random.normal(size=(COUNT, STEPS, 1))}


@cache
def on_cpu(name):
    with torch.device("cpu"):
        torch.default_generator.manual_seed(0)
        model = MODELS[name]()
        return model, nets.audit(model, **data(name), **OPTIONS).to_dict()


def assert_same(found, expected):
    assert found["notes"] == expected["notes"]
    for part in ("signal", "noise_scale"):
        assert found[part] == pytest.approx(expected[part], rel=1e-4)
    for kind in ("exact", "paper"):
        assert (found["envelope"][kind] or []) == pytest.approx(expected["envelope"][kind] or [], rel=1e-4)
    if expected["truncation"]:
        for part, values in expected["truncation"].items():
            assert found["truncation"][part] == pytest.approx(values, abs=1e-5)


def assert_audits_alike(name, device, **given):
    model, expected = on_cpu(name)
    found = nets.audit(copy.deepcopy(model).to(device), **data(name) | given, **OPTIONS)
    assert_same(found.to_dict(), expected)


@pytest.mark.parametrize("name", ["nn.LSTM", "lstm", "black box", "classifier"])
def test_an_audit_gives_the_cpus_result(device, name):
    tensors = {part: torch.from_numpy(data(name)[part]).to(device) for part in ("inputs", "targets")}
    assert_audits_alike(name, device, **tensors)


@pytest.mark.parametrize("name", ["nn.GRU", "gru", "black box", "classifier"])
def test_an_audit_needs_no_float64_on_the_device(device_without_float64, name):
    assert_audits_alike(name, device_without_float64)


@pytest.mark.parametrize("name", ["nn.GRU", "gru", "on the default device", "classifier"])
def test_an_audit_works_under_a_default_device(default_device, name):
    assert_audits_alike(name, default_device)


@pytest.mark.parametrize("form", ["dataset", "lists"])
def test_other_forms_of_data_on_the_default_device(default_device, form):
    x, y = (torch.from_numpy(part).to(default_device) for part in data("custom").values())
    inputs, targets = (TensorDataset(x, y), None) if form == "dataset" else (list(x), list(y))
    assert_audits_alike("custom", default_device, inputs=inputs, targets=targets)


def test_a_model_on_the_cpu_is_audited_there_under_a_default_device(default_device):
    assert_audits_alike("gru", "cpu")


def test_a_net_is_made_on_the_default_device_with_the_cpus_weights(default_device):
    for made, expected in zip(MODELS["lstm"]().parameters(), on_cpu("lstm")[0].parameters(), strict=True):
        assert made.device == default_device and torch.equal(made.cpu(), expected)


def test_an_audit_is_in_full_precision_though_tf32_is_allowed(device, allow_tf32):
    on_cpu("nn.LSTM")
    allow_tf32()
    assert_audits_alike("nn.LSTM", device)
    assert torch.get_float32_matmul_precision() == "high"


@pytest.mark.parametrize("name", ["nn.GRU", "gru"])
def test_a_few_sliding_windows_give_the_cpus_result(device_without_float64, name):
    series = torch.from_numpy(np.random.default_rng(0).normal(size=(200, 3))).float()
    cut, model = series.unfold(0, STEPS, 2).mT, on_cpu(name)[0]
    found, expected = (
        nets.audit(copy.deepcopy(model).to(device), cut[..., :2].to(device), cut[..., 2:], **OPTIONS)
        for device in (device_without_float64, "cpu")
    )
    assert found.overlapping == len(cut) > found.sequences >= 16
    assert_same(found.to_dict(), expected.to_dict())


def test_the_tracker_follows_training(device_without_float64):
    def track(device):
        model = copy.deepcopy(on_cpu("gru")[0]).to(device)
        x, y = (torch.from_numpy(part).float().to(device) for part in data("gru").values())
        optimizer = torch.optim.Adam(model.parameters(), 0.01)
        tracker = nets.WindowTracker(model, x, y, every=1, optimizer=optimizer, **OPTIONS)
        (model(x) - y).square().mean().backward()
        optimizer.step()
        tracker.step()
        assert tracker.history.steps == (0, 1)
        return tracker.history.results[-1].to_dict()

    assert_same(track(device_without_float64), track("cpu"))
