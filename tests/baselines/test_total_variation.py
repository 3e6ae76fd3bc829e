import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cityblock

from icon_stats import IconError, total_variation

TABLE = pd.DataFrame({"conv": [2.0, 0.0, 2.0], "fc": [1.0, 0.0, 0.0]}, index=["age", "sex", "site"])


def test_it_is_half_the_distance_between_shares_matched_by_name():
    other = pd.DataFrame(np.random.default_rng(0).random((3, 2)), TABLE.index, TABLE.columns)
    expected = [cityblock(TABLE[c] / TABLE[c].sum(), other[c] / other[c].sum()) / 2 for c in TABLE]
    found = total_variation(TABLE, other.iloc[::-1, ::-1])
    assert list(found.index) == ["conv", "fc"]
    assert_allclose(found, expected)


def test_it_runs_from_zero_to_one():
    assert total_variation(TABLE["conv"], 7 * TABLE["conv"]) == 0
    assert total_variation(TABLE["conv"], pd.Series([0, 5, 0], TABLE.index)) == 1


@pytest.mark.parametrize("column", [[0.0, 0.0, 0.0], [1.0, np.nan, 0.0]])
def test_a_layer_without_shares_has_no_distance(column):
    assert_allclose(total_variation(TABLE, TABLE.assign(fc=column)), [0, np.nan])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (TABLE.drop("sex"), "Only the first table has the concept 'sex'"),
        (TABLE.assign(logit=1.0), "Only the second table has the layer 'logit'"),
        (pd.concat([TABLE, TABLE[:1]]), "repeats the concept 'age'"),
        (TABLE - 0.5, "negative or infinite score for 'sex' and 'site'"),
        (TABLE.assign(fc="high"), "other than numbers"),
        (TABLE["fc"], "got DataFrame and Series"),
        (TABLE.to_numpy(), "got DataFrame and ndarray"),
    ],
)
def test_refusals(other, message):
    with pytest.raises(IconError, match=message):
        total_variation(TABLE, other)
