"""The estimator against independent calculations."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import icon_stats
from tests import reference
from tests.cohorts import mixed_cohort

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(("seed", "p"), [(0, 1), (1, 1), (2, 3), (3, 3), (4, 14)])
def test_shares_match_the_plain_reference(seed, p, nested):
    layer, concepts = mixed_cohort(seed, p=p, nested=nested)
    expected, moves = reference.icon(layer, concepts, [("scanner", "site")] * nested)
    assert moves, "the case should exercise the search for stand-ins"
    raw = icon_stats.fit(layer, concepts, adjust=False)
    assert_allclose(raw.importance["layer"], expected["raw"], atol=1e-9)
    assert_allclose(raw.unique["layer"], expected["unique"], atol=1e-9)
    assert_allclose(raw.marginal["layer"], expected["marginal"], atol=1e-9)
    adjusted = icon_stats.fit(layer, concepts)
    assert_allclose(adjusted.importance["layer"], expected["importance"], atol=1e-9)
    assert_allclose(adjusted.importance_raw["layer"], expected["raw"], atol=1e-9)


def test_corrected_figures_match_least_squares():
    layer, concepts = mixed_cohort(5, p=1)
    data = concepts.assign(y=layer[:, 0])
    full = smf.ols("y ~ a + b + proxy + flag + site + other", data).fit()
    without = smf.ols("y ~ b + proxy + flag + site + other", data).fit()
    result = icon_stats.fit(layer, concepts)
    assert result.rsquared["layer"] == pytest.approx(full.rsquared)
    assert result.rsquared_adj["layer"] == pytest.approx(full.rsquared_adj)
    assert result.marginal.at["site", "layer"] == pytest.approx(
        smf.ols("y ~ site", data).fit().rsquared_adj
    )
    assert result.unique.at["a", "layer"] == pytest.approx(
        (without.ssr - full.ssr - full.mse_resid) / full.centered_tss
    )


def test_published_cohort(data_dir):
    cohort = pd.read_csv(data_dir / "fcon1000" / "fcon1000.csv")
    concepts = cohort[["age", "sex", "site", "SurfaceHoles", "EstimatedTotalIntraCranialVol"]]
    layer = cohort.filter(regex="_thickness$")
    result = icon_stats.fit(layer, concepts, "age")
    raw = icon_stats.fit(layer, concepts, "age", adjust=False)
    found = np.hstack([raw.marginal, raw.unique, result.importance_raw, result.importance])
    expected = [
        [0.06890, 0.04121, 0.04212, 0.04149],
        [0.00429, 0.00216, 0.00310, 0.00247],
        [0.28709, 0.20277, 0.28709, 0.27327],
        [0.04402, 0.00520, 0.00524, 0.00461],
        [0.01427, 0.00206, 0.00225, 0.00162],
    ]
    assert_allclose(found, expected, atol=1e-4)
    assert list(result.concepts["df"]) == [1, 1, 22, 1, 1]
    assert result.rsquared["layer"] == pytest.approx(0.339800, abs=1e-6)
    assert result.rsquared_adj["layer"] == pytest.approx(0.323468, abs=1e-6)
    assert "0.2733" in result.summary().as_text()
