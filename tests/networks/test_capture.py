"""Choosing and listing layers, and the way from a model to a result."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import icon_stats
from icon_stats import capture, list_layers
from icon_stats._util.errors import InputError


@pytest.fixture
def model(net):
    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x)

    blocks = nn.ModuleList(nn.Sequential(nn.Linear(4, 4), nn.Tanh()) for _ in range(2))
    return net(forward, head=nn.Linear(4, 1), blocks=blocks)


@pytest.mark.parametrize(
    ("layers", "names"),
    [
        (None, ["blocks.0", "blocks.1", "head", "output"]),
        ("blocks.*", ["blocks.0", "blocks.1"]),
        ("**.1", ["blocks.0.1", "blocks.1.1", "blocks.1"]),
        (
            ["output", "head", "blocks.?.0", "input"],
            ["input", "blocks.0.0", "blocks.1.0", "head", "output"],
        ),
        (["blocks.1", "blocks.*"], ["blocks.0", "blocks.1"]),
        ({"logit": "output", "early": "blocks.0"}, ["early", "logit"]),
    ],
)
def test_layers_come_in_the_order_of_computation(model, x, layers, names):
    assert list(capture(model, x, layers)) == names


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ("haed", "Did you mean 'head'"),
        ("encoder.*", "no module that matches"),
        ("blocks", "never ran"),
        ([], "at least one layer"),
        ([0], "by text"),
        ({"both": "blocks.*"}, "matches 2 layers"),
    ],
)
def test_bad_layers(model, x, layers, message):
    with pytest.raises(InputError, match=message):
        capture(model, x, layers)


def test_a_module_called_output_keeps_its_name(net, x, close):
    model = net(lambda self, x: self.output(x).sigmoid(), output=nn.Linear(4, 1))
    store = capture(model, x)
    close(store["output"], model.output(x))
    close(store["(output)"], model(x))


def test_wrapped_and_compiled_models_keep_their_names(model, x, close):
    compiled = torch.compile(model, backend="eager")
    model.blocks[0].compile(backend="eager")
    with torch.no_grad():
        compiled.eval()(x)
    for wrapped in (compiled, nn.DataParallel(model)):
        close(capture(wrapped, x, "blocks.0.0")["blocks.0.0"], model.blocks[0][0](x))


def test_a_state_dict_is_not_a_model(model, x):
    with pytest.raises(InputError, match="Load a state dict into its model"):
        capture(model.state_dict(), x)


def test_every_listed_layer_can_be_captured_in_the_listed_shape(net):
    model = net(
        lambda self, x: self.act(self.gru(self.act(x))[0]),
        act=nn.ReLU(),
        gru=nn.GRU(2, 5, batch_first=True),
        idle=nn.Linear(1, 1),
    )
    x = torch.randn(8, 3, 2)
    table = list_layers(model, x)
    assert list(table.index) == ["input", "act#1", "gru[0]", "gru[1]", "act#2", "output", "idle"]
    assert table.loc["gru[1]"].tolist() == ["GRU", (1, 5), 5, ""]
    assert table.loc["idle", "note"] == "never ran"
    usable = table[table["note"] == ""]
    store = capture(model, x, usable.index)
    assert [layer.shape[1:] for layer in store.values()] == list(usable["shape"])


def test_the_listing_marks_layers_that_mix_rows():
    table = list_layers(nn.Sequential(nn.Tanh(), nn.Softmax(dim=0)), torch.randn(9, 2))
    assert list(table["note"]) == ["", ""] + ["depends on the other rows"] * 2


def test_a_store_is_joined_to_the_cohort_by_id(mlp):
    x = torch.randn(60, 4)
    cohort = pd.DataFrame({"id": [f"s{i}" for i in range(60)], "age": x[:, 0].double().numpy()})
    loader = torch.utils.data.DataLoader(x, 16, shuffle=True, drop_last=True)
    store = capture(mlp, loader, "0", ids=cohort["id"])
    result = icon_stats.fit(store, cohort.sample(frac=1, random_state=0), id="id")
    correlations = np.corrcoef(cohort["age"], mlp[0](x).detach().numpy().T)[0, 1:]
    assert result.rsquared["0"] == pytest.approx(np.mean(correlations**2), rel=1e-5)


def test_without_torch_the_modules_import_and_say_what_to_install():
    script = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'")
sys.meta_path.insert(0, Absent())
from icon_stats import IconError, capture, list_layers
for function in (capture, list_layers):
    try:
        function(None, None)
    except IconError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.count('pip install ".[torch]"') == 2, done.stderr
