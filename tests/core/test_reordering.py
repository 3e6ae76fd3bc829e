import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import icon_stats
from icon_stats.core import regressions, reordering
from icon_stats.core.span import Grouping
from tests import reference
from tests.cohorts import crowded_cohort, mixed_cohort

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")

SIZES = np.array([1, 3, 1, 0, 2, 1, 1, 3] + [1] * 14)
OWNER = Grouping(SIZES).owner


def explained(design, score, concepts):
    columns = design[:, np.isin(OWNER, concepts)]
    return np.sum((columns @ np.linalg.lstsq(columns, score)[0]) ** 2)


@pytest.mark.parametrize("shared", [0, 1, *range(12, 17), 1000])
def test_moved_concepts_add_what_least_squares_says(shared):
    """A large `shared` part makes the columns too collinear to be inverted."""
    random = np.random.default_rng(shared)
    q, count = len(SIZES), 8
    designs = random.normal(size=(2, 90, len(OWNER))) + shared * random.normal(size=(2, 90, 1))
    designs /= np.linalg.norm(designs, axis=1, keepdims=True)
    sample, scores = np.arange(count) % 2, random.normal(size=(count, 90))
    scores /= np.linalg.norm(scores, axis=1, keepdims=True)
    position = random.random((count, q)).argsort(axis=1)
    joint = regressions.Regressions(designs.mT @ designs, Grouping(SIZES), aliased=False)
    assert (joint.inverse is None) == (shared == 1000)
    covariance = np.einsum("mi,mij->mj", scores, designs[sample])
    orders = reordering.reordering(joint, sample, covariance, position)
    close = 1e-8 if joint.inverse is None else 1e-12

    which, queue = np.arange(count), random.permuted(np.tile(np.unique(OWNER), (count, 1)), axis=1)
    for step in range(14):
        which = np.delete(which, random.integers(len(which))) if step % 3 == 2 else which
        position[which, queue[which, step]] = q + step
        orders.move(which, queue[which, step], position[which])
        active = random.random((len(which), q)) < random.uniform(-0.2, 1.2, (len(which), 1))
        active &= SIZES > 0
        for at, chosen, own in zip(which, active, orders.beyond_others(which, active), strict=True):
            data, order = (designs[sample[at]], scores[at]), position[at].argsort()
            steps = [explained(*data, order[:end]) for end in range(q + 1)]
            assert_allclose(orders.added[at, order], np.diff(steps), rtol=0, atol=close)
            members = np.flatnonzero(chosen)
            without = [explained(*data, members[members != concept]) for concept in range(q)]
            assert_allclose(own, explained(*data, members) - without, rtol=0, atol=close)
    assert (orders.rank == SIZES).all()


@pytest.mark.parametrize("seed", range(3))
def test_turning_gives_the_shares_of_the_plain_reference(monkeypatch, seed):
    layer, concepts = mixed_cohort(seed)
    monkeypatch.setattr(regressions, "_WORTH_INVERTING", 0)
    monkeypatch.delattr(regressions.Regressions, "sequential")
    expected, moves = reference.icon(layer, concepts)
    shares = icon_stats.fit(layer, concepts).importance["layer"]
    assert moves
    assert_allclose(shares, expected["importance"], atol=1e-9)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("options", [{}, {"given": ["c3", "site"]}, {"select": True}], ids=str)
def test_turning_and_factorising_give_the_same_replicates(monkeypatch, options, exact):
    layer, concepts = crowded_cohort(0)
    if exact:
        layer = pd.get_dummies(concepts[["c0", "c5", "c6", "site"]]).to_numpy(float)
    turned = icon_stats.fit(layer, concepts, n_boot=10, seed=0, **options)._record.arrays
    monkeypatch.setattr(regressions, "_WORTH_INVERTING", 1000)
    anew = icon_stats.fit(layer, concepts, n_boot=10, seed=0, **options)._record.arrays
    for name in ("importance", "replicates"):
        assert_allclose(turned[name], anew[name], rtol=0, atol=1e-10)
