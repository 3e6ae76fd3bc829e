"""A small run of the calibration study. The limits allow for the chance in 60 data sets."""

import pytest
from scipy.stats import binom

from validation.calibration import share_curves, share_measures
from validation.calibration.cohorts import Population
from validation.calibration.shares import study_cell

DATASETS = 60


@pytest.mark.parametrize("population", [Population(32, "relu"), Population(1, clustered=True)])
def test_intervals_cover_and_tests_keep_their_level(population):
    table = study_cell(population, 200, population.shares(100_000), DATASETS).set_index("concept")
    assert table["coverage"].min() >= binom.ppf(0.001, DATASETS, 0.95) / DATASETS
    assert (
        table.loc[["proxy", "null"], "rejected"].max()
        <= binom.isf(0.001, DATASETS, 0.05) / DATASETS
    )
    assert table.at["large", "rejected"] >= binom.ppf(0.001, DATASETS, 0.8) / DATASETS
    assert table.at["large", "width"] < 0.7


@pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")
def test_weighted_intervals_of_every_measure_cover():
    table = share_measures.study_cell("weights", share_measures.Causes(0.7, 1), 30)
    assert table["coverage"].min() >= binom.ppf(1e-4, 30, 0.95) / 30
    assert table.query("measure == 'direct'")["width"].max() < 0.5


@pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")
def test_a_refit_clears_bystanders_and_leaves_linear_layers():
    assert share_curves.study_cell("parabola", 300, 32, 20)["under_0.005"] >= 0.8
    assert share_curves.study_cell("linear", 300, 1, 20)["refitted"] <= 0.1
