import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import icon_stats
from tests.cohorts import mixed_cohort


def repeated_scans(seed, p, lasting):
    """100 people with 5 scans each, and a person-level factor that has nothing to do with them."""
    random = np.random.default_rng(seed)
    person = np.repeat(np.arange(100), 5)
    layer = np.sqrt(lasting) * random.normal(size=(100, p))[person]
    layer += np.sqrt(1 - lasting) * random.normal(size=(500, p))
    region = pd.Categorical(random.integers(10, size=100)[person])
    return layer, pd.DataFrame(
        {"region": region, "time": random.normal(size=500), "person": person}
    )


@pytest.mark.parametrize(("p", "lasting"), [(1, 0.8), (32, 0.5), (32, 0.95)])
def test_a_null_person_level_concept_gets_little(p, lasting):
    aware, naive = [], []
    for seed in range(30):
        layer, concepts = repeated_scans(seed, p, lasting)
        aware.append(icon_stats.fit(layer, concepts, cluster="person").importance.iloc[0, 0])
        naive.append(icon_stats.fit(layer, concepts.drop(columns="person")).importance.iloc[0, 0])
    assert np.mean(aware) <= 0.02 < np.mean(naive)


def test_copies_of_each_row_add_nothing():
    layer, concepts = mixed_cohort(2)
    copies = np.repeat(np.arange(120), 4)
    repeated = concepts.iloc[copies].reset_index(drop=True).assign(person=copies)
    once = icon_stats.fit(layer, concepts, n_boot=30, seed=0)
    clustered = icon_stats.fit(layer[copies], repeated, cluster="person", n_boot=30, seed=0)
    columns = ["importance", "importance_raw", "unique", "marginal"]
    assert_allclose(clustered.to_frame()[columns], once.to_frame()[columns], atol=1e-7)
    assert_allclose(clustered.rsquared_adj, once.rsquared_adj)


def test_clusters_of_one_row_change_no_share():
    layer, concepts = mixed_cohort(0)
    clustered = icon_stats.fit(layer, concepts.assign(person=range(120)), cluster="person")
    assert_allclose(clustered.importance, icon_stats.fit(layer, concepts).importance)


def test_pvalues_and_intervals_respect_the_people():
    pvalues, lower = [], []
    for seed in range(30):
        layer, concepts = repeated_scans(seed, 32, 0.8)
        result = icon_stats.fit(layer, concepts, cluster="person", n_boot=39, n_perm=39, seed=seed)
        pvalues.append(result.pvalues.iloc[0, 0])
        lower.append(result.conf_int().iloc[0, 0])
    assert np.mean(pvalues) == pytest.approx(0.51, abs=3 * 0.29 / np.sqrt(30))
    assert np.mean(np.equal(lower, 0)) >= 0.9
    text = result.summary().as_text()
    assert "100, by person" in text
    assert "sign flips of whole clusters" in text


def test_a_giant_cluster_raises_no_false_alarms():
    """A statistic that ignored how much of a flipped concept the others take rejects over half."""
    person, pvalues = np.repeat(np.arange(51), [200] + [2] * 50), []
    for seed in range(30):
        random = np.random.default_rng(seed)
        layer = random.normal(size=(51, 32))[person] + random.normal(size=(300, 32))
        table = {"x": random.normal(size=51)[person], "person": person}
        result = icon_stats.fit(layer, table, cluster="person", n_perm=39, seed=seed)
        pvalues.append(result.pvalues.iat[0, 0])
    assert np.sum(np.less_equal(pvalues, 0.05)) <= 5
