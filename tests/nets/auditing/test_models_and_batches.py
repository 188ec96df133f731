"""Models and batches as users have them. Each must give what its plainest equivalent gives."""

from collections import UserDict
from dataclasses import make_dataclass

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

from learnwindow import nets
from learnwindow.nets.auditing import large_models


def audit(*arguments, **options):
    return nets.audit(*arguments, **{"lags": [1, 3], "n": 24, "truncation": False} | options)


def same(found, expected):
    assert min(expected.signal) > 0
    assert found.signal == pytest.approx(expected.signal, rel=2e-3)
    assert found.noise_scale == pytest.approx(expected.noise_scale, rel=2e-3)
    assert found.envelope.exact == pytest.approx(expected.envelope.exact, rel=1e-3)


def noted(result, words):
    return any(words in note for note in result.notes)


class Calls(nn.Module):
    """`function(inner, inputs)`, for a model that takes one argument."""

    def __init__(self, inner, function):
        super().__init__()
        self.inner, self.function = inner, function

    def forward(self, batch):
        return self.function(self.inner, batch)


def test_fewer_outputs_than_steps_are_those_of_the_last_steps(models, noise):
    def lagged(inner, x):
        return inner(torch.cat([x[:, 4:], x[:, :-4]], -1))

    inner, (x, y) = models.Wrapped(nn.LSTM(2, 4, batch_first=True)), noise(24, 14)
    y[:, :4] = torch.nan
    padded = audit(Calls(inner, lambda *given: functional.pad(lagged(*given), (0, 0, 4, 0))), x, y)
    for targets in (y[:, 4:], y.nan_to_num(99)):
        same(found := audit(Calls(inner, lagged), x, targets), padded)
    assert noted(found, "fewer outputs than steps, by 4")
    with pytest.raises(ValueError, match=r"must start with \(24, 10\)"):
        audit(Calls(inner, lagged), x, y[:, 5:])
    with pytest.raises(ValueError, match="pooling or a stride"):
        audit(Calls(inner, lambda *given: lagged(*given)[:, 1::2]), x, y[:, 5::2])


@pytest.mark.parametrize("last", [False, True])
def test_channels_first_is_an_option_and_is_refused_without(models, noise, last):
    inner, (x, y) = models.Wrapped(nn.GRU(3, 4, batch_first=True), 2, last=last), noise(24, 10, 3, 2)
    model = Calls(inner, lambda inner, x: inner(x.mT) if last else inner(x.mT).mT)
    data = x.mT, y[:, -1] if last else y.mT
    same(audit(model, *data, channels_first=True), audit(inner, x, y[:, -1] if last else y))
    with pytest.raises(ValueError, match="channels_first=True"):
        nets.audit(model, *data)
    with pytest.raises(ValueError, match="only one"):
        nets.audit(model, *data, channels_first=True, batch_first=False)


def test_a_convolution_along_the_last_axis_is_refused_but_few_steps_are_not(models, noise):
    x, y = noise(8, 3, 20)
    with pytest.raises(ValueError, match="channels_first=True"):
        nets.audit(nn.Sequential(nn.ConstantPad1d((2, 0), 0), nn.Conv1d(3, 1, 3)), x, x[:, 0])
    assert nets.audit(models.Wrapped(nn.GRU(20, 2, batch_first=True)), x, y).max_lag == 1


def test_complex_weights_stored_as_real_pairs(noise):
    class Diagonal(nn.Module):
        def __init__(self):
            super().__init__()
            self.rate, self.pairs = nn.Parameter(torch.tensor([0.3])), nn.Parameter(torch.randn(3, 2))

        def forward(self, x):
            lag = torch.arange(x.shape[1])[:, None] - torch.arange(x.shape[1])
            return (self.read(self.pairs).prod() * (-self.rate * lag).exp()).real.tril() @ x

    model, data = Diagonal(), noise(24, 10)
    model.read = lambda pairs: torch.complex(*pairs.T)
    expected = audit(model, *data)
    model.read = torch.view_as_complex
    same(audit(model, *data), expected)


@pytest.mark.parametrize("kind", ["LSTM", "LSTMCell", "GRUCell", "RNNCell"])
def test_a_module_called_once_a_step_with_resets(noise, kind):
    name = kind.removesuffix("Cell")
    cell, module, head = getattr(nn, f"{name}Cell")(2, 4), getattr(nn, kind)(2, 4), nn.Linear(4, 1)
    module.load_state_dict(dict(zip(module.state_dict(), cell.state_dict().values(), strict=True)))

    def step(module, u, state):
        state = tuple((1 - u[:, 2:]) * part for part in state)
        if isinstance(module, nn.LSTM):
            return tuple(part[0] for part in module(u[None, :, :2], tuple(part[None] for part in state))[1])
        return module(u[:, :2], state) if name == "LSTM" else (module(u[:, :2], state[0]),)

    def loop(module, x):
        states = [(x.new_zeros(len(x), 4),) * (1 + (name == "LSTM"))]
        for u in x.unbind(1):
            states.append(step(module, u, states[-1]))
        return torch.stack([state[0] for state in states[1:]], 1)

    x, y = noise(8, 10, 3)
    x[..., 2] = x[..., 2] > 1.3
    if name == "LSTM":
        rewritten = nets.Recurrent(
            lambda u, s: step(cell, u, s), state_size=(4, 4), parameters=cell.parameters()
        )
    else:
        rewritten = nets.Recurrent(
            lambda u, h: step(cell, u, (h,))[0], state_size=4, parameters=cell.parameters()
        )
    expected, found = (nets.audit(nn.Sequential(net, head), x, y) for net in (rewritten, Calls(module, loop)))
    assert found.envelope.exact == pytest.approx(expected.envelope.exact, rel=1e-4)
    assert found.truncation.sliding == pytest.approx(expected.truncation.sliding, abs=1e-5)
    assert found.truncation.chunked == pytest.approx(expected.truncation.chunked, abs=1e-5)
    assert found.truncation_length(0.05) == expected.truncation_length(0.05) > 1


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing_changes_nothing_and_is_restored(models, noise, reentrant):
    inner = nn.Sequential(nn.Linear(1, 2), models.Wrapped(nn.GRU(2, 4, batch_first=True)))
    model = Calls(inner, lambda inner, x: checkpoint(inner[1], inner[0](x), use_reentrant=reentrant))
    data = noise(24, 8)
    found, expected = (audit(each, *data, truncation=True) for each in (model, inner))
    same(found, expected)
    assert found.truncation.chunked == pytest.approx(expected.truncation.chunked, abs=1e-5)
    calls, outputs = [], model(data[0])
    inner[1].register_forward_pre_hook(lambda *_: calls.append("recomputed"))
    outputs.sum().backward()
    assert calls


class Stores(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.rnn, self.head = nn.Embedding(5, 2), nn.GRU(3, 4, batch_first=True), nn.Linear(4, 1)

    def forward(self, x, store_id):
        static = 3 * self.embed(store_id)[:, None].expand(-1, x.shape[1], -1)
        return self.head(self.rnn(torch.cat([x, static], -1))[0][:, -1])


def test_every_way_to_hold_several_inputs_gives_one_result(noise):
    model, (x, y), store = Stores(), noise(24, 8), torch.randint(5, (24,))
    y = y[:, -1]
    expected = audit(model, (x, store), y, truncation=True)
    assert noted(expected, "Lags are those of input 1")

    def rows(**columns):
        return DataLoader(
            [{key: value[i] for key, value in columns.items()} for i in range(24)], batch_size=9
        )

    for taker, *data in (
        (model, DataLoader(TensorDataset(x, store, y), batch_size=7)),
        (model, [([x, store], y)]),
        (model, {"store_id": store.numpy(), "x": x.numpy()}, y),
        (model, rows(name=["a"] * 24, shop=store, history=x, target=y)),
        (Calls(model, lambda inner, batch: inner(batch["past"], batch["id"])), rows(past=x, id=store, y=y)),
        (Calls(model, lambda inner, pair: inner(*pair[::-1])), (store, x), y),
    ):
        same(audit(taker, *data), expected)

    # With the store as a channel, no sequence can get another's. Only the draws of the signal may differ.
    plain = Calls(model, lambda inner, x: inner(x[..., :1], x[:, 0, 1].round().long()))
    joined = audit(plain, torch.cat([x, store[:, None, None].expand(-1, 8, 1)], -1), y, truncation=True)
    assert expected.envelope.exact == pytest.approx(joined.envelope.exact, rel=1e-4)
    assert expected.truncation.chunked == pytest.approx(joined.truncation.chunked, abs=1e-5)
    assert expected.signal == pytest.approx(joined.signal, rel=0.3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.long])
def test_counts_that_could_be_lengths_are_targets_unless_the_series_is_padded(noise, dtype):
    model, x, store = Stores(), noise(16, 8)[0], torch.randint(1, 5, (16,))
    sales = torch.randint(4, 9, (16,)).to(dtype)
    same(audit(model, [(x, store, sales)]), audit(model, (x, store), sales))

    class Last(Stores):
        def forward(self, x, n):
            return self.head(self.rnn(x.expand(-1, -1, 3))[0][torch.arange(len(x)), n - 1])

    model, padded = Last(), x * (torch.arange(8) < sales[:, None])[..., None]
    same(found := audit(model, [(padded, store, sales)]), audit(model, padded, store, lengths=sales))
    assert noted(found, "taken for lengths, and passed as n")


def test_dataclasses_losses_and_distributions_give_up_their_tensors(models, noise):
    inner, (x, y) = models.Filter(4), noise(16, 8)
    expected, output = audit(inner, x, y), make_dataclass("Output", ["hidden", "forecast"])
    same(audit(inner, [make_dataclass("Batch", ["y", "x"])(y, x)]), expected)
    for wrapped in (
        lambda inner, x: {"loss": x.sum(), "forecast": inner(x)},
        lambda inner, x: output(None, inner(x)),
        lambda inner, x: torch.distributions.Normal(inner(x), 1.0),
    ):
        same(audit(Calls(inner, wrapped), x, y), expected)


def test_lengths_are_found_wherever_the_signature_puts_them(models, noise):
    class Last(models.Wrapped):
        def forward(self, x, lengths):
            return self.head(self.rnn(x)[0][torch.arange(len(x)), lengths - 1])

    model, (x, y) = Last(nn.GRU(1, 4, batch_first=True)), noise(24, 9)
    y, lengths = y[:, 0], torch.tensor([6, 9] * 12)
    expected = audit(model, x, y, lengths=lengths)
    for batch in ((x, y, lengths), (x, lengths, y), {"x": x, "lens": lengths, "y": y}):
        same(audit(model, [batch]), expected)


def test_a_time_first_input_beside_the_series(models, noise):
    class Marked(models.Wrapped):
        def forward(self, x, marks):
            return super().forward(torch.cat([x, marks], -1))

    first, second = Marked(nn.GRU(3, 4, batch_first=True)), Marked(nn.GRU(3, 4))
    second.load_state_dict(first.state_dict())
    x, y = noise(24, 8, 3)
    inputs = x[..., :1], x[..., 1:]
    flipped = tuple(part.transpose(0, 1) for part in inputs), y.transpose(0, 1)
    same(audit(second, *flipped, batch_first=False), audit(first, inputs, y))


def test_a_language_models_batches_have_their_labels_shifted_and_their_padding_masked(models):
    class Language(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.rest = nn.Embedding(5, 3), models.Wrapped(nn.GRU(3, 4, batch_first=True), 5)

        def forward(self, input_ids=None, past=None, attention_mask=None, labels=None, **kwargs):
            assert labels is None and not kwargs
            mask = 1 if attention_mask is None else attention_mask[..., None]
            return {"loss": None, "logits": self.rest(self.embed(input_ids) * mask)}

    model, tokens, lengths = Language(), torch.randint(5, (24, 10)), torch.tensor([7, 10] * 12)
    mask = (torch.arange(10) < lengths[:, None]).long()
    labels = tokens.masked_fill(mask == 0, -100)
    following = functional.pad(labels[:, 1:], (0, 1), value=-100)
    expected = audit(model, tokens, following, lengths=lengths, loss="cross_entropy")
    encoding = UserDict(input_ids=tokens, attention_mask=mask)
    for data in (encoding, [{**encoding, "labels": labels, "row": torch.arange(24)}]):
        same(found := audit(model, data, loss="cross_entropy"), expected)
    assert noted(found, "next token") and noted(found, "no parameter named 'row'")
    with pytest.raises(ValueError, match="pad on the right"):
        audit(model, {"input_ids": tokens, "attention_mask": mask.flip(1)}, loss="cross_entropy")


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (lambda x, y: {"past": x, "ahead": y}, "'past', 'ahead', and needs"),
        (lambda x, y: (x, y, torch.rand(8)), "last item of a batch is taken for the targets"),
        (lambda x, y: ((x, torch.zeros(3)), y), "a row for each"),
        (lambda x, y: x, "must yield dicts"),
    ],
)
def test_a_batch_that_cannot_be_read_is_refused_by_cause(noise, batch, message):
    with pytest.raises(ValueError, match=message):
        nets.audit(nn.Linear(1, 1), [batch(*noise(8, 6))])


def test_a_bidirectional_encoder_with_one_forecast(noise):
    rnn, head, (x, y) = nn.GRU(1, 3, batch_first=True, bidirectional=True), nn.Linear(6, 1), noise(24, 12)
    model = nn.Sequential(Calls(rnn, lambda rnn, x: torch.cat(tuple(rnn(x)[1]), -1)), head)
    result = nets.audit(model, x, y[:, 0], n=10**5)
    slopes = torch.autograd.grad(model(x.requires_grad_()).sum(), x)[0].abs().mean(0).flatten().flip(0)
    assert result.envelope.exact == pytest.approx(slopes[1:].tolist(), rel=1e-4)
    assert result.window(10**5).lag == 11 and noted(result, "bidirectional")


def test_too_many_weights_are_sampled_and_not_refused(models, noise, monkeypatch):
    model = nn.Sequential(nn.Embedding(20, 2), models.Wrapped(nn.GRU(2, 4, batch_first=True), 20))
    tokens = torch.randint(20, (24, 9))
    monkeypatch.setattr(large_models, "MOST_PARAMETERS", 200)
    monkeypatch.setattr(large_models, "_SAMPLE", 160)
    found = audit(model, tokens[:, :-1], tokens[:, 1:], loss="cross_entropy")
    assert noted(found, "236 parameters, and the gradient was read in 116")
    assert all(parameter.requires_grad for parameter in model.parameters())
    for frozen in (model[0].weight, model[1].head.weight):
        frozen.requires_grad_(False)
    same(found, audit(model, tokens[:, :-1], tokens[:, 1:], loss="cross_entropy"))


def test_one_output_after_a_year_reaches_its_first_day_and_names_why_sequences_are_left_out(noise):
    x, y = noise(12, 365)
    y[:3] = torch.nan
    model = Calls(nn.Linear(1, 1), lambda inner, x: inner(x.mean(1)))
    result = nets.audit(model, x, y[:, 0], lengths=[365] * 3 + [100] + [365] * 8)
    assert (result.max_lag, result.sequences) == (364, 8)
    assert noted(result, "3 of 12 sequences were left out, since their targets are missing")
    assert noted(result, "1 of 12 sequences were left out, since they are too short for lag 364")
