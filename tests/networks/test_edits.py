"""An attached eraser in models with hooks of their own, or with their rows on another axis."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from icon_stats import IconError, capture, erase

SITE = np.arange(64) % 2


def shifted(*shape):
    return torch.randn(64, *shape) + torch.tensor(SITE).view(-1, *[1] * len(shape)) * torch.randn(
        shape
    )


def fitted(model, x, name, site=SITE):
    layer = np.asarray(capture(model, x, name)[name])
    eraser = erase(layer, {"site": site}, "site")
    return eraser, torch.tensor(eraser.transform(layer))


def test_a_hook_that_was_there_first_sees_the_erased_layer(net):
    model, x, seen = nn.Sequential(nn.Linear(5, 5)), shifted(5), []
    model[0].register_forward_hook(lambda module, inputs, output: seen.append(output))
    first, expected = fitted(model, x, "0")
    with first.attach(model, "0"):
        model(x)
        torch.testing.assert_close(seen[-1], expected)
        second, expected = fitted(model, x, "0", (x[:, 0] > 0).numpy())
        with second.attach(model, "0"):
            model(x)
            torch.testing.assert_close(seen[-1], expected)


def test_a_hook_that_changes_the_layer_is_refused():
    model, x = nn.Sequential(nn.Linear(5, 5)), shifted(5)
    model[0].register_forward_hook(lambda module, inputs, output: output.flip(1))
    with (
        pytest.raises(IconError, match="Another hook"),
        fitted(model, x, "0")[0].attach(model, "0"),
    ):
        model(x)


def test_a_hugging_face_backbone_gives_erased_feature_maps():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.Dinov2Config(
        image_size=8,
        patch_size=4,
        out_indices=[1],
        apply_layernorm=False,
        reshape_hidden_states=False,
        **sizes,
    )
    model, x = transformers.Dinov2Backbone(config).eval(), shifted(3, 8, 8)
    (name,) = (name for name, _ in model.named_modules() if name.endswith(("layer.0", "layers.0")))
    eraser, expected = fitted(model, x, name)
    with eraser.attach(model, name):
        torch.testing.assert_close(model(x).feature_maps[0], expected)


@pytest.mark.parametrize("size", [4, 8])
@pytest.mark.parametrize("flat", [False, True])
def test_rows_on_the_second_axis(net, size, flat):
    model = net(lambda self, x: self.fc(x.transpose(0, 1)).transpose(0, 1), fc=nn.Linear(3, 3))
    x = shifted(4, 3)
    layer = np.asarray(capture(model, x, "fc")["fc"]).reshape(64, *([12] if flat else [4, 3]))
    eraser = erase(layer, {"site": SITE}, "site")
    with eraser.attach(model, "fc"):
        found = torch.cat([model(batch) for batch in x.split(size)])
    torch.testing.assert_close(found, torch.tensor(eraser.transform(layer)).view_as(x))


def test_rows_that_cannot_be_told_from_tokens_are_refused(net):
    model = net(lambda self, x: self.gru(x.transpose(0, 1))[0].transpose(0, 1), gru=nn.GRU(3, 3))
    x = shifted(4, 3)
    eraser, expected = fitted(model, x, "gru[0]")
    with eraser.attach(twin := copy.deepcopy(model), "gru[0]"):
        with pytest.raises(IconError, match="another batch size"):
            twin(x[:4])
        torch.testing.assert_close(twin(x), expected)
        torch.testing.assert_close(twin(x[:4]), expected[:4])
