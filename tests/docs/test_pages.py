import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import icon_stats
from docs.hooks.pages import run_page
from docs.hooks.readme import README, remade

pytest.importorskip("torch")

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in sorted(ROOT.glob("docs/*.md"))
    if "```python" in page.read_text("utf-8") and not page.name.startswith("tutorial")
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a page's blocks in order, and only compiles those that need something."""
    monkeypatch.setitem(plt.rcParams, "figure.max_open_warning", 0)
    monkeypatch.chdir(tmp_path)
    yield lambda page: run_page(page.read_text("utf-8"), str(page))
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_s_code_runs(page, run):
    run(page)


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"::: icon_stats\.(\w+)", (ROOT / "docs/reference.md").read_text("utf-8"))
    assert {*listed, "__version__"} == {*icon_stats.__all__, "datasets", "plots", "rbridge"}


def test_the_readme_shows_what_its_example_prints():
    text = README.read_text("utf-8")
    assert remade(text)[0] == text, "Run make readme."


def test_the_readme_links_to_files_and_headings_that_exist():
    links = re.findall(r"\]\(([^)#]+)#?([^)]*)\)", README.read_text("utf-8"))
    assert links
    for file, anchor in links:
        assert (ROOT / file).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (ROOT / file).read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_classifier_tutorial_finds_what_it_says(run):
    names = run(ROOT / "docs" / "tutorial-classifier.md")
    audit, (_, old), (_, new) = names["audit"], *names["both"].iterrows()
    found = audit.evidence
    assert found["status"].to_dict() == {
        "hospital": "concern",
        "sex": "concern",
        "fatigue": "clear",
    }
    assert old["kind"] == "performance_depends"
    assert found["harm"]["sex"] < 0.01 < old["harm"]
    local = audit.subgroups.to_frame().query("level == 'local' and metric == 'sensitivity'")
    assert local["estimate"].item() < 0.5
    assert names["marked"][names["patterns"].top_rows("pattern_1")].all()
    assert new["status"] == "clear"
    assert new["performance"] < old["performance"]
    assert new["reweighted"] > old["reweighted"]
    assert "After the repair" in Path("audit.html").read_text("utf-8")


def test_the_regression_tutorial_finds_what_it_says(run):
    names = run(ROOT / "docs" / "tutorial.md")
    audit, shares = names["audit"], names["audit"].fit.importance
    assert audit.evidence.query("status == 'concern'").index.tolist() == ["site"]
    assert audit.evidence["harm_lower"]["site"] > 0
    assert audit.effects.query("concept == 'site'")["estimate"].abs().max() > 2
    assert shares["late"]["sex"] < 0.01 < 0.05 < min(shares["input"]["sex"], shares["late"]["site"])
    assert names["comparison"].importance["probe"].loc["grip_strength", "late"] > 0.1
    assert names["sizes"]["balanced"] < names["sizes"]["twin"] / 3
    assert icon_stats.load("audit.icon").evidence["size"].equals(audit.evidence["size"])


def test_the_risk_tutorial_finds_what_it_says(run):
    names = run(ROOT / "docs" / "tutorial-risk.md")
    assert names["audit"].evidence["status"].to_dict() == {
        "laboratory": "concern",
        "diameter": "allowed",
        "nodes": "allowed",
        "smoker": "clear",
    }
    intercepts = names["at_five"].to_frame().query("metric == 'calibration_intercept'")
    intercepts = intercepts.set_index("level")
    assert intercepts["upper"]["referral"] < 0 < intercepts["lower"]["local"]
    figures, parts = names["moved"].performance["estimate"], names["moved"].to_frame()
    assert parts.set_index("part")["estimate"].idxmin() == "laboratory"
    assert figures["external"] < figures["development"] - 0.05
    assert figures["expected"] == pytest.approx(figures["external"], abs=0.02)
