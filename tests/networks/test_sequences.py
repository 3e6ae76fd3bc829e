"""Sequences of unequal length: packed by the model or the loader, padded, or sorted."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import rnn
from torch.utils.data import DataLoader

from icon_stats import IconError, capture

LENGTHS = torch.tensor([3, 7, 5, 4, 6, 2, 3, 4, 5, 3, 1])
POOLS = {"last": lambda s: s[-1], "first": lambda s: s[0], "tokens": lambda s: s.mean(0)}


class Visits(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 4, 2, batch_first=True, dropout=0.5)
        self.steps, self.head = nn.Identity(), nn.Linear(4, 1)

    def forward(self, x, lengths=None):
        if lengths is not None:
            x = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        steps = rnn.pad_packed_sequence(self.lstm(x)[0], batch_first=True)[0]
        return self.head(self.steps(steps).square().sum(1))


@pytest.fixture
def model():
    return Visits().eval()


@pytest.fixture
def rows():
    return [torch.randn(length, 3) for length in LENGTHS]


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("packer", ["model", "loader"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_packed_sequence_is_pooled_over_its_own_steps(model, rows, pool, packer, order, close):
    rows = rows[::order]
    data = rnn.pad_sequence(rows, True, 9.0), torch.tensor(list(map(len, rows)))
    if packer == "loader":  # In float64, which must be cast like any other input.
        pack = lambda batch: rnn.pack_sequence(batch, enforce_sorted=False).double()  # noqa: E731
        data = DataLoader(rows, collate_fn=pack)
    store = capture(model, data, "lstm[0]", pool=pool, batch_size=4)
    close(store["lstm[0]"], torch.stack([POOLS[pool](model.lstm(row)[0]) for row in rows]))


def test_a_token_mask_leaves_out_further_steps(model, rows, close):
    def later(batch):
        return (torch.arange(7) > 0).expand(len(batch[0]), 7)

    data = rnn.pad_sequence(rows[:-1], True), LENGTHS[:-1]
    store = capture(model, data, "lstm[0]", pool="tokens", token_mask=later, batch_size=4)
    close(store["lstm[0]"], torch.stack([model.lstm(row)[0][1:].mean(0) for row in rows[:-1]]))


def test_padding_that_stays_in_a_layer_is_refused(model, rows):
    x, lengths = torch.randn(12, 7, 3), torch.tensor([7, 2, 7] * 4)
    with pytest.raises(IconError, match="keeps the padding"):
        capture(model, (x, lengths), "lstm[0]")
    with pytest.raises(IconError, match="pooled with its padding"):
        capture(model, (x, lengths), "steps", pool="tokens")
    with pytest.raises(IconError, match="pooled with its padding"):
        capture(nn.Linear(3, 2), rnn.pad_sequence(rows, True), pool="last")


def test_gradients_by_a_packed_sequence_pass_an_lstm_as_cudnn_needs_it(model, rows, close):
    modes = []
    model.lstm.register_forward_hook(lambda m, *_: modes.append((m.training, m.dropout)))
    data = rnn.pad_sequence(rows, True), LENGTHS
    store = capture(model, data, "lstm[0]", pool="tokens", gradients=True, batch_size=4)
    assert modes[-1] == (True, 0) and (model.lstm.training, model.lstm.dropout) == (False, 0.5)
    steps = [model.lstm(row)[0] for row in rows]
    close(store["lstm[0]"], torch.stack([step.mean(0) for step in steps]))
    slopes = torch.stack([2 * step.sum(0) * model.head.weight[0] for step in steps])
    close(store.gradients["0"]["lstm[0]"], slopes)


def test_a_model_that_sorts_its_rows_is_refused_though_most_are_of_one_length(net):
    def forward(self, x, lengths):
        lengths, order = lengths.sort(descending=True, stable=True)
        state = self.gru(rnn.pack_padded_sequence(x[order], lengths, batch_first=True))[1]
        return state[0, order.argsort()]

    model, lengths = net(forward, gru=nn.GRU(3, 4)), torch.tensor([5, 2] + [5] * 18)
    data = torch.randn(20, 5, 3), lengths
    with pytest.raises(IconError, match="sorting the rows"):
        capture(model, data, "gru[1]")
    np.testing.assert_allclose(capture(model, data, "output")["output"], model(*data).detach())


def by_length(batch):
    return sorted(batch, key=len, reverse=True)


@pytest.mark.parametrize(
    "collate",
    [
        lambda batch: rnn.pad_sequence(by_length(batch), True).sum(1),
        lambda batch: [rnn.pad_sequence(by_length(batch), True).sum(1), torch.arange(len(batch))],
    ],
)
@pytest.mark.parametrize("size", [2, 8])
def test_a_sorting_collate_is_refused_for_one_short_sample(collate, size):
    rows = [torch.randn(2 if row == 18 else 5, 3) for row in range(40)]
    with pytest.raises(IconError, match="changes the order"):
        capture(nn.Linear(3, 2), DataLoader(rows, size, collate_fn=collate))


@pytest.mark.parametrize("size", [2, 3])
def test_collates_that_keep_the_order_pass(size, close):
    words = torch.randint(9, (7, 2))

    def bags(batch):
        joined = torch.cat([sample.pop("words") for sample in batch])
        return {"input": joined, "offsets": 2 * torch.arange(len(batch))}

    class Fresh:
        __len__ = words.__len__

        def __getitem__(self, row):
            return {"words": words[row]}

    model = nn.EmbeddingBag(9, 3)
    close(capture(model, DataLoader(Fresh(), size, collate_fn=bags))["output"], model(words))
    square = DataLoader(words.float(), size, collate_fn=torch.stack)
    close(capture(nn.Identity(), square)["output"], words)
