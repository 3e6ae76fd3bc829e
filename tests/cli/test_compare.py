import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import icon_stats
from icon_stats.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


def run(line):
    with pytest.raises(SystemExit) as stop:
        main(["compare", *line.split()])
    return stop.value.code


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"sex": rng.integers(0, 2, 80), "age": rng.normal(size=80)})
    layer = table.to_numpy() @ rng.normal(size=(2, 5)) + rng.normal(size=(80, 5))
    gradient = rng.normal(0.3, 1, layer.shape)
    table.to_csv("people.csv", index=False)
    np.save("fc.npy", layer)
    np.save("slope.npy", gradient)
    return layer, table, gradient


@pytest.mark.parametrize("gradients", ["slope.npy", "fc=slope.npy"])
def test_the_table_holds_what_python_gives(files, gradients):
    layer, table, gradient = files
    options = f"--gradients {gradients} --binarize --seed 3 -o scores.csv"
    assert run(f"-a fc=fc.npy -c people.csv {options}") == 0
    expected = icon_stats.compare(layer, table, gradients=gradient, binarize=True, seed=3)
    written = pd.read_csv("scores.csv")
    assert_allclose(written["importance"], expected.to_frame()["importance"])
    assert written["method"].nunique() == 8


def test_chosen_methods_on_columns_of_one_table_are_printed(files, capsys):
    layer, table, _ = files
    table.join(pd.DataFrame(layer).add_prefix("unit")).to_csv("all.csv", index=False)
    assert run("all.csv -a unit* -c age,sex --methods icon,probe") == 0
    assert ["Concept", "icon", "probe"] in map(str.split, capsys.readouterr().out.splitlines())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--output scores.csv", "To write a file: --out scores.csv"),
        ("--methods cav_signal", "needs the model's gradients"),
        ("--gradients slope.npy --gradients slope.npy", "each layer's gradient once"),
        ("--gradients slope.npy --format csv -o slope.npy", "uses it too"),
    ],
)
def test_refusals(files, capsys, options, message):
    assert run(f"-a fc.npy -c people.csv {options}") == 1
    assert message in capsys.readouterr().err


def test_picked_layers_of_a_store_keep_their_gradients(files):
    torch = pytest.importorskip("torch")
    layer, table, _ = files
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(5, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2))
    inputs = torch.tensor(layer).float()
    store = icon_stats.capture(model, inputs, ["0", "1"], gradients=True, out="store")
    assert run("-a store --layers 0 -c people.csv --output 1 --seed 0 -o scores.csv") == 0
    expected = icon_stats.compare(store, table, output=1, seed=0).to_frame().query("layer == '0'")
    assert_allclose(pd.read_csv("scores.csv")["importance"], expected["importance"])
