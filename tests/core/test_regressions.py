"""The many small regressions of step 4."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import icon_stats
from icon_stats.core import regressions
from icon_stats.core.regressions import Regressions
from icon_stats.core.span import Grouping
from tests.cohorts import mixed_cohort

SIZES = np.array([1, 3, 1, 0, 2, 1, 1, 3] + [1] * 14)
OWNER = Grouping(SIZES).owner
pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


def explained(design, score, concepts):
    columns = design[:, np.isin(OWNER, concepts)]
    return np.sum((columns @ np.linalg.lstsq(columns, score)[0]) ** 2)


@pytest.mark.parametrize("shared", [0, 1, 15, 1000])
def test_concepts_add_what_least_squares_says(shared):
    """A large `shared` part makes the columns nearly collinear."""
    random = np.random.default_rng(shared)
    q, count = len(SIZES), 8
    designs = random.normal(size=(2, 90, len(OWNER))) + shared * random.normal(size=(2, 90, 1))
    designs /= np.linalg.norm(designs, axis=1, keepdims=True)
    sample, scores = np.arange(count) % 2, random.normal(size=(count, 90))
    scores /= np.linalg.norm(scores, axis=1, keepdims=True)
    position = random.random((count, q)).argsort(axis=1)
    joint = Regressions(designs.mT @ designs, Grouping(SIZES), False, np.tile(SIZES, (2, 1)), None)
    covariance = np.einsum("mi,mij->mj", scores, designs[sample])
    added, rank = joint.sequential(sample, covariance, position)
    active = (random.random((count, q)) < np.linspace(-0.1, 1.1, count)[:, None]) & (SIZES > 0)
    for at, own in enumerate(joint.beyond_others(sample, covariance, active)):
        data, order = (designs[sample[at]], scores[at]), position[at].argsort()
        steps = [explained(*data, order[:end]) for end in range(q + 1)]
        assert_allclose(added[at, order], np.diff(steps), rtol=0, atol=1e-8)
        members = np.flatnonzero(active[at])
        without = [explained(*data, members[members != concept]) for concept in range(q)]
        assert_allclose(own, explained(*data, members) - without, rtol=0, atol=1e-8)
    assert (rank == SIZES).all()


@pytest.mark.parametrize("others", [[], ["a", "proxy", "flag"], ["a", "site", "b"]], ids=str)
def test_a_large_factor_gives_the_same_shares_on_fewer_columns(monkeypatch, others):
    """Wards lie within sites, and some are so small that a replicate lacks them."""
    layer, concepts = mixed_cohort(0, n=200, p=40)
    wards = np.random.default_rng(1).geometric(0.4, 200).astype(str)
    table = pd.concat([concepts[others[:1]], concepts["site"] + ", ward " + wards], axis=1)
    table = table.rename(columns={"site": "ward"}).join(concepts[others[1:]])
    fewer = icon_stats.fit(layer, table, n_boot=10, seed=0)._record.arrays
    monkeypatch.setattr(regressions, "_WORTH_CONDENSING", 1000)
    whole = icon_stats.fit(layer, table, n_boot=10, seed=0)._record.arrays
    for name in ("importance", "replicates"):
        assert_allclose(fewer[name], whole[name], atol=1e-9)
