import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import icon_stats
from icon_stats.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


def run(line):
    with pytest.raises(SystemExit) as stop:
        main(["validate", "rows.csv", "--seed", "1", "--top", "1", *line.split()])
    return stop.value.code


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort = icon_stats.datasets.brain_age()
    data = cohort.data.assign(predicted_again=cohort.data.predicted_age + 1)
    data.to_csv("rows.csv", index=False)
    result = icon_stats.fit(cohort.activations, cohort.concepts, "age")
    result.save("audit.icon")
    return cohort, data, result


def test_the_table_holds_what_python_gives(saved):
    _, data, result = saved
    assert run("-r audit.icon -r audit.icon --prediction predicted_* --bin-width 4 -o t.csv") == 0
    folds = ["predicted_age", "predicted_again"]
    expected = icon_stats.validate(result, data, prediction=folds, top=1, seed=1, bin_width=4)
    written, columns = pd.read_csv("t.csv"), ["importance_icon", "n", "effect", "pvalue"]
    assert_allclose(written[columns], expected.to_frame()[columns])
    assert written.concept.tolist() == ["site"]


def test_named_files_and_the_table_of_compare(saved, capsys):
    cohort, _, _ = saved
    scores = icon_stats.compare(cohort.activations, cohort.concepts, "age", methods="marginal_r2")
    scores.to_frame().to_csv("scores.csv", index=False)
    assert run("-r mine=audit.icon -r scores.csv --prediction predicted_age --format json") == 0
    text = capsys.readouterr().out
    assert json.loads(text)["seed"] is None  # weights need none
    assert "importance_mine" in text and "importance_marginal_r2" in text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-r nowhere.icon --prediction predicted_age", "nowhere.icon"),
        ("-r audit.icon --prediction predicted_ag", "Did you mean 'predicted_age'"),
        ("-r audit.icon --prediction predicted_age -o rows.csv", "uses it too"),
    ],
)
def test_a_refusal_is_a_message(saved, capsys, line, message):
    assert run(line) != 0
    assert message in capsys.readouterr().err
