"""Random groups of units are resampled and flipped."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import icon_stats
from icon_stats.core import blocks
from icon_stats.core.chance import Clusters
from icon_stats.shares.resampling import bootstrap, groups
from tests.cohorts import mixed_cohort

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


def arrays(*inputs, **options):
    return icon_stats.fit(*inputs, **options)._record.arrays


def test_the_summary_names_the_scheme_also_after_saving(tmp_path):
    icon_stats.fit(*mixed_cohort(0, n=600), n_boot=4, n_perm=4).save(tmp_path / "fit.icon")
    text = icon_stats.load(tmp_path / "fit.icon").summary().as_text()
    assert "4 bootstrap resamples of 250 random groups of rows" in text
    assert "4 sign flips of 250 random groups of rows" in text


@pytest.mark.parametrize("p", [3, 12])
@pytest.mark.parametrize(
    "options",
    [{}, {"scale": False}, {"weights": "weight"}, {"given": ["proxy"]}, {"nested": 1}],
    ids=str,
)
def test_a_replicate_is_the_fit_of_the_groups_that_it_drew(monkeypatch, options, p):
    options = dict(options)
    layer, concepts = mixed_cohort(0, n=1500, p=p, nested=options.pop("nested", 0))
    layer[:, : p // 2] += 6 * concepts[["other"]].to_numpy()
    layer[:, -1] = np.arange(1500) == 3  # constant in a third of the replicates
    if "weights" in options:
        concepts["weight"] = np.random.default_rng(1).uniform(0.2, 2, 1500)
    monkeypatch.setattr(bootstrap, "_ORDERS", 100)
    monkeypatch.setattr(groups.FittedLayer, "noisiness", lambda _: np.ones((1500, 1)))
    found = arrays(layer, concepts, n_boot=9, seed=4, **options)
    drawn = np.concatenate([found["replicates"][:, None, :-1], found["other_replicates"]], axis=1)
    group = np.random.default_rng([4, 3]).permutation(1500) % 250
    monkeypatch.setattr(Clusters, "correlation", lambda *_: 1.0)  # known, for copies of a row
    refits = []
    for counts in np.random.default_rng([4, 0]).multinomial(250, [1 / 250] * 250, 9):
        rows = np.repeat(np.arange(1500), counts[group])
        again = concepts.iloc[rows].reset_index(drop=True).assign(copy_of=rows)
        refit = arrays(layer[rows], again, cluster="copy_of", **options)
        refits.append([refit[name] for name in ("importance", "direct", "unique", "marginal")])
    assert_allclose(np.maximum(drawn, 0)[:, 1:], np.array(refits)[:, 1:], rtol=0, atol=1e-8)
    # In a weak component, the sample's noise may make another concept active than the refit's.
    errors = np.median(np.abs(np.maximum(drawn, 0) - refits)[:, 0], axis=0)
    assert errors.max() < np.std(refits, axis=0)[0].max() / 50


@pytest.mark.parametrize("weighted", [False, True])
def test_flips_give_the_pvalues_of_plain_regressions(monkeypatch, weighted):
    random = np.random.default_rng(0)
    person = np.repeat(np.arange(60), random.integers(1, 5, 60))
    layer, concepts = mixed_cohort(1, n=len(person), p=3)
    layer = layer / 3 + random.normal(size=(60, 3))[person] + random.normal(size=layer.shape)
    weights = random.uniform(0.2, 2, len(person)) if weighted else np.ones(len(person))
    monkeypatch.setattr(Clusters, "correlation", lambda *_: 0.4)
    options = {"cluster": "person", "weights": weights if weighted else None, "scale": False}
    found = icon_stats.fit(layer, concepts.assign(person=person), n_perm=99, seed=2, **options)

    signs = 2 * np.random.default_rng([2, 1]).integers(2, size=(100, 60)) - 1
    signs[0] = 1
    signs = signs[:, np.random.default_rng([2, 3]).permutation(60)[person]]
    root, related = (
        np.sqrt(weights)[:, None],
        0.6 * np.eye(len(person)) + 0.4 * (person == person[:, None]),
    )
    for name in concepts:
        own, others = (
            root * pd.get_dummies(part, drop_first=True).to_numpy(float)
            for part in (concepts[[name]], concepts.drop(columns=name).assign(one=1))
        )
        left = np.eye(len(person)) - others @ np.linalg.pinv(others)
        parts = root * (left @ (signs[:, :, None] * np.linalg.qr(left @ own).Q))
        ratios = np.sum((parts.mT @ layer) ** 2, (1, 2)) / np.sum(parts * (related @ parts), (1, 2))
        assert found.pvalues.at[name, "layer"] == np.mean(ratios >= ratios[0])


def test_blocks_slabs_rounds_and_precision_change_nothing(monkeypatch):
    layer, concepts = mixed_cohort(2, n=700, p=10)
    options = {"n_boot": 12, "n_perm": 19, "seed": 0, "select": True}
    whole = icon_stats.fit(layer, concepts, **options).to_frame()
    monkeypatch.setattr(blocks, "_MAX_BLOCK_VALUES", 1)
    monkeypatch.setattr(groups, "_TILE_VALUES", 5000)
    monkeypatch.setattr(bootstrap, "_ROUND_VALUES", 1500)
    monkeypatch.setattr(groups, "_FLIPPED_COLUMNS", 3)
    parts = icon_stats.fit(layer.astype(np.float32), concepts, **options).to_frame()
    pd.testing.assert_frame_equal(parts, whole, rtol=0, atol=1e-5)


def test_a_layer_in_column_order_gives_the_same_evidence():
    layer, concepts = mixed_cohort(2, n=700, p=10)
    in_rows, in_columns = (
        icon_stats.fit(np.asarray(layer, order=order), concepts, n_boot=12, n_perm=19, seed=0)
        for order in "CF"
    )
    pd.testing.assert_frame_equal(in_columns.to_frame(), in_rows.to_frame(), rtol=0, atol=1e-10)


def test_a_concept_of_three_rows_can_still_be_significant():
    layer, concepts = mixed_cohort(0, n=600, p=40)
    concepts["implant"], concepts["tattoo"] = np.arange(600) < 3, np.arange(600) > 596
    layer[:3] += 3
    pvalues = icon_stats.fit(layer, concepts, n_perm=199, seed=0).pvalues["layer"]
    assert pvalues["implant"] == pvalues["a"] == 1 / 200
    assert pvalues["tattoo"] > 0.01


def test_imputations_share_the_groups():
    layer, concepts = mixed_cohort(0, n=600)
    options = {"n_boot": 6, "seed": 0}
    once = arrays(layer, concepts, **options)["replicates"]
    twice = arrays(layer, [concepts, concepts], missing="multiple", **options)["replicates"]
    assert_allclose(twice, once, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"scale": False}, {"weights": np.arange(150) % 3 + 1}])
def test_a_wide_layers_gram_matrix_gives_nearly_its_own_replicates(monkeypatch, options):
    """Columns differ widely in R², which a fixed scale for each column would get wrong."""
    layer, concepts = mixed_cohort(0, n=150, p=700)
    layer[:, :300] += 6 * concepts[["other"]].to_numpy()
    inputs, options = (
        (layer, concepts[["a", "other", "site"]]),
        {"n_boot": 60, "seed": 0, **options},
    )
    with monkeypatch.context() as patch:
        patch.delattr(bootstrap, "_explained")
        wide = arrays(*inputs, **options)["other_replicates"]
    monkeypatch.setattr(
        bootstrap._WideLayer,
        "explained",
        lambda self, parts: bootstrap._explained(self.layer, parts),
    )
    exact = arrays(*inputs, **options)["other_replicates"]
    assert np.all(np.abs(wide - exact).mean(axis=0) < exact.std(axis=0) / 3)
    assert_allclose(wide.std(axis=0), exact.std(axis=0), rtol=0.2)
