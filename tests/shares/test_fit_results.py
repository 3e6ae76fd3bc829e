import numpy as np
import pytest

import icon_stats
from tests.cohorts import mixed_cohort


@pytest.fixture(scope="module")
def result():
    layer, concepts = mixed_cohort(0)
    return icon_stats.fit({"z": layer, "y": layer[:, :2]}, concepts, "a", n_boot=50, seed=0)


def test_tables_keep_the_order_given(result):
    assert list(result.importance.columns) == list(result.unexplained.index) == ["z", "y"]
    assert list(result.importance.index) == ["a", "b", "proxy", "flag", "site", "other"]
    assert list(result.concepts.loc["site"]) == ["factor", 4]


@pytest.mark.filterwarnings("error")
def test_the_tidy_table_agrees_with_the_wide_ones(result):
    frame = result.to_frame().set_index(["layer", "concept"]).sort_index()
    assert frame.loc[("y", "b"), "unique"] == result.unique.at["b", "y"]
    assert frame.loc[("z", "(unexplained)"), "importance"] == result.unexplained["z"]
    assert frame.loc[("y", "a"), "upper"] == result.conf_int().loc["y"].loc["a", "upper"]
    np.testing.assert_allclose(frame.groupby("layer")[["importance", "importance_raw"]].sum(), 1)


def test_a_result_cannot_be_changed(result):
    table = result.importance
    table.iloc[:] = 9.0
    result.settings["versions"].clear()
    assert result.importance.max(axis=None) < 1
    assert result.settings["versions"]
    with pytest.raises(AttributeError):
        result.nobs = 3


def test_what_was_not_computed_says_how_to_get_it():
    plain = icon_stats.fit(*mixed_cohort(0))
    with pytest.raises(icon_stats.IconError, match="n_boot=1000"):
        plain.conf_int()
    with pytest.raises(icon_stats.IconError, match="n_perm=999"):
        _ = plain.pvalues


@pytest.mark.parametrize("alpha", [0, 0.95, 95, "0.05", np.nan])
def test_a_confidence_level_given_for_alpha_is_refused(result, alpha):
    with pytest.raises(icon_stats.IconError, match="alpha must be"):
        result.conf_int(alpha)


def test_difference_names_an_unknown_share(result):
    with pytest.raises(icon_stats.IconError, match=r"no concept 'sites'\. Did you mean 'site'"):
        result.difference(("z", "a"), ("z", "sites"))
    with pytest.raises(icon_stats.IconError, match=r"pair \(layer, concept\)"):
        result.difference("a", "b")
