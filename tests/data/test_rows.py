"""Joins and missing values: every row of a layer meets its own concepts."""

import numpy as np
import pandas as pd
import pytest

from icon_stats import IconError, IconWarning
from icon_stats.data.layers.layer import ArrayLayer
from icon_stats.data.tables import open_table

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")


def aligned(design, n_rows=60, concept="age"):
    (ages,) = (found.values for found in design.concepts if found.name == concept)
    return design.n_rows == n_rows and all(
        np.array_equal(layer.block(0, 1)[:, 0], ages) for layer in design.layers.values()
    )


def shuffled(table, seed=1):
    return table.sample(frac=1, random_state=seed)


def test_join_on_a_column(design, cohort, layer, ids, tmp_path):
    features = pd.DataFrame(layer).assign(who=ids)
    shuffled(features, 2).to_csv(tmp_path / "f.csv")
    shuffled(cohort.assign(who=ids), 3).to_csv(tmp_path / "c.csv")
    layers = {"a": shuffled(features), "b": tmp_path / "f.csv", "c": ArrayLayer(layer, tuple(ids))}
    found = design(layers, tmp_path / "c.csv", id="who")
    assert aligned(found) and [concept.name for concept in found.concepts] == list(cohort)
    np.testing.assert_array_equal(layer[found.rows["c"]], np.asarray(found.layers["c"]))


@pytest.mark.parametrize("id", [None, "who"])
def test_join_on_the_index(design, cohort, layer, ids, id):
    index = pd.Index(ids, name="who")
    assert aligned(design(pd.DataFrame(layer, index), shuffled(cohort.set_axis(index)), id=id))


def test_ids_of_different_types_agree(design, cohort, layer):
    features = pd.DataFrame(layer).assign(who=np.arange(60.0) + 100)
    assert aligned(design(features, shuffled(cohort.assign(who=range(100, 160))), id="who"))


def test_parts_of_one_filtered_table(design, cohort, layer, ids):
    whole = shuffled(cohort.assign(who=ids, x=layer[:, 0]))[:50]
    found = design(whole[["x"]], whole[["who", "sex"]], whole["age"], id="who")
    assert aligned(found, 50, "outcome")


def test_equal_repeated_indexes_need_no_join(design, cohort, layer):
    index = np.arange(60) % 30
    assert aligned(design(pd.DataFrame(layer, index), cohort.set_axis(index)))
    with pytest.raises(IconError, match="repeated"):
        design(pd.DataFrame(layer, index), shuffled(cohort.set_axis(index)))


def test_repeated_ids(design, cohort, layer, ids):
    twice = [*ids[:-1], ids[0]]
    for left, right in [(twice, ids), (ids, twice), (twice, twice)]:
        with pytest.raises(IconError, match="repeated: '0500'"):
            design(pd.DataFrame(layer).assign(who=left), cohort.assign(who=right), id="who")


def test_unmatched_ids(design, cohort, layer, ids, notes):
    inputs = ArrayLayer(layer[:58], tuple(ids[:58])), shuffled(cohort.assign(who=ids)[1:])
    both_sides = r"2 of the 59 in the concepts .*'0558'.*1 of the 58 in the activations .*'0500'"
    with pytest.raises(IconError, match=both_sides + ".*join='inner'"):
        design(*inputs, id="who")
    found = design(*inputs, id="who", join="inner")
    assert aligned(found, 57) and found.n_dropped == 1 and "'0500'" in notes.texts()[0]


@pytest.mark.parametrize(
    ("spell", "cause"),
    [(int, "leading zeros"), ("sub-{}".format, "prefix"), (lambda id: f"sub-{id[1:]}", "prefix")],
)
@pytest.mark.parametrize("join", ["exact", "inner"])
def test_ids_that_differ_in_spelling(design, cohort, layer, ids, spell, cause, join):
    table = cohort.assign(who=list(map(spell, ids)))
    with pytest.raises(IconError, match=f"differ only in .*{cause}.*'0500'"):
        design(ArrayLayer(layer, tuple(ids)), table, id="who", join=join)


def test_an_inner_join_warns_of_rows_lost_to_padding(design, cohort, layer, ids):
    table = cohort.assign(who=["500", *ids[1:]])
    with pytest.warns(IconWarning, match="leading zeros"):
        design(ArrayLayer(layer, tuple(ids)), table, id="who", join="inner")


def test_row_counts(design, cohort, layer):
    with pytest.raises(IconError, match="59 rows in layer 'b' but 60 in the concepts"):
        design({"a": layer, "b": layer[1:]}, cohort)


def test_labels_on_one_side_only(design, cohort, layer, ids, notes):
    labelled = ArrayLayer(layer, tuple(ids))
    assert aligned(design(labelled, cohort.assign(subject=ids), formula="age"))
    with pytest.raises(IconError, match="id='subject'"):
        design(labelled, shuffled(cohort.assign(subject=ids)).to_dict("list"), formula="age")
    with pytest.raises(IconError, match="id='subject'"):
        design(labelled, shuffled(cohort.assign(subject=ids)), formula="age")
    with pytest.warns(IconWarning, match="matched by position"):
        assert aligned(design(labelled, cohort))
    with pytest.raises(IconError, match="in another order"):
        design(pd.DataFrame(layer), shuffled(cohort))
    with pytest.raises(IconError, match="in another order"):
        design(shuffled(pd.DataFrame(layer)), cohort)
    assert aligned(design(layer[shuffled(cohort).index], shuffled(cohort)))
    assert "by position" in notes.texts()[-1]


def test_a_feature_file_without_the_id(design, cohort, layer, ids, tmp_path):
    pd.DataFrame(layer).to_csv(tmp_path / "f.csv", index=False)
    with pytest.warns(IconWarning, match=r"no 'who'.*by position"):
        assert aligned(design(tmp_path / "f.csv", cohort.assign(who=ids), id="who"))


def test_an_unlabelled_layer_between_two_orders(design, cohort, layer, ids):
    layers = {"a": ArrayLayer(layer, tuple(ids)), "b": layer}
    assert aligned(design(layers, cohort.assign(who=ids), id="who"))
    with pytest.raises(IconError, match="'b' has no row labels"):
        design(layers, shuffled(cohort.assign(who=ids)), id="who")


def test_an_outcome_joins_on_its_labels(design, cohort, layer, ids):
    age, rest = shuffled(cohort["age"].set_axis(ids), 4), cohort.drop(columns="age")
    labelled = ArrayLayer(layer, tuple(ids))
    assert aligned(design(layer, rest.set_axis(ids), age), concept="outcome")
    assert aligned(design(labelled, shuffled(rest.assign(who=ids)), age, id="who"), 60, "outcome")
    assert aligned(design(labelled, rest.set_axis(ids), age[2:], join="inner"), 58, "outcome")
    with pytest.raises(IconError, match="2 of the 60 in the index of the concepts"):
        design(layer, rest.set_axis(ids), age[2:])
    with pytest.raises(IconError, match="in another order"):
        design(layer, rest, shuffled(cohort["age"]))
    table = shuffled(cohort.assign(who=ids)).reset_index(drop=True)
    with pytest.raises(IconError, match="could follow the order of the concepts or"):
        design(labelled, table, table["age"].to_numpy(), id="who")
    assert aligned(design(labelled, table, table["age"], id="who"), concept="outcome")


def test_drop(design, cohort, layer, notes):
    cohort.loc[[1, 2, 3], "bmi"] = np.nan
    cohort.loc[[3, 4], "sex"] = None
    found = design({"a": layer, "b": layer}, cohort)
    assert aligned(found, 56) and found.n_dropped == 4
    assert notes.texts() == ("Dropped 4 of 60 rows for missing values: 3 in 'bmi', 2 in 'sex'.",)
    assert aligned(design(layer, cohort, formula="age + site"))
    with pytest.raises(IconError, match=r"4 of 60 rows, first in row 1 .*3 in 'bmi'"):
        design(layer, cohort, missing="raise")


def test_dropping_over_a_fifth(design, cohort, layer):
    cohort.loc[:11, "bmi"] = np.nan
    design(layer, cohort)
    cohort.loc[12, "bmi"] = np.nan
    with pytest.warns(IconWarning, match="13 in 'bmi'.*22% of the cohort"):
        design(layer, cohort)
    cohort.loc[13:, "age"] = np.nan
    with pytest.raises(IconError, match="Every row has a missing value"):
        design(layer, cohort)


def test_a_level_that_is_dropped_takes_no_column(design, cohort, layer):
    cohort.loc[0, ["site", "bmi"]] = "Rome", np.nan
    assert design(layer, cohort.astype({"site": "category"})).concepts[2].df == 2


def test_impute(design, cohort, layer, notes):
    cohort = cohort.assign(
        scan=pd.Timestamp("2020-01-01") + pd.to_timedelta(cohort["age"].round(), unit="D"),
        smoker=(cohort["bmi"] > 22) * 1.0,
    )
    cohort.loc[0, "age"] = np.nan
    cohort.loc[1, ["site", "bmi", "scan", "smoker"]] = None
    before = cohort.copy(deep=True)
    found = design(layer, cohort, "age", missing="impute")
    _, _, site, bmi, scan, smoker = found.concepts
    assert aligned(found, 59) and "1 in 'site', 1 in 'bmi'" in notes.texts()[-1]
    assert site.levels[site.codes[0]] == cohort["site"][1:].mode()[0]
    assert bmi.values[0] == pytest.approx(cohort["bmi"][1:].mean())
    assert scan.values[0] == pytest.approx(scan.values[1:].mean())
    assert (smoker.kind, smoker.values[0]) == ("binary", 1)
    pd.testing.assert_frame_equal(cohort, before)


def test_cluster(design, cohort, layer):
    people = [None, *(str(10**19 + row // 2) for row in range(1, 60))]
    for table in (cohort.assign(person=people), cohort.set_axis(pd.Index(people, name="person"))):
        found = design(layer, table, cluster="person")
        assert aligned(found, 59) and len(found.concepts) == 4
        np.testing.assert_array_equal(found.clusters, np.arange(1, 60) // 2)
    found = design(layer, cohort, cluster="site", formula="age + site")
    np.testing.assert_array_equal(found.clusters, found.concepts[1].codes)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("opener", [str, open_table])
def test_written_row_numbers_in_two_orders(design, cohort, layer, first, opener, tmp_path):
    numbers = range(first, first + 60)
    pd.DataFrame(layer, numbers).add_prefix("f").to_csv(tmp_path / "f.csv")
    shuffled(cohort.set_axis(numbers)).to_csv(tmp_path / "c.csv")
    with pytest.raises(IconError, match="row numbers of the activations in another order"):
        design(opener(tmp_path / "f.csv"), tmp_path / "c.csv")


def test_an_outcome_that_was_not_shuffled_with_the_concepts(design, cohort, layer):
    inputs = shuffled(pd.DataFrame(layer)), shuffled(cohort.drop(columns="age"))
    assert aligned(design(*inputs, shuffled(cohort["age"]).to_numpy()), concept="outcome")
    with pytest.raises(IconError, match="row numbers of the outcome in another order"):
        design(*inputs, cohort["age"])


@pytest.mark.parametrize("formula", [None, "age + centre"])
def test_imputing_does_not_hide_codes(design, cohort, layer, formula):
    cohort["centre"] = [np.nan, *(np.arange(59) % 7 + 1)]
    centre = design(layer, cohort, formula=formula, missing="impute").concepts[-1]
    assert (centre.kind, centre.levels) == ("factor", tuple("1234567"))


def test_a_concept_that_is_a_feature_too(design, cohort, layer):
    features = pd.DataFrame(layer.astype(np.float32), columns=["age", "bmi", "c", "d"])
    cohort.loc[0, "bmi"] = np.nan
    with pytest.raises(IconError, match=r"explain themselves: 'age'\. "):
        design(features, cohort)
    with pytest.raises(IconError, match=r"explain themselves: 'sex'\. "):
        design(features.assign(Sex=cohort["sex"] == "F"), cohort, formula="sex")
    design(features, cohort, as_is="layer")
    design(features, cohort, formula="bmi + sex")
