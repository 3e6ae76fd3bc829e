"""Concepts that merely correlate with a layer's causes get next to nothing."""

import numpy as np
import pandas as pd
import pytest

import icon_stats

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


def correlate(values, r, random):
    return r * values / values.std() + np.sqrt(1 - r**2) * random.normal(size=len(values))


def proxy(a, b, random):
    return {"a": a}, {"proxy": correlate(a, 0.9, random)}


def tertiles(a, b, random):
    return {"a": a}, {"tertile": pd.qcut(a, 3, labels=["low", "mid", "high"])}


def proxy_of_two(a, b, random):
    return {"a": a, "b": b}, {"proxy": correlate(a + b, 0.9, random)}


def outcome_of_two(a, b, random):
    a, b = np.sign(a), np.sign(b)
    return {"a": a, "b": b}, {"label": 2 * (a + b) + random.logistic(size=len(a)) > 0}


def parts_of_a_sum(a, b, random):
    return {"total": correlate(a + b, 0.95, random)}, {"a": a, "b": b}


def birth_and_scan(a, b, random):
    scan = pd.Timestamp("2015-01-01") + pd.to_timedelta(random.integers(0, 2200, len(a)), "D")
    birth = np.round(2015 + (scan - scan.min()).days.to_numpy() / 365.25 - (55 + 7.5 * a))
    return {"age": a}, {"birth_year": birth, "scan_date": scan}


def sites(a, b, random):
    site = random.integers(30, size=len(a))
    means = random.normal(size=30)[site]
    age = correlate(means, np.sqrt(0.62), random)
    return {"age": age}, {"site": pd.Categorical(site)}


CASES = [proxy, tertiles, proxy_of_two, outcome_of_two, parts_of_a_sum, birth_and_scan, sites]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("p", [1, 64])
@pytest.mark.parametrize(("n", "repeats", "limit"), [(300, 20, 0.05), (2500, 4, 0.01)])
def test_false_concepts_get_little(case, p, n, repeats, limit):
    taken = []
    for seed in range(repeats):
        random = np.random.default_rng(seed)
        causes, false = case(*random.normal(size=(2, n)), random)
        others = {f"other {k}": random.normal(size=n) for k in range(6)}
        weights = np.ones((len(causes), 1)) if p == 1 else random.normal(size=(len(causes), p))
        layer = np.column_stack(list(causes.values())) @ weights + random.normal(size=(n, p))
        result = icon_stats.fit(layer, pd.DataFrame({**false, **causes, **others}))
        taken.append(result.normalized.loc[list(false), "layer"].sum())
    assert np.mean(taken) <= limit
