"""What `fit` refuses once the rows are joined, and what it warns of."""

import numpy as np
import pandas as pd
import pytest

import icon_stats
from tests.cohorts import mixed_cohort


def refusal(*arguments, **options):
    with pytest.raises(icon_stats.IconError) as caught:
        icon_stats.fit(*arguments, **options)
    assert isinstance(caught.value, ValueError)
    return str(caught.value)


@pytest.mark.parametrize("row", [0, 57])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "an infinite value")])
def test_a_value_that_is_not_finite_is_located(row, value, word):
    layer, concepts = mixed_cohort(0)
    broken = layer.copy()
    broken[row, 4] = value
    concepts.loc[3, "other"] = np.nan  # the row keeps its own number though another is dropped
    message = refusal({"good": layer, "fc": broken}, concepts)
    assert f"Layer 'fc' has {word} in row {row} (counting from 0), column 4" in message


def test_a_constant_layer():
    assert "Layer 'dead' is constant" in refusal({"dead": np.ones((120, 4))}, mixed_cohort(0)[1])


def test_no_concept_varies():
    assert "varies" in refusal(mixed_cohort(0)[0], {"site": np.ones(120)})


def test_concepts_that_absorb_the_clusters():
    layer, concepts = mixed_cohort(0)
    message = refusal(layer, concepts.assign(centre=concepts["site"]), cluster="centre")
    assert "every difference between the 5 clusters of 'centre'" in message


@pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")
def test_too_few_rows_to_resample():
    random = np.random.default_rng(0)
    concepts = pd.DataFrame(random.normal(size=(20, 15))).add_prefix("c")
    assert "too few rows for intervals" in refusal(random.normal(size=20), concepts, n_boot=20)


@pytest.mark.parametrize(
    "option", [{"n_boot": -1}, {"n_boot": True}, {"n_perm": 9.5}, {"seed": "1"}, {"adjust": "no"}]
)
def test_a_bad_option_is_named(option):
    assert f"{next(iter(option))} must be" in refusal(*mixed_cohort(0), **option)


def test_constant_nested_and_aliased_concepts_are_named():
    layer, concepts = mixed_cohort(0, nested=True)
    concepts = concepts.assign(field=3.0, total=concepts["a"] + concepts["b"])
    with pytest.warns(icon_stats.IconWarning) as caught:
        result = icon_stats.fit(layer, concepts, n_boot=10, n_perm=9, seed=0)
    (warning,) = caught
    assert warning.filename == __file__
    message = str(warning.message)
    assert "'a', 'b' and 'total' are aliased" in message
    for part in ["no share: 'field'", "'site' and 'scanner' are nested"]:
        assert part in " ".join(result.notes)
    assert "'other'" not in message
    assert message in result.notes
    assert result.importance.at["field", "layer"] == 0
    assert (result.pvalues.loc[["field", "total", "scanner"]] == 1).all(axis=None)
    assert np.isfinite(result.conf_int()).all(axis=None)
