import functools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import icon_stats
from icon_stats.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")

ROLES = "--outcome age --prediction predicted_age --n-boot 0 --n-perm 99 --seed 0"


@pytest.fixture(scope="module")
def cohort():
    return icon_stats.datasets.brain_age(n=600)


@pytest.fixture(autouse=True)
def files(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layer = cohort.activations["hidden 2"]
    np.save("hidden.npy", layer)
    cohort.data.to_csv("table.csv", index=False)
    cohort.data.join(pd.DataFrame(layer).add_prefix("unit")).to_csv("wide.csv", index=False)


def run(words):
    with pytest.raises(SystemExit) as stop:
        main(["audit", *words.split()])
    return stop.value.code


@pytest.mark.parametrize(
    ("words", "layers", "concepts"),
    [
        ("table.csv", False, None),
        ("-c table.csv", False, None),
        ("wide.csv -c site,sex", False, ["site", "sex"]),
        ("wide.csv -a unit*", True, None),
        ("wide.csv -a unit* -c site,sex", True, ["site", "sex"]),
        ("-a hidden.npy -c table.csv", True, None),
    ],
)
def test_the_command_gives_the_function_s_table(cohort, words, layers, concepts):
    assert run(f"{words} {ROLES} --n-patterns 0 --out evidence.csv") == 0
    expected = icon_stats.audit(
        cohort.activations["hidden 2"] if layers else None,
        cohort.data if concepts is None else cohort.data[[*concepts, "age", "predicted_age"]],
        "age",
        **{"prediction": "predicted_age", "n_boot": 0, "n_perm": 99, "n_patterns": 0, "seed": 0},
    ).evidence
    found = pd.read_csv("evidence.csv", index_col="concept").loc[expected.index]
    assert found["verdict"].tolist() == expected["verdict"].tolist()
    numbers = ["share", "direct", "delta"]
    np.testing.assert_allclose(found[numbers], expected[numbers], atol=1e-6)


def test_it_writes_a_report_and_a_saved_audit(tmp_path, capsys):
    assert run(f"table.csv -a hidden.npy {ROLES} --report page.html --save audit.icon") == 0
    headline = capsys.readouterr().out.splitlines()[0].rstrip(".")
    assert "1 concern" in headline
    assert headline in (tmp_path / "page.html").read_text("utf-8")
    assert icon_stats.load("audit.icon").exploration.layer == "layer"
    with pytest.raises(SystemExit, match="0"):
        main(["report", "audit.icon", "--out", "again.html"])
    assert (tmp_path / "again.html").read_bytes() == (tmp_path / "page.html").read_bytes()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"table.csv {ROLES} --report page.pdf", "end the name"),
        (f"table.csv {ROLES} --report absent/page.html", "there is no folder"),
        (f"table.csv {ROLES} --images jpg", "Add --report"),
        (ROLES, "Give a TABLE"),
    ],
)
def test_bad_options_are_refused_before_any_work(words, message, capsys):
    assert run(words) == 1
    printed = capsys.readouterr()
    assert (message in printed.err, printed.out) == (True, "")


def test_rows_are_kept_only_when_asked_for(cohort, tmp_path):
    cohort.data.assign(mrn=[f"MRN{row}" for row in range(600)]).to_csv("table.csv", index=False)
    words = f"table.csv -a hidden.npy --id mrn {ROLES} --n-patterns 2"
    assert run(f"{words} --rows --save whole.icon") == 0
    assert icon_stats.load("whole.icon").exploration.patterns.index[0] == "MRN0"
    for flag in ("--rows", "--no-rows"):
        with pytest.raises(SystemExit, match="0"):
            main(["report", "whole.icon", flag])
        assert ("MRN" in (tmp_path / "icon-report.html").read_text("utf-8")) == (flag == "--rows")
    assert run(f"{words} --save shared.icon") == 0
    assert not hasattr(icon_stats.load("shared.icon").exploration, "patterns")


@pytest.mark.parametrize(
    ("statuses", "codes"),
    [(["clear", "allowed"], [0, 0]), (["clear", "undecided"], [0, 3]), (["concern"], [3, 3])],
)
def test_fail_on_sets_the_exit_status_once_all_is_written(statuses, codes, monkeypatch, tmp_path):
    table = pd.DataFrame({"status": statuses})

    @functools.wraps(icon_stats.audit)
    def audit(*_, **__):
        return SimpleNamespace(evidence=table, to_frame=lambda: table, save=icon_stats.Audit.save)

    monkeypatch.setattr(icon_stats, "audit", audit, raising=False)
    assert run(f"table.csv {ROLES} --format csv") == 0
    for level, code in zip(("concern", "undecided"), codes, strict=True):
        assert run(f"table.csv {ROLES} --fail-on {level} -o {level}.csv") == code
        assert (tmp_path / f"{level}.csv").exists()


def test_several_outcomes_and_a_score_give_what_python_gives():
    rng = np.random.default_rng(0)
    edema, mass, view = rng.integers(2, size=(3, 500))
    risks = 1 / (1 + np.exp(1 - np.array([edema + view, mass]) + rng.normal(size=(2, 500))))
    table = pd.DataFrame({"Edema": edema, "Mass": mass, "view": np.where(view, "AP", "PA")})
    table = table.assign(p1=risks[0], p2=risks[1])
    table.to_csv("xrays.csv", index=False)
    common = "xrays.csv -c view --n-boot 0 --seed 0 -o found.csv --fail-on concern"
    several = {"outcome": ["Edema", "Mass"], "prediction": {"Edema": "p1", "Mass": "p2"}}
    for words, data, options in (
        ("--outcome Edema,Mass --prediction Edema=p1,Mass=p2", table, several),
        ("--score p1", table[["view", "p1"]], {"score": "p1"}),
    ):
        assert run(f"{common} {words}") == 3
        expected = icon_stats.audit(None, data, n_boot=0, seed=0, **options).to_frame()
        np.testing.assert_allclose(pd.read_csv("found.csv")["size"], expected["size"])
