"""The direct share, and the intervals of the measures beside the share."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import icon_stats
from tests import reference
from tests.cohorts import mixed_cohort

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


@pytest.mark.parametrize("adjust", [True, False])
def test_direct_is_the_variance_of_each_term_less_that_of_its_error(adjust):
    layer, concepts = mixed_cohort(1, p=3)
    blocks = [reference.encode(column) for _, column in concepts.items()]
    owner = np.repeat(range(6), [block.shape[1] for block in blocks])
    terms = 0
    for column in (layer / layer.std(axis=0)).T:
        fit = sm.OLS(column, sm.add_constant(np.hstack(blocks))).fit()
        terms += np.bincount(owner, (fit.params**2 - adjust * fit.bse**2)[1:]) / 3
    direct = icon_stats.fit(layer, concepts, adjust=adjust).direct["layer"]
    assert_allclose(direct, np.maximum(terms, 0), atol=1e-10)


def test_published_cohort(data_dir):
    cohort = pd.read_csv(data_dir / "fcon1000" / "fcon1000.csv")
    concepts = cohort[["age", "sex", "site", "SurfaceHoles", "EstimatedTotalIntraCranialVol"]]
    layer = cohort.filter(regex="_thickness$")
    result = icon_stats.fit(layer, concepts, "age")
    assert_allclose(
        result.direct["layer"], [0.10872, 0.00252, 0.26122, 0.01972, 0.00298], atol=1e-5
    )
    assert any(note.startswith("The share understates 'age'") for note in result.notes)
    unscaled = icon_stats.fit(layer, concepts, scale=False)
    assert unscaled.rsquared["layer"] == pytest.approx(0.322243, abs=1e-6)


def test_a_shortcut_behind_the_outcome_is_found_and_named():
    outcome, rest, noise = np.random.default_rng(0).normal(size=(3, 5000))
    shortcut = 0.9 * outcome + 0.19**0.5 * rest
    layer = outcome + 0.6 * shortcut + noise
    result = icon_stats.fit(layer, {"y": outcome, "shortcut": shortcut}, "y", n_boot=200, seed=0)
    truth = 0.36 / (1 + 0.36 + 1.08 + 1)
    lower, upper = result.conf_int(0.01, of="direct").loc["layer", "shortcut"]
    assert result.importance.at["shortcut", "layer"] < 0.03 < lower < truth < upper < 0.15
    assert any("understates 'shortcut'" in note for note in result.notes)
    gap = result.difference(("layer", "y"), ("layer", "shortcut"), alpha=0.01, of="direct")
    assert 0 < gap["lower"] < truth * 0.64 / 0.36 < gap["upper"]


def test_an_aliased_concept_has_no_direct_share():
    layer, concepts = mixed_cohort(0, nested=True)
    result = icon_stats.fit(layer, concepts, n_boot=30, seed=0)
    aliased = concepts.columns.isin(["site", "scanner"])
    assert list(result.direct["layer"].isna()) == list(aliased)
    assert list(result.conf_int(of="direct")["upper"].isna()) == list(aliased)
    assert result.conf_int(of="unique").notna().all(axis=None)
    assert "no direct share" in " ".join(result.notes)
    plain = icon_stats.fit(layer, concepts.drop(columns="scanner"))
    assert_allclose(result.direct[~aliased], plain.direct.drop("site"), atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"scale": False}, {"weights": "w"}, {"select": True}])
def test_replicates_of_every_measure_follow_refits(options):
    layer, concepts = mixed_cohort(0, n=1500, p=8)
    layer[:, :4] += 4 * concepts[["other"]].to_numpy()
    if "weights" in options:
        concepts["w"] = np.exp(concepts["a"] / 3)
    result = icon_stats.fit(layer, concepts, n_boot=8, seed=4, **options)
    group, refits = np.random.default_rng([4, 3]).permutation(1500) % 250, []
    for counts in np.random.default_rng([4, 0]).multinomial(250, [1 / 250] * 250, 8):
        rows = np.repeat(np.arange(1500), counts[group])
        resampled = concepts.iloc[rows].reset_index(drop=True).assign(copy_of=rows)
        refit = icon_stats.fit(layer[rows], resampled, cluster="copy_of", **options)
        refits.append([refit.direct, refit.unique, refit.marginal])
    found = np.maximum(result._record.arrays["other_replicates"][:, :3], 0)
    assert np.median(np.abs(found - refits), axis=0).max() < 0.1 * np.std(refits, axis=0).max()


def test_a_file_of_the_first_release_asks_for_a_refit():
    result = icon_stats.load(Path(__file__).parents[1] / "release/fixtures/cd0c251/fit.icon")
    for ask in (lambda: result.direct, lambda: result.conf_int(of="unique")):
        with pytest.raises(icon_stats.IconError, match="Refit"):
            ask()
    assert "direct" not in result.to_frame() and result.selected.all(axis=None)
    with pytest.raises(icon_stats.IconError, match="of must be"):
        result.conf_int(of="share")
