"""Above 10,000 units, random groups of them are resampled and flipped."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import icon_stats
from icon_stats.core import blocks
from icon_stats.core.chance import Clusters
from icon_stats.shares import evidence
from icon_stats.shares.resampling import dealing, fitted_layer
from tests.cohorts import mixed_cohort

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


@pytest.fixture
def dealt_early(monkeypatch):
    monkeypatch.setattr(dealing, "MAX_UNITS", 100)


def arrays(*inputs, **options):
    return icon_stats.fit(*inputs, **options)._record.arrays


def test_only_more_than_ten_thousand_units_are_dealt():
    random = np.random.default_rng(0)
    age, noise = random.normal(size=(2, 10_001))
    table = pd.DataFrame({"age": age, "person": np.arange(10_001).clip(1)})

    def df(table, **options):
        layer = (age + noise)[: len(table)]
        return arrays(layer, table, formula="age", n_boot=2, **options)["interval_df"][0]

    assert df(table) < dealing.GROUPS < min(df(table[:-1]), df(table, cluster="person"))


def test_the_summary_names_the_scheme_also_after_saving(dealt_early, tmp_path):
    icon_stats.fit(*mixed_cohort(0, n=600), n_boot=4, n_perm=4).save(tmp_path / "fit.icon")
    text = icon_stats.load(tmp_path / "fit.icon").summary().as_text()
    assert "4 bootstrap resamples of 500 random groups of rows" in text
    assert "4 sign flips of 500 random groups of rows" in text


@pytest.mark.parametrize(
    "options", [{}, {"scale": False}, {"weights": "weight"}, {"given": ["proxy"]}], ids=str
)
def test_a_replicate_is_the_fit_of_the_groups_that_it_drew(dealt_early, monkeypatch, options):
    layer, concepts = mixed_cohort(0, n=1500, p=12)
    layer[:, :6] += 6 * concepts[["other"]].to_numpy()
    layer[:, 11] = np.arange(1500) == 3  # constant in a third of the replicates
    if "weights" in options:
        concepts["weight"] = np.random.default_rng(1).uniform(0.2, 2, 1500)
    found = arrays(layer, concepts, n_boot=9, seed=4, **options)
    drawn = np.concatenate([found["replicates"][:, None, :-1], found["other_replicates"]], axis=1)
    group, random = dealing.deal(np.arange(1500), 4).rows.unit, np.random.default_rng([4, 0])
    monkeypatch.setattr(Clusters, "correlation", lambda *_: 1.0)  # known, for copies of a row
    refits = []
    for _ in range(9):
        rows = np.concatenate([np.flatnonzero(group == g) for g in random.integers(500, size=500)])
        again = concepts.iloc[rows].reset_index(drop=True).assign(copy_of=rows)
        refit = arrays(layer[rows], again, cluster="copy_of", **options)
        refits.append([refit[name] for name in ("importance", "direct", "unique", "marginal")])
    errors = np.abs(np.maximum(drawn, 0) - refits)
    assert errors[:, 1:].max() < 1e-9
    # Now and then a near tie in the order falls the other way.
    assert np.median(errors[:, 0], axis=0).max() < 1e-9
    assert np.std(refits, axis=0).max() > 0.005


@pytest.mark.parametrize("clustered", [False, True])
def test_groups_of_one_unit_give_the_units_own_evidence(monkeypatch, clustered):
    random = np.random.default_rng(0)
    person = np.repeat(np.arange(500), random.integers(1, 5, 500) if clustered else 1)
    layer, concepts = mixed_cohort(1, n=len(person), p=9, nested=True)
    layer += random.normal(size=(500, 9))[person]
    concepts = concepts.assign(weight=random.uniform(0.2, 2, len(person)), same=1.0)
    concepts["rare"] = person < 3
    options = {"weights": "weight", "scale": False, "n_boot": 20, "n_perm": 199, "seed": 2}
    if clustered:
        concepts["person"], options["cluster"] = person, "person"
    singly = arrays(layer, concepts, **options)
    monkeypatch.setattr(dealing, "MAX_UNITS", 100)
    alone = dealing.Dealing(np.arange(500))
    monkeypatch.setattr(
        evidence, "deal", lambda unit, _: dealing.Dealt(dealing.Dealing(unit), alone)
    )
    grouped = arrays(layer, concepts, **options)
    assert_array_equal(grouped["pvalues"], singly["pvalues"])
    assert_allclose(grouped["other_replicates"], singly["other_replicates"], atol=1e-6)
    assert np.median(np.abs(grouped["replicates"] - singly["replicates"]), axis=0).max() < 1e-8


def test_blocks_slabs_rounds_and_precision_change_nothing(dealt_early, monkeypatch):
    layer, concepts = mixed_cohort(2, n=700, p=10)
    options = {"n_boot": 12, "n_perm": 19, "seed": 0, "select": True}
    whole = icon_stats.fit(layer, concepts, **options).to_frame()
    monkeypatch.setattr(blocks, "_MAX_BLOCK_VALUES", 1)
    monkeypatch.setattr(dealing, "_SLAB_VALUES", 5000)
    monkeypatch.setattr(fitted_layer, "_ROUND_SIZE", 8)
    parts = icon_stats.fit(layer.astype(np.float32), concepts, **options).to_frame()
    pd.testing.assert_frame_equal(parts, whole, rtol=0, atol=1e-5)


def test_a_layer_in_column_order_gives_the_same_evidence(dealt_early):
    layer, concepts = mixed_cohort(2, n=700, p=10)
    in_rows, in_columns = (
        icon_stats.fit(np.asarray(layer, order=order), concepts, n_boot=12, n_perm=19, seed=0)
        for order in "CF"
    )
    pd.testing.assert_frame_equal(in_columns.to_frame(), in_rows.to_frame(), rtol=0, atol=1e-10)


def test_a_concept_of_three_rows_can_still_be_significant(monkeypatch):
    layer, concepts = mixed_cohort(0, n=600, p=40)
    concepts["implant"], concepts["tattoo"] = np.arange(600) < 3, np.arange(600) > 596
    layer[:3] += 3
    shuffled = icon_stats.fit(layer, concepts, n_perm=199, seed=0).pvalues["layer"]
    monkeypatch.setattr(dealing, "MAX_UNITS", 100)
    pvalues = icon_stats.fit(layer, concepts, n_perm=199, seed=0).pvalues["layer"]
    assert pvalues["implant"] == pvalues["a"] == 1 / 200
    assert pvalues["tattoo"] == shuffled["tattoo"] > 0.01


def test_imputations_share_the_groups(dealt_early):
    layer, concepts = mixed_cohort(0, n=600)
    options = {"n_boot": 6, "seed": 0}
    once = arrays(layer, concepts, **options)["replicates"]
    twice = arrays(layer, [concepts, concepts], missing="multiple", **options)["replicates"]
    assert_allclose(twice, once, atol=1e-9)
