"""Models and batches as users have them give the CPU's audit on the device, wherever the data lie."""

import copy

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from learnwindow import nets

COUNT, STEPS = 16, 6


class Stores(nn.Module):
    """Channels first, a second input, and a cell in a loop that is recomputed in the backward pass."""

    def __init__(self):
        super().__init__()
        self.embed, self.cell, self.head = nn.Embedding(4, 2), nn.GRUCell(2, 2), nn.Linear(2, 1)

    def forward(self, x, store):
        state = self.embed(store)
        for x_t in x.unbind(2):
            state = checkpoint(self.cell, x_t, state, use_reentrant=True)
        return self.head(state)


class Lagged(nn.Module):
    """Two outputs fewer than steps."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(6, 1)

    def forward(self, x):
        return self.head(x.unfold(1, 3, 1).flatten(2))


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(9, 2), nn.Linear(2, 9)

    def forward(self, input_ids, attention_mask):
        return {"logits": self.head((self.embed(input_ids) * attention_mask[..., None]).cumsum(1))}


def case(name):
    """The model, one batch, and the audit's options."""
    x, y = torch.randn(COUNT, STEPS, 2), torch.randn(COUNT, STEPS, 1)
    if name == "stores":
        batch = x.mT, torch.randint(4, (COUNT,)), torch.randint(2, STEPS, (COUNT,))
        return Stores(), batch, {"channels_first": True}
    if name == "lagged":
        return Lagged(), {"x": x, "y": y[:, 2:]}, {}
    mask = torch.arange(STEPS) < torch.randint(STEPS - 1, STEPS + 1, (COUNT, 1))
    batch = {"input_ids": torch.randint(9, (COUNT, STEPS)), "attention_mask": mask.long()}
    return Language(), batch, {"loss": "cross_entropy"}


def moved(batch, device):
    if isinstance(batch, dict):
        return {key: value.to(device) for key, value in batch.items()}
    return tuple(value.to(device) for value in batch)


@pytest.mark.parametrize("as_default", [False, True])
@pytest.mark.parametrize("name", ["stores", "lagged", "language"])
def test_the_result_is_the_cpus(device_without_float64, request, name, as_default):
    torch.default_generator.manual_seed(0)
    model, batch, options = case(name)
    expected = nets.audit(model, [batch], lags=[2], n=8, **options)
    twin = copy.deepcopy(model).to(device_without_float64)
    if as_default:
        batch = moved(batch, request.getfixturevalue("default_device"))
    found = nets.audit(twin, [batch], lags=[2], n=8, **options)
    assert expected.signal[0] > 0 and found.notes == expected.notes
    assert found.signal == pytest.approx(expected.signal, rel=1e-4)
    assert found.noise_scale == pytest.approx(expected.noise_scale, rel=1e-4)
    if name == "stores":
        assert found.truncation.chunked == pytest.approx(expected.truncation.chunked, abs=1e-5)
