import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import icon_stats
from icon_stats import IconError, combine, plots
from icon_stats.cli import main
from tests.layout import layout_faults

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")

_random = np.random.default_rng(0)
TABLE = pd.DataFrame(_random.normal(size=(1200, 3)), columns=["age", "site", "other"])
LAYER = TABLE.to_numpy() @ [[1, 1], [0.5, 0], [0, 0]] + _random.normal(size=(1200, 2))
NAMED = TABLE.set_axis([f"s{k}" for k in range(1200)])


def run(rows=slice(400), layer=LAYER, table=TABLE, **options):
    concepts = table.iloc[rows]
    concepts = concepts.reset_index(drop=True) if table.index.dtype.kind == "i" else concepts
    return icon_stats.fit(layer[rows], concepts, **{"n_boot": 300, "seed": 0} | options)


def width(result, of="importance"):
    return np.ptp(result.conf_int(of=of).loc["layer", "age"].to_numpy())


@pytest.fixture(scope="module")
def folds():
    return [run(slice(start, start + 400)) for start in (0, 400, 800)]


@pytest.fixture(scope="module")
def models(folds):
    shifted = LAYER + 0.1 * TABLE[["site"]].to_numpy()
    others = [run(slice(start, start + 400), shifted) for start in (800, 0, 400)]
    return combine({"old": folds, "new": others})


def test_folds_give_the_mean_and_nearly_the_interval_of_all_their_rows(folds):
    result, whole = combine(folds), run(slice(None))
    shares = np.array([fold.direct["layer"] for fold in folds])
    assert_allclose(result.direct["layer"], shares.mean(axis=0))
    assert_allclose(result.spread(of="direct")["sd"], shares.std(axis=0, ddof=1))
    assert width(result) == pytest.approx(width(whole), rel=0.2)
    assert "3 runs on 3 separate sets of rows, 1,200 in all" in str(result)


@pytest.mark.parametrize("table", [TABLE, NAMED])
def test_runs_on_the_same_rows_do_not_narrow_the_interval(table):
    one, turned = run(table=table), run(table=table[["other", "age", "site"]])
    result = combine([one, turned, one])
    for of in ("importance", "direct", "unique", "marginal"):
        pd.testing.assert_frame_equal(result.conf_int(of=of), one.conf_int(of=of))


def test_a_paired_difference_is_that_of_two_layers_in_one_fit():
    shifted = LAYER[:400] + 0.1 * TABLE[["site"]][:400].to_numpy()
    both = icon_stats.fit({"a": LAYER[:400], "b": shifted}, TABLE[:400], n_boot=300, seed=0)
    gaps = combine({"a": run(), "b": run(layer=shifted)}).difference("b", "a", of="direct")
    expected = both.difference(("b", "site"), ("a", "site"), of="direct")
    assert_allclose(gaps.loc["layer", "site"], expected)
    assert expected["lower"] > 0


def test_only_models_on_the_same_rows_are_paired(folds, models):
    assert models.difference("new", "old").at[("layer", "site"), "lower"] > 0
    assert list(models.runs["rows"]) == [1, 2, 3, 3, 1, 2] and "(paired)" in str(models)
    apart = combine({"a": folds[0], "b": folds[1]})
    gap = apart.difference("a", "b").loc["layer", "age"]
    assert gap["upper"] - gap["lower"] == pytest.approx(np.hypot(*map(width, folds[:2])), rel=0.2)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"rows": slice(200, 600)}, "Cannot tell whether run 1 and run 2 share rows"),
        ({"rows": slice(399, None, -1)}, "Cannot tell"),
        ({"table": TABLE.assign(other=TABLE["other"] * 2)}, "Cannot tell"),
        ({"seed": 1}, "different seeds"),
        ({"table": TABLE.drop(columns="other")}, "only one has 'other'"),
        ({"select": True}, "differ in select"),
        ({"n_boot": 0}, "differ in n_boot"),
    ],
)
def test_what_cannot_be_told_or_compared_is_refused(folds, second, cause):
    with pytest.raises(IconError, match=cause):
        combine([folds[0], run(**second)])


def test_ids_and_clusters_tell_rows_apart_where_values_cannot():
    coarse, halves = NAMED > 0, (slice(400), slice(400, 800))
    with pytest.raises(IconError, match="Cannot tell"):
        combine([run(rows, table=coarse.reset_index(drop=True), n_boot=5) for rows in halves])
    assert list(combine([run(rows, table=coarse, n_boot=5) for rows in halves]).runs["rows"]) == [
        1,
        2,
    ]
    people = NAMED.assign(person=np.arange(1200) % 300)
    with pytest.raises(IconError, match="Some clusters are in both"):
        combine([run(rows, table=people, cluster="person") for rows in (slice(200), halves[1])])


def test_other_things_are_refused_by_name(folds):
    old = icon_stats.load(Path(__file__).parents[1] / "release/fixtures/cd0c251/fit.icon")
    cases = {"nothing to combine": [], "run 2 is a str": [folds[0], "a.icon"], "Refit": [old]}
    for cause, results in cases.items():
        with pytest.raises(IconError, match=cause):
            combine(results)
    with pytest.raises(IconError, match="There are no intervals"):
        combine([run(n_boot=0)] * 2).conf_int()


def test_the_plots_take_combined_results(folds, models):
    for draw in (plots.shares, plots.side_by_side, plots.intervals, plots.across_layers):
        figure = draw(models)
        assert [axes.get_title("left")[:3] for axes in figure.axes] == ["old", "new"]
        assert layout_faults(figure) == []
    assert len(combine(folds).plot().axes) == 1


def test_saved_files_are_combined_on_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = TABLE[:300].assign(a=LAYER[:300, 0], b=LAYER[:300, 1], w=np.arange(300) % 3 + 1)
    table.to_csv("t.csv", index=False)
    fit = "fit t.csv -c age,site --weights w --given site --curved age --select --no-scale"
    commands = [f"{fit} -a {n} --n-boot 20 --seed 1 --save {n}.icon" for n in "ab"]
    for command in [*commands, "combine A=a.icon B=b.icon a.icon --format csv --save all.icon"]:
        capsys.readouterr()
        with pytest.raises(SystemExit, match="0"):
            main(command.split())
    one, other = (icon_stats.load(f"{name}.icon") for name in "ab")
    options = {"weights": "w", "given": ["site"], "curved": ["age"], "select": True, "scale": False}
    assert options.items() <= one.settings.items()
    expected = combine({"A": one, "B": [other, one]}).to_frame()
    pd.testing.assert_frame_equal(icon_stats.load("all.icon").to_frame(), expected)
    assert_allclose(pd.read_csv(io.StringIO(capsys.readouterr().out))["upper"], expected["upper"])


def test_a_difference_adds_welchs_margin_for_the_spread_between_runs():
    from scipy.stats import ttest_ind

    x, noise = np.random.default_rng(0).normal(size=(2, 5000))
    runs = {
        name: [icon_stats.fit(use * x + noise, {"x": x}, n_boot=40, seed=0) for use in uses]
        for name, uses in {"one": [0.4, 0.9, 1.2], "other": [0.3, 0.5, 0.7, 1.0]}.items()
    }
    welch = ttest_ind(
        *([fit.importance.iat[0, 0] for fit in own] for own in runs.values()), equal_var=False
    )
    gap = icon_stats.combine(runs).difference("one", "other").loc[("layer", "x")]
    assert list(gap[1:]) == pytest.approx(welch.confidence_interval(), abs=0.002)


def test_draws_of_another_release_are_not_paired():
    new = icon_stats.fit(LAYER, NAMED, n_boot=50, seed=0)
    old = replace(new, _record=replace(new._record, versions={"icon_stats": "0.1.0"}))
    with pytest.raises(IconError, match="different releases"):
        combine([old, new])
    assert combine([old, old]).runs["rows"].nunique() == 1
