"""Whether `transfer` gives a change to the part that made it, and whether its intervals cover.

    python -m validation.calibration.transfers [--sets 200]

The two cohorts differ in one thing only: the mix of outcomes, one concept's link with the outcome,
or the noise. So that part's true value is the whole change, found in two large cohorts.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import rankdata

import icon_stats

N = 1500
PARTS = {"mix": "y", "link": "site", "noise": "rest"}
# A class's mix leaves the AUC as it is, so that cell takes the Brier score.
CELLS = [("number", change, "mae") for change in PARTS]
CELLS += [("class", "mix", "brier"), ("class", "link", "auc"), ("class", "noise", "auc")]


def cohort(outcome, change, n, random):
    """A model that leans on `site` and `age`. `marker` merely goes with the site."""
    if outcome == "number":
        y = random.uniform(20, 80, n) if change == "mix" else random.triangular(20, 50, 80, n)
        severity = (y - 50) / 12
    else:
        y = (random.random(n) < (0.5 if change == "mix" else 0.2)) * 1
        severity = 1.5 * y - 0.5
    site = random.random(n) < expit((-0.5 if change == "link" else 1.5) * severity)
    age = 0.4 * severity + random.normal(size=n)
    table = pd.DataFrame({"y": y, "site": site, "age": age, "sex": random.random(n) < 0.5})
    table["marker"] = site + random.normal(size=n)
    z = 0.6 * severity + 1.2 * (site - 0.5) + 0.3 * age
    z = z + random.normal(size=n) * (1.6 if change == "noise" else 0.7)
    return table.assign(p=50 + 7 * z if outcome == "number" else expit(z - 1))


def measured(table, metric):
    y, p = table["y"].to_numpy(), table["p"].to_numpy()
    if metric == "auc":
        return (rankdata(p)[y == 1].mean() - (y.sum() + 1) / 2) / (y == 0).sum()
    return np.mean(np.abs(p - y) ** (2 if metric == "brier" else 1))


def one_cell(at, sets):
    outcome, change, metric = CELLS[at]
    random = np.random.default_rng(at)
    before, after = (measured(cohort(outcome, c, 2_000_000, random), metric) for c in ("", change))
    found = []
    for _ in range(sets):
        tables = (cohort(outcome, each, N, random) for each in ("", change))
        found.append(icon_stats.transfer(*tables, "y", prediction="p", metric=metric).to_frame())
    parts = pd.concat(found)
    is_right = parts["part"] == PARTS[change]
    truth = (after - before) * is_right
    covers = (parts["lower"] <= truth) & (truth <= parts["upper"])
    means = parts.groupby("part")["estimate"].mean()
    return {
        **{"outcome": outcome, "change": change, "metric": metric, "sets": sets},
        "true_change": after - before,
        "to_right_part": abs(means[PARTS[change]]) / means.abs().sum(),
        "covers": covers[is_right].mean(),
        "others_cover": covers[~is_right].groupby(parts["part"][~is_right]).mean().min(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200)
    sets = parser.parse_args().sets
    warnings.simplefilter("ignore", icon_stats.IconWarning)
    table = pd.DataFrame([one_cell(at, sets) for at in range(len(CELLS))]).round(4)
    table.to_csv(Path(__file__).with_suffix(".csv"), index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
