"""The joint test's one factorisation, its gaps and its clusters, and both tests under weights."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from icon_stats import partial_r2_test
from icon_stats._util.errors import Notes
from icon_stats.data.options import TableOptions
from icon_stats.data.sample import read_sample
from icon_stats.reliance.ood_test import ood_analysis
from icon_stats.reliance.partial_r2_test import partial_r2_analysis
from icon_stats.reliance.statistics import Factorisation, evened
from icon_stats.scoring.scorer import Scorer

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")

NO_CHANCE = 1e-5
ROLES = {"outcome": "age", "prediction": "shortcut", "alpha": NO_CHANCE}


def test_each_joint_test_is_that_of_dropping_the_concept(cohort):
    names = ["bmi", "site", "smoker", "retired", "noise"]
    table = partial_r2_test(cohort, **ROLES, concepts=names, curved=False).to_frame()
    full = smf.ols(f"shortcut ~ age + {' + '.join(names)}", cohort).fit()
    for row in table.itertuples():
        rest = " + ".join(name for name in names if name != row.concept)
        small = smf.ols(f"shortcut ~ age + {rest}", cohort).fit()
        expected = [*full.compare_f_test(small), 1 - full.ssr / small.ssr]
        assert_allclose([row.statistic, row.pvalue, row.df_num, row.partial_r2], expected, 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_blocks_that_overlap_give_what_least_squares_does(seed):
    rng = np.random.default_rng(seed)
    x, y, weights = rng.normal(size=(80, 9)), rng.normal(size=(80, 1)), rng.uniform(0.2, 3, 80)
    blocks = [x[:, :2], x[:, 2:6], np.c_[x[:, 6:], x[:, 0] - x[:, 3]], x[:, 7:8] + x[:, 8:]]
    root = np.sqrt(weights / weights.sum())[:, None]

    def left(columns):
        design = root * np.hstack([np.ones((80, 1)), *columns])
        found, _, rank, _ = np.linalg.lstsq(design, root * y, rcond=1e-9)
        return root * y - design @ found, rank

    regressions = Factorisation(blocks, y, weights)
    for at, block in enumerate(blocks):
        tested, others = block[:, :2], blocks[:at] + blocks[at + 1 :]
        (small, rank), (large, more) = left(others), left([*others, tested])
        nested = regressions.nested(at, tested)
        assert (nested.n_base, nested.added.shape[1]) == (rank, more - rank)
        assert_allclose(nested.residuals, small, atol=1e-10)
        assert_allclose(small - nested.added @ nested.added.T @ small, large, atol=1e-10)
    assert regressions.tied_to(3) == [2] and regressions.tied_to(1) == [0, 2]


def test_gaps_keep_every_row_and_blame_no_proxy(cohort):
    data = cohort.assign(waist=cohort.bmi + 2 * cohort.noise, bmi=cohort.bmi[cohort.index % 5 > 1])
    test = partial_r2_test(data, **ROLES, concepts=["bmi", "waist"])
    assert test.to_frame().n.tolist() == [3000, 3000]
    assert test.significant.to_dict() == {"bmi": True, "waist": False}


def test_a_number_that_the_rest_determine_is_not_cleared_by_its_knots(cohort):
    data = cohort.assign(months=12 * cohort.age, total=cohort.bmi + cohort.noise)
    test = partial_r2_test(data, **ROLES, concepts=["months", "bmi", "noise", "total"]).to_frame()
    assert not test.defined.any() and "outcome determines" in test.reason[0]
    assert test.aliased_with.tolist() == ["", "noise, total", "bmi, total", "bmi, noise"]


def test_curves_wait_for_enough_rows(cohort):
    tests = (partial_r2_test(cohort[:n], **ROLES, concepts=["bmi", "noise"]) for n in (79, 80))
    assert [test.to_frame().df_num.tolist() for test in tests] == [[1, 1], [4, 4]]


def test_an_interaction_does_not_hide_its_parts(cohort):
    data = cohort.assign(shortcut=cohort.honest + 2 * cohort.smoker)
    terms = ["smoker", "bmi", "smoker:bmi"]
    test = partial_r2_test(data, **ROLES, concepts=terms, formula="smoker * bmi")
    assert test.significant.tolist() == [True, False, False]


def test_one_large_cluster_does_not_raise_false_alarms():
    rng, person = np.random.default_rng(0), np.repeat(np.arange(51), [200, *[2] * 50])
    weights = evened(np.ones(300), person)
    assert weights[:200].sum() / weights.sum() == pytest.approx(1 / 30) and weights[200:].min() == 1
    rejected, folds = [], [f"p{at}" for at in range(20)]
    for _ in range(15):
        y = rng.normal(size=300)
        data = pd.DataFrame(y[:, None] + rng.normal(size=(51, 20))[person], columns=folds)
        data = data.assign(y=y, person=person, dose=rng.normal(size=51)[person])
        roles = {"outcome": "y", "prediction": folds, "concepts": "dose", "cluster": "person"}
        rejected += list(partial_r2_test(data, **roles, curved=False).to_frame().pvalue < 0.05)
    assert np.mean(rejected) < 0.095  # which a level of 5% exceeds once in 1,000 times


def test_sampling_weights_count_as_rows_repeated_within_a_cluster(patients):
    data = patients.assign(w=1 + 3 * (patients.sex == "M") + patients.index % 2)

    def tests(table, **options):
        roles = {"outcome": "ill", "folds": {"logit": {}}, "concepts": ["sex", "age"]}
        sample = read_sample(table, TableOptions(**options), Notes(), **roles)
        shared = {"alpha": 0.05, "correction": None}
        return (
            ood_analysis(Scorer(sample), metric="auc", reweight=True, **shared).to_frame(),
            partial_r2_analysis(
                sample, joint=True, log_odds=True, robust=True, **shared
            ).to_frame(),
        )

    weighted = tests(data, weights="w")
    repeated = tests(
        data.loc[data.index.repeat(data.w)].reset_index(names="person"), cluster="person"
    )
    natural = roc_auc_score(data.ill, data.logit, sample_weight=data.w)
    assert_allclose(weighted[0].error_control, natural)
    assert_allclose(weighted[0].delta, repeated[0].delta, atol=1e-4)
    assert_allclose(weighted[1].partial_r2, repeated[1].partial_r2)
    assert_allclose(weighted[0].se, repeated[0].se, rtol=0.05)
    assert_allclose(weighted[1].statistic, repeated[1].statistic)
