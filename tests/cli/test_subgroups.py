import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import icon_stats
from icon_stats.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")

CLASSES = {name: f"p_{name}" for name in "abc"}


def run(line):
    with pytest.raises(SystemExit) as stop:
        main(line.split())
    return stop.value.code


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    dx = rng.integers(3, size=400)
    p = softmax(np.eye(3)[dx] + rng.normal(size=(400, 3)), axis=1)
    table = pd.DataFrame(p, columns=list(CLASSES.values())).assign(dx=np.array(list("abc"))[dx])
    table = table.assign(age=rng.normal(size=400) + 0.3 * dx, time=rng.exponential(1 - p[:, 0]))
    table.assign(died=dx > 0).to_csv("rows.csv", index=False)
    return pd.read_csv("rows.csv")


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("dx --prediction a=p_a,b=p_b --prediction c=p_c", {"prediction": CLASSES}),
        ("dx --prediction p_b --positive b", {"prediction": "p_b", "positive": "b"}),
        ("time --prediction p_a --event died", {"prediction": "p_a", "event": "died"}),
    ],
)
def test_both_commands_give_what_python_gives(data, words, options):
    options = options | {"outcome": words.split()[0]}
    line = f"subgroups rows.csv --by age --bins 2 --n-boot 50 --seed 1 --outcome {words}"
    assert run(f"{line} -o t.csv --save t.icon") == 0
    expected = icon_stats.subgroups(data, by="age", bins=2, n_boot=50, seed=1, **options)
    assert_allclose(pd.read_csv("t.csv").upper, expected.to_frame().upper)
    assert icon_stats.load("t.icon").seed == 1

    result = icon_stats.fit(data.p_a, data[["age"]])
    result.save("fit.icon")
    metric = "concordance" if "event" in options else "auc"
    line = (
        f"validate rows.csv -r fit.icon --reweight --curved all --metric {metric} --outcome {words}"
    )
    assert run(f"{line} -o v.csv") == 0
    table = icon_stats.validate(result, data, reweight=True, curved=True, metric=metric, **options)
    assert_allclose(pd.read_csv("v.csv").effect, table.to_frame().effect)


def test_a_column_without_its_class_is_refused(data, capsys):
    assert run("subgroups rows.csv --by age --outcome dx --prediction a=p_a,p_b") == 1
    assert "p_b lacks its class" in capsys.readouterr().err


@pytest.mark.parametrize("predicted", [True, False])
def test_transfer_gives_what_python_gives(data, predicted):
    here, there = data[:250], data[250:].drop(columns=[] if predicted else "p_a")
    here.to_csv("here.csv", index=False), there.to_csv("there.csv", index=False)
    assert run("transfer here.csv there.csv --outcome died --prediction p_a -c age -o t.csv") == 0
    expected = icon_stats.transfer(here[["age", "died", "p_a"]], there, "died", prediction="p_a")
    assert_allclose(pd.read_csv("t.csv")["estimate"], expected.to_frame()["estimate"])
