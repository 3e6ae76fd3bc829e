import re
from pathlib import Path

import pytest

import icon_stats
from docs.hooks.pages import run_page

pytest.importorskip("torch")

ROOT = Path(__file__).parents[2]
TUTORIALS = ("tutorial.md", "tutorial-classifier.md")
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text("utf-8") and page.name not in TUTORIALS
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a page's blocks in order, and only compiles those that need something."""

    monkeypatch.chdir(tmp_path)
    return lambda page: run_page(page.read_text("utf-8"), str(page))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_s_code_runs(page, run):
    run(page)


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"::: icon_stats\.(\w+)", (ROOT / "docs/reference.md").read_text("utf-8"))
    assert {*listed, "__version__"} == {*icon_stats.__all__, "datasets", "plots", "rbridge"}


def test_the_classifier_tutorial_finds_what_it_says(run):
    names = run(ROOT / "docs" / "tutorial-classifier.md")
    audit, after, patterns = names["audit"], names["after"], names["patterns"]
    assert audit.evidence["kind"].to_dict() == {
        "hospital": "performance_depends",
        "sex": "reaches_prediction",
        "fatigue": "not_represented",
    }
    assert audit.evidence["direct"]["sex"] < 0.03 < audit.evidence["share"]["sex"]
    assert audit.subgroups.within.set_index("by")["lower"]["hospital"] > 0
    local = names["by_hospital"].query("level == 'local' and metric == 'sensitivity'")
    assert local["estimate"].item() < 0.5
    assert max(names["marked"][patterns.top_rows(name)].mean() for name in patterns.repeating) == 1
    old, new = (each.evidence.loc["hospital"] for each in (audit, after))
    assert new["direct"] < 0.02 < 0.1 < old["direct"]
    assert new["performance"] < old["performance"]
    assert new["reweighted"] > old["reweighted"]
    assert "After the repair" in Path("audit.html").read_text("utf-8")


def test_the_regression_tutorial_finds_what_it_says(run):
    names = run(ROOT / "docs" / "tutorial.md")
    result, shares = names["result"], names["result"].importance
    assert shares.loc["sex", "input"] > 0.05
    assert shares.loc[["sex", "grip_strength"], "output"].max() < 0.01
    assert result.conf_int().loc[("output", "site"), "lower"] > 0.05
    assert result.marginal.loc["grip_strength", "output"] > 0.1
    assert any(re.search("cannot be fully separated.*'site' from 'age'", n) for n in result.notes)
    assert names["comparison"].importance["probe"].loc["grip_strength", "late"] > 0.1

    table = names["validation"].to_frame().set_index("concept")
    assert table.loc["site", "test"] == "ood"
    assert table.loc[["site", "grip_strength"], "significant"].tolist() == [True, False]
    assert table.loc["site", "effect"] > 0

    assert names["site_beyond_age"]["twin"] > 0.05
    assert names["site_beyond_age"]["balanced"] < 0.02
    assert icon_stats.load("audit.icon").importance.equals(shares)
    assert "grip_strength" in Path("audit.html").read_text("utf-8")
