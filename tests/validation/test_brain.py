import numpy as np
import pandas as pd
import pytest

pytest.importorskip("torch")

from validation.brain import cohort, label, volumes


@pytest.mark.parametrize("r", label.CORRELATIONS)
def test_the_label_has_its_stated_correlation_with_sex(r):
    rng = np.random.default_rng(0)
    people = label.with_label(pd.DataFrame({"sex": rng.binomial(1, 0.4, 20_000)}), r, rng)
    assert people["label"].corr(people["sex"]) == pytest.approx(r, abs=0.025)


def test_scanner_and_grip_strength_both_go_with_age():
    people = volumes.simulate_people(5000, np.random.default_rng(0))
    assert people["age"].corr(people["scanner"] == "B") > 0.45
    assert people["age"].corr(people["grip_strength"]) < -0.45


def test_age_and_scanner_each_mark_the_volume():
    young, old, other = (
        volumes.draw_volume(age, scanner, "male", np.random.default_rng(0))
        for age, scanner in [(35, "A"), (75, "A"), (35, "B")]
    )
    assert (young - old)[5:11, 5:11, 5:11].mean() > 0.1
    assert (other - young)[..., 8:].sum() > 20 > -20 > (other - young)[..., :8].sum()


def test_the_cohorts_halves_are_disjoint(data_dir, monkeypatch):
    monkeypatch.setenv("ICON_STATS_DATA", str(data_dir))
    people = cohort.load()
    assert sorted([*people.development.index, *people.held_out.index]) == list(range(1078))
    assert people.inputs(people.development).mean(dim=0).abs().max() < 1e-4
    assert people.measures.isfinite().all()
