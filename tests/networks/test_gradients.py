import pytest
import torch
from torch import nn

from icon_stats import capture, open_store
from icon_stats._util.errors import InputError


@pytest.mark.parametrize("frozen", [False, True])
def test_gradients_before_an_in_place_relu_are_the_textbook_ones(mlp, x, frozen, tmp_path, close):
    mlp.requires_grad_(not frozen)
    with torch.inference_mode():
        capture(mlp, x, ["input", "0", "1"], gradients=True, batch_size=5, out=tmp_path / "store")
    store = open_store(tmp_path / "store")
    assert list(store) == ["input", "0", "1"] and list(store.gradients) == ["0", "1"]
    close(store["0"], mlp[0](x))
    for column, weights in enumerate(mlp[2].weight):
        gradients, before_relu = store.gradients[str(column)], weights * (mlp[0](x) > 0)
        close(gradients["1"], weights.expand(11, 6))
        close(gradients["0"], before_relu)
        close(gradients["input"], before_relu @ mlp[0].weight)


@pytest.mark.parametrize(
    ("gradients", "stored"), [(0, ["0"]), (1, ["1"]), ([1, 0], ["1", "0"]), (False, [])]
)
def test_class_numbers_are_not_mistaken_for_booleans(mlp, x, gradients, stored):
    assert list(capture(mlp, x, "0", gradients=gradients).gradients) == stored


def test_a_skip_connection_that_shares_the_tensor_is_left_out(net, x, close):
    model = net(lambda self, x: (3 * self.drop(x) + x).sum(1), drop=nn.Dropout())
    close(capture(model, x, "drop", gradients=True).gradients["0"]["drop"], torch.full((11, 4), 3))


def test_gradients_within_a_tuple_with_rows_second(net, close):
    model = net(lambda self, x: (self.gru(x.transpose(0, 1))[0] ** 2).sum((0, 2)), gru=nn.GRU(2, 3))
    store = capture(model, torch.randn(6, 3, 2), "gru[0]", gradients=True, batch_size=3)
    close(store.gradients["0"]["gru[0]"], 2 * torch.tensor(store["gru[0]"].__array__()))


@pytest.mark.parametrize("pool", ["spatial", "tokens", "first", "last"])
def test_a_pooled_gradient_predicts_the_effect_of_moving_the_pooled_layer(net, pool, close):
    model = net(lambda self, x: self.layer(x).sin().sum((1, 2)), layer=nn.Identity())
    x, direction = torch.randn(5, 3, 3).double(), torch.randn(3).double()
    real = torch.tensor([True, True, False])
    places = {"first": torch.tensor([1, 0, 0]), "last": torch.tensor([0, 1, 0])}.get(pool, real)
    move = 1e-6 * places[:, None] * direction
    move = move.T if pool == "spatial" else move
    options = {"pool": pool, "token_mask": lambda x: real.expand(len(x), 3)}
    store = capture(model, x, "layer", gradients=True, **options)
    moved = capture(model, x + move, "layer", **options)
    close(moved["layer"], torch.tensor(store["layer"].__array__()) + 1e-6 * direction, 1e-12)
    slope = store.gradients["0"]["layer"].__array__() @ direction.numpy()
    close(slope, (model(x + move) - model(x - move)) / 2e-6, 1e-7)


def test_logits_are_found_in_a_dict(net, x, close):
    model = net(lambda self, x: {"hidden": x, "logits": 2 * self.fc(x)}, fc=nn.Linear(4, 1))
    close(capture(model, x, "fc", gradients=True).gradients["0"]["fc"], torch.full((11, 1), 2))


@pytest.mark.parametrize(
    ("forward", "gradients", "message"),
    [
        (lambda self, x: self.fc(x).detach(), True, "no gradient by 'fc'"),
        (lambda self, x: (self.fc(x), x)[1], True, "no gradient by 'fc'"),
        (lambda self, x: (self.fc(x), x), True, "gives 2 tensors"),
        (lambda self, x: self.fc(x).reshape(-1, 2, 2), True, r"shape \(2, 2\)"),
        (lambda self, x: self.fc(x).repeat(1, 10), True, "40 outputs"),
        (lambda self, x: self.fc(x).sigmoid().mul_(2), True, "cannot be differentiated"),
        (lambda self, x: self.fc(x), 4, "classes from 0 to 3"),
        (lambda self, x: self.fc(x), "melanoma", "classes from 0 to 3"),
        (lambda self, x: self.fc(x), [], "classes from 0 to 3"),
    ],
)
def test_refusals(net, x, forward, gradients, message):
    with pytest.raises(InputError, match=message):
        capture(net(forward, fc=nn.Linear(4, 4)), x, "fc", gradients=gradients)


def test_a_layer_changed_in_place_under_another_name_is_refused(net, x):
    model = net(lambda self, x: self.same(x).mul_(2) + x, same=nn.Identity())
    with pytest.raises(InputError, match="in place under another name"):
        capture(model, x, "same", gradients=0)
