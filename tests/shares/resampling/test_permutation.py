import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

import icon_stats
from tests.cohorts import mixed_cohort


def test_one_gaussian_column_gives_the_f_test():
    layer, concepts = mixed_cohort(0, n=800, p=1)
    layer += 4 * np.random.default_rng(1).normal(size=layer.shape)
    model = smf.ols("y ~ a + b + proxy + flag + site + other", concepts.assign(y=layer)).fit()
    expected = anova_lm(model, typ=2)["PR(>F)"][concepts.columns]
    pvalues = icon_stats.fit(layer, concepts, n_perm=2999, seed=0).pvalues["layer"]
    assert_allclose(pvalues, expected, atol=0.05)


def test_pvalues_are_never_zero_and_holm_corrects_each_layer():
    layer, concepts = mixed_cohort(0, n=300)
    result = icon_stats.fit({"one": layer, "two": layer[:, :4]}, concepts, n_perm=199, seed=0)
    assert (result.pvalues.loc["a"] == 1 / 200).all()
    for name, pvalues in result.pvalues.items():
        rising = pvalues.sort_values()
        holm = np.minimum(np.maximum.accumulate(rising * np.arange(6, 0, -1)), 1)
        assert_allclose(result.pvalues_adj.loc[rising.index, name], holm)


@pytest.mark.parametrize("p", [3, 3000])
def test_concepts_with_no_part_of_their_own_all_get_one(p):
    random = np.random.default_rng(0)
    x = random.normal(size=100)
    layer = x[:, None] + random.normal(size=(100, p))
    with pytest.warns(icon_stats.IconWarning, match="same information"):
        result = icon_stats.fit(layer, {"a": x, "b": 2 * x}, n_boot=20, n_perm=99, seed=0)
    assert result.pvalues["layer"].tolist() == [1, 1]


def test_too_few_permutations_for_the_correction_are_noted():
    assert "n_perm=119 or more" in " ".join(icon_stats.fit(*mixed_cohort(0), n_perm=99).notes)


@pytest.mark.parametrize("p", [1, 200])
def test_an_artefact_confined_to_noisy_rows_keeps_the_level(p):
    """The layer varies most in melanomas, and only melanomas have the (unused) artefact."""
    pvalues = []
    for seed in range(60):
        random = np.random.default_rng(seed)
        melanoma = np.arange(150) < 50
        artefact = melanoma & (random.random(150) < 0.5)
        layer = melanoma[:, None] + (1 + 2 * melanoma[:, None]) * random.normal(size=(150, p))
        concepts = {"melanoma": melanoma, "artefact": artefact}
        pvalues.append(icon_stats.fit(layer, concepts, n_perm=39, seed=seed).pvalues.iloc[1, 0])
    assert np.mean(pvalues) == pytest.approx(0.51, abs=3 * 0.29 / np.sqrt(60))
