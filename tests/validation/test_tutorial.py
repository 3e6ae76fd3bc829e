import re
from pathlib import Path

import pytest

import icon_stats

pytest.importorskip("torch")

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_the_tutorial_runs_and_finds_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL):
        exec(compile(block, str(TUTORIAL), "exec"), names)

    result, shares = names["result"], names["result"].importance
    assert shares.loc["sex", "input"] > 0.05
    assert shares.loc[["sex", "grip_strength"], "output"].max() < 0.01
    assert result.conf_int().loc[("output", "site"), "lower"] > 0.05
    assert result.marginal.loc["grip_strength", "output"] > 0.1
    assert any(re.search("'site' cannot be fully separated from 'age'", n) for n in result.notes)
    assert names["comparison"].importance["probe"].loc["grip_strength", "late"] > 0.1

    table = names["validation"].to_frame().set_index("concept")
    assert table.loc["site", "test"] == "ood"
    assert table.loc[["site", "grip_strength"], "significant"].tolist() == [True, False]
    assert table.loc["site", "effect"] > 0

    assert names["site_beyond_age"]["twin"] > 0.05
    assert names["site_beyond_age"]["balanced"] < 0.02
    assert icon_stats.load("audit.icon").importance.equals(shares)
    assert "grip_strength" in Path("audit.html").read_text("utf-8")
