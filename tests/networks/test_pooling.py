import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from icon_stats import capture
from icon_stats._util.errors import InputError

REDUCTIONS = {"tokens": lambda t: t.mean(0), "first": lambda t: t[0], "last": lambda t: t[-1]}


@pytest.fixture
def encoder(net):
    def forward(self, input_ids, attention_mask=None):
        padding = None if attention_mask is None else attention_mask == 0
        return self.body(self.embed(input_ids), src_key_padding_mask=padding)

    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    return net(forward, embed=nn.Embedding(9, 4), body=nn.TransformerEncoder(layer, 2)).eval()


@pytest.fixture
def texts():
    return [torch.randint(1, 9, (length,)) for length in (3, 6, 1, 4, 2, 5, 3)]


def padded(texts, side="right"):
    tokens = pad_sequence(texts, batch_first=True, padding_side=side)
    return {"input_ids": tokens, "attention_mask": (tokens != 0).long()}


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("pool", REDUCTIONS)
def test_pooled_tokens_equal_each_text_run_alone(encoder, texts, pool, side, close):
    first = encoder.body.layers[0]
    alone = torch.stack([REDUCTIONS[pool](first(encoder.embed(text))) for text in texts])
    loader = DataLoader(texts, 4, collate_fn=lambda batch: padded(batch, side))
    for data in (padded(texts, side), loader):
        close(capture(encoder, data, "body.layers.0", pool=pool)["body.layers.0"], alone)


def test_torchs_own_padding_mask_has_the_opposite_sense(encoder, texts, close):
    tokens = padded(texts)["input_ids"]
    data = {"src": encoder.embed(tokens), "src_key_padding_mask": tokens == 0}
    alone = torch.stack([encoder(text).mean(0) for text in texts])
    close(capture(encoder.body, data, "output", pool="tokens")["output"], alone)


def test_nan_in_the_padding_stays_out(close):
    x = torch.tensor([[[1.0], [3.0]], [[5.0], [torch.nan]]])
    store = capture(nn.Identity(), x, pool="tokens", token_mask=lambda x: ~x[..., 0].isnan())
    close(store["output"], torch.tensor([[2.0], [5.0]]))


def test_padding_that_is_kept_or_unknown_is_refused(encoder, texts):
    with pytest.raises(InputError, match="keeps the padding"):
        capture(encoder, padded(texts), "body")
    with pytest.raises(InputError, match="no attention_mask"):
        capture(encoder, padded(texts)["input_ids"], "body", pool="tokens")


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("fill", [0, -1.0, torch.nan])
@pytest.mark.parametrize("pool", ["tokens", "spatial", "first", "last"])
def test_undeclared_padding_is_refused_where_it_would_be_pooled(side, fill, pool, close):
    # Only one row, which no trial takes, is padded.
    rows = [torch.randn(2 if row == 17 else 6, 4) for row in range(40)]
    x = pad_sequence(rows, True, fill, side)
    x = x.transpose(1, 2) if pool == "spatial" else x
    if (side, pool) in [("right", "first"), ("left", "last")]:
        expected = torch.stack(list(map(REDUCTIONS[pool], rows)))
        close(capture(nn.Identity(), x, pool=pool)["output"], expected)
    else:
        with pytest.raises(InputError, match=r"pooled with its padding.*token_mask.*as_is"):
            capture(nn.Identity(), x, pool=pool)


@pytest.mark.parametrize("n_codes", [2, 4, 500])
def test_sequences_of_one_length_are_not_taken_for_padded(n_codes, close):
    model, tokens = nn.Embedding(n_codes, 3), torch.randint(n_codes, (400, 30))
    close(capture(model, tokens, pool="tokens")["output"], model(tokens).mean(1))


def test_padding_that_the_model_attends_to_is_refused(encoder, texts):
    with pytest.raises(InputError, match="padding that is not masked"):
        capture(
            encoder,
            DataLoader([texts[1], *texts[2:]], 4, collate_fn=padded),
            "body",
            pool="tokens",
            forward=lambda model, batch: model(batch["input_ids"]),
        )


@pytest.mark.parametrize("batch_size", [1, 4])
def test_rows_of_several_sizes_must_be_pooled(encoder, texts, batch_size):
    loader = DataLoader(texts, batch_size, collate_fn=lambda batch: padded(batch)["input_ids"])
    with pytest.raises(InputError, match="columns do not line up"):
        capture(encoder, loader, "embed")


@pytest.mark.parametrize(
    ("token_mask", "message"),
    [
        (lambda batch: batch["attention_mask"][:, :2], "token mask has shape"),
        (lambda batch: batch["attention_mask"].log(), "must be 1 for a real token"),
        (lambda batch: 0 * batch["attention_mask"], "a real token in every row"),
        ("attention", "Did you mean 'attention_mask'"),
        (torch.ones(7, 6), "must be a key of the batch or a function"),
    ],
)
def test_bad_masks(encoder, texts, token_mask, message):
    with pytest.raises(InputError, match=message):
        capture(encoder, padded(texts), "body", pool="tokens", token_mask=token_mask)


def test_an_encoders_mask_is_not_assumed_for_a_decoder(net, texts):
    model = net(lambda self, **batch: batch["decoder_input_ids"][..., None].float())
    data = padded(texts) | {"decoder_input_ids": padded(texts[::-1])["input_ids"]}
    with pytest.raises(InputError, match="which mask fits"):
        capture(model, data, pool="tokens")


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_spatial_pooling_is_the_mean_of_each_channel(axes, close):
    model = nn.Sequential(getattr(nn, f"Conv{axes}d")(1, 3, 2), nn.Flatten())
    x = torch.randn(5, 1, *[4] * axes)
    store = capture(model, x, ["input", "0", "1"], pool={"input": None, "*": "spatial"})
    close(store["input"], x)
    close(store["0"], model[0](x).flatten(2).mean(2))
    close(store["1"], model(x))


def test_spatial_pooling_of_a_padded_signal(close):
    x = torch.tensor([[[1.0, 3, 0]], [[2, 4, 9]]])
    store = capture(nn.Identity(), x, pool="spatial", token_mask=lambda x: x[:, 0] != 0)
    close(store["output"], torch.tensor([[2.0], [5]]))


def test_pooling_over_the_features_is_refused():
    with pytest.raises(InputError, match="pool='tokens' would keep them"):
        capture(nn.Sequential(nn.Linear(2, 7)), torch.randn(5, 4, 2), "0", pool="spatial")
    with pytest.raises(InputError, match="pool='spatial' would keep them"):
        capture(nn.Sequential(nn.Conv2d(1, 7, 1)), torch.randn(5, 1, 4, 4), "0", pool="tokens")


def test_bad_pools(mlp, x):
    with pytest.raises(InputError, match="Did you mean 'tokens'"):
        capture(mlp, x, pool="token")
    with pytest.raises(InputError, match="pool= that matches 'conv'"):
        capture(mlp, x, pool={"conv": "spatial"})
    with pytest.raises(InputError, match=r"needs \(tokens, features\)"):
        capture(nn.Identity(), torch.randn(5, 2, 4, 4), pool="first")
