from collections import Counter

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import icon_stats
from icon_stats.core.basis import fill_gaps, gap_marker
from icon_stats.data import cohort as cohorts
from icon_stats.data.tables import frames


@pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")
def test_an_audit_parses_its_file_once_and_encodes_each_column_once(tmp_path, monkeypatch):
    simulated = icon_stats.datasets.brain_age(n=400)
    table = simulated.data.assign(bmi=np.where(np.arange(400) % 9, np.arange(400) % 31 + 0.5, None))
    table.to_csv(tmp_path / "cohort.csv", index=False)
    loads, encoded = [], Counter()
    load, to_concept = frames.load, cohorts.to_concept

    def counted_load(table, *rest):
        loads.append(table.where)
        return load(table, *rest)

    def counted_concept(name, *rest, **more):
        encoded[name] += 1
        return to_concept(name, *rest, **more)

    monkeypatch.setattr(frames, "load", counted_load)
    monkeypatch.setattr(cohorts, "to_concept", counted_concept)
    icon_stats.audit(
        simulated.activations,
        tmp_path / "cohort.csv",
        "age",
        prediction="predicted_age",
        n_boot=50,
        n_perm=19,
    )
    assert len(loads) == 1
    assert encoded == dict.fromkeys(table.columns.drop("predicted_age"), 1)


def test_a_gap_is_filled_by_the_regression_on_the_other_columns():
    random = np.random.default_rng(0)
    others = random.normal(size=(500, 3))
    gappy = others @ random.normal(size=(3, 2)) / 2 + random.normal(size=(500, 2))
    present = others[:, 0] < 0.5
    filled, _ = fill_gaps([gappy[present], others], [present, np.ones(500, bool)])
    design = sm.add_constant(others)
    expected = design @ sm.OLS(gappy[present], design[present]).fit().params
    np.testing.assert_allclose(filled[~present], expected[~present], atol=2e-3)
    np.testing.assert_array_equal(filled[present], gappy[present])


def test_being_missing_is_a_column_unless_other_concepts_determine_it():
    site = np.arange(60) % 3
    indicators = pd.get_dummies(site).to_numpy(float)
    assert gap_marker(site != 1, [indicators]).shape == (60, 0)
    assert gap_marker(np.arange(60) > 9, [indicators]).shape == (60, 1)
