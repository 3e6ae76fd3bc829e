"""A small run of validation/calibration/checks.py."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from validation.calibration import checks
from validation.calibration.checks import NULLS, Design, ood_rates, partial_r2_rates

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")

RUNS = 30
# A test of exactly 5% exceeds this in the 150 tests of one design less than once in 1,000 times.
BOUND = 0.115


@pytest.mark.parametrize(
    "design", [Design("numeric", "numeric", 1000), Design("class", "binary", 1000, clustered=True)]
)
def test_the_ood_test_keeps_its_level_and_finds_a_shortcut(design):
    rates = ood_rates(design, RUNS)
    assert rates["feasible"] > 0.9
    assert np.mean([rates[name] for name in NULLS]) <= BOUND
    assert rates["strong"] > 2 * BOUND


@pytest.mark.parametrize(
    "design", [Design("skewed", "binary", 500), Design("class", "factor", 500, clustered=True)]
)
def test_the_partial_r2_test_keeps_its_level_and_finds_a_shortcut(design):
    rates = partial_r2_rates(design, RUNS).loc["default"]
    assert rates[list(NULLS)].mean() <= BOUND
    assert rates["strong"] > 0.8


def test_the_record_has_every_ood_cell_of_the_study():
    table = pd.read_csv(Path(checks.__file__).with_suffix(".csv")).query("test == 'ood'")
    recorded = table[["outcome", "concept", "n", "clustered", "correlation"]].to_numpy()
    designs = [design for test, design, _ in checks.cells() if test == "ood"]
    assert [Design(*row) for row in recorded] == designs
