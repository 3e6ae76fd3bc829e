import html
import re

import numpy as np
import pandas as pd
import pytest

import icon_stats
from icon_stats.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")

FIT = ["cohort.csv", "-a", "unit_*", "-c", "age,site,sex", "--outcome", "age"]


def run(*words):
    with pytest.raises(SystemExit) as stop:
        main(["report", *words])
    return stop.value.code


@pytest.fixture
def result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120, 5)), columns=["age", "site", "sex", "a", "b"])
    units = pd.DataFrame({f"unit_{n}": table["age"] + table["site"] + table[n] for n in "ab"})
    table.join(units).assign(guess=units["unit_a"]).to_csv("cohort.csv", index=False)
    result = icon_stats.fit(units, table[["age", "site", "sex"]], "age")
    result.save("audit.icon")
    return result


def test_from_a_saved_result_with_validation(result, tmp_path):
    assert run("audit.icon", "--data", "cohort.csv", "--prediction", "guess", "--title", "T1") == 0
    page = html.unescape((tmp_path / "icon-report.html").read_text("utf-8"))
    assert "<h1>T1</h1>" in page
    opening = page[page.index('id="findings"') : page.index('id="figures"')]
    assert f"can explain {1 - result.unexplained['layer']:.0%} of the layer" in opening
    assert f">{result.importance.at['site', 'layer']:.4f}<" in opening
    tests = icon_stats.validate(result, "cohort.csv", prediction="guess", seed=0)
    assert tests.verdicts["site"] in opening


def test_the_seed_on_an_unseeded_page_repeats_all_of_it(result, tmp_path):
    words = [*FIT, "--n-perm", "19", "--methods", "probe", "--data", "cohort.csv"]
    assert run(*words, "--prediction", "guess", "-o", "first.html") == 0
    page = (tmp_path / "first.html").read_text("utf-8")
    (seed,) = set(re.findall(r">Seed</td>\s*<td[^>]*>(\d+)", page))
    assert run(*words, "--prediction", "guess", "-o", "again.html", "--seed", seed) == 0
    assert (tmp_path / "again.html").read_text("utf-8") == page


def test_from_the_data_with_a_baseline(result, tmp_path):
    options = ["--methods", "partial_r2", "--n-boot", "20", "--categories", "person=age,sex"]
    assert run(*FIT, *options, "--alpha", "0.1", "-o", "audit.html") == 0
    page = html.unescape((tmp_path / "audit.html").read_text("utf-8"))
    assert f">{result.importance.at['site', 'layer']:.4f}<" in page
    assert ">90% interval</th>" in page
    assert ">partial_r2</th>" in page


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "'icon-stats fit --save' wrote"),
        (["cohort.csv"], "--activations"),
        (["absent.icon"], "Cannot read absent.icon"),
        (["audit.icon", "--n-boot", "100"], "--n-boot cannot change a saved result"),
        (["audit.icon", "--methods", "probe"], "--methods cannot change"),
        (["audit.icon", "--prediction", "guess"], "need both"),
        (["audit.icon", "--categories", "age"], "NAME=CONCEPTS"),
        (["audit.icon", "--layer", "last"], "no layer 'last'"),
        (["audit.icon", "-o", "audit.icon"], "uses it too"),
        ([*FIT, "-o", "audit.pdf"], "end the name"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(result, tmp_path, capsys, words, message):
    assert run(*words) == 1
    assert message in capsys.readouterr().err
    assert sorted(file.name for file in tmp_path.iterdir()) == ["audit.icon", "cohort.csv"]
