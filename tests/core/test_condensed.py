import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import icon_stats
from icon_stats.core import condensed
from tests.cohorts import mixed_cohort

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


@pytest.mark.parametrize("others", [[], ["a", "proxy", "flag"], ["a", "site", "b"]], ids=str)
def test_a_large_factor_gives_the_same_shares_on_fewer_columns(monkeypatch, others):
    """Wards lie within sites, and some are so small that a replicate lacks them."""
    layer, concepts = mixed_cohort(0, n=200, p=40)
    wards = np.random.default_rng(1).geometric(0.4, 200).astype(str)
    table = pd.concat([concepts[others[:1]], concepts["site"] + wards], axis=1)
    table = table.rename(columns={"site": "ward"}).join(concepts[others[1:]])
    fewer = icon_stats.fit(layer, table, n_boot=10, seed=0)._record.arrays
    monkeypatch.setattr(condensed, "_WORTH", 1000)
    whole = icon_stats.fit(layer, table, n_boot=10, seed=0)._record.arrays
    for name in ("importance", "replicates"):
        assert_allclose(fewer[name], whole[name], atol=1e-9)
