"""Calibration of the reweighted OOD test, and of both OOD tests with each metric.

Run it as ``python -m validation.calibration.checks_metrics``. docs/calibration.md has the data.
"""

import argparse
import itertools
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import norm

import icon_stats
from validation.calibration.checks import ALPHA, CLASSES, LIMIT, MODELS, NULLS, Design, data_sets

EVENTS = {"time": 0.3, "rare time": 0.05}
"""The share of a censored outcome's rows that have the event."""

_LOG_ODDS = 0.8 / 0.45**2  # makes the Gaussian model's probabilities right


def cohorts(design: Design) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """The data sets of `checks`, with probabilities for classes, or with the outcome censored."""
    rng = np.random.default_rng(0)
    timed = design.outcome in EVENTS
    for data, roles in data_sets(replace(design, outcome="numeric") if timed else design, 0):
        if design.outcome in CLASSES:
            start = logit(norm.sf(CLASSES[design.outcome]))
            data[list(MODELS)] = expit(start + _LOG_ODDS * data[list(MODELS)])
        if timed:
            # A high latent value means an early event. Follow-up ends at random.
            end = np.sqrt(2) * norm.isf(EVENTS[design.outcome]) + rng.normal(size=design.n)
            end = end[data["person"]]
            seen, died = np.maximum(data["y"], end), data["y"] > end
            # Only `uncensored` knows more of the outcome than was observed.
            data["uncensored"] = data["gaussian"]
            hidden = np.where(died, 0, data["y"] + norm.pdf(end) / norm.cdf(end))
            data[list(MODELS)] -= 0.75 * hidden[:, None]
            known = data["y"] - hidden
            data["curved"] = data["gaussian"] - 0.75 * known + np.tanh(known) + 0.15 * known**2
            data = data.assign(y=np.exp(-seen), died=died)
            roles |= {"event": "died", "prediction": [*MODELS, "uncensored"]}
        yield data, roles


def rates(design: Design, metric: str, runs: int, *, reweight: bool = True) -> dict[str, Any]:
    """The share of data sets on which each model is significant, among those that had a test."""
    tables, sets = [], []
    for seed, (data, roles) in enumerate(itertools.islice(cohorts(design), runs)):
        test = icon_stats.ood_test(data, **roles, metric=metric, reweight=reweight, seed=seed)
        tables.append(test.to_frame())
        sets.append(test.sets)
    table, facts = pd.concat(tables).query("feasible"), pd.concat(sets)
    strong = table.query("fold == 'strong'")
    truth = strong["delta"].mean()
    return {
        "runs": runs,
        "feasible": facts["feasible"].mean(),
        "rows": facts.query("feasible")["n"].mean(),
        "effective": facts.get("n_effective", pd.Series(np.nan)).mean(),
        **(table["pvalue"] < ALPHA).groupby(table["fold"], sort=False).mean(),
        "coverage": ((strong["lower"] <= truth) & (truth <= strong["upper"])).mean(),
    }


def follow_up_rate(runs: int, n: int = 1000) -> dict[str, float]:
    """How often sites that differ only in follow-up pass the partial test, with `event` or not."""
    rng, found = np.random.default_rng(0), []
    for _ in range(runs):
        site, risk = rng.integers(3, size=n), rng.normal(size=n)
        time, end = rng.exponential(np.exp(-risk)), rng.uniform(0, np.array([0.3, 1, 4])[site])
        columns = {"time": np.minimum(time, end), "died": time < end, "risk": risk}
        data = pd.DataFrame(columns | {"site": pd.Categorical(site)})
        roles = {"outcome": "time", "prediction": "risk", "concepts": "site"}
        tests = (icon_stats.partial_r2_test(data, **roles, event=e) for e in ("died", None))
        found.append([test.significant.item() for test in tests])
    return dict(zip(("with event", "without"), np.mean(found, axis=0).tolist(), strict=True))


def cells() -> list[tuple[Design, str, bool]]:
    """Each design with its metrics, reweighted; then some of them with drawn sets."""
    numbers = [
        Design("numeric", "numeric", 1000),
        Design("numeric", "3 levels", 1000, clustered=True),
        Design("numeric", "30 levels", 1000),
        Design("skewed", "numeric", 1000),
    ]
    classes = [
        Design("class", "numeric", 1000),
        Design("class", "3 levels", 1000, clustered=True),
        Design("class", "30 levels", 1000),
        Design("rare", "3 levels", 1000),
        Design("rare", "numeric", 2000, clustered=True),
        Design("rare", "30 levels", 2000),
    ]
    times = [Design("time", "3 levels", 1000, clustered=True), Design("rare time", "numeric", 1000)]
    return [
        *((design, "mae", True) for design in numbers),
        *(
            (design, metric, True)
            for at, design in enumerate(classes)
            for metric in ("auc", "brier", ("error", "log_loss")[at % 2])
        ),
        *((design, "concordance", True) for design in times),
        (numbers[0], "mae", False),
        *((classes[at], metric, False) for at, metric in ((0, "auc"), (1, "brier"), (3, "auc"))),
        (Design("time", "3 levels", 1000), "concordance", False),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=500, help="data sets in each cell")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".csv"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", icon_stats.IconWarning)

    rows = []
    for design, metric, reweight in cells():
        # The comparison of the two tests' power rests on the first design, and coverage is most in
        # doubt for rankings of few events.
        is_doubtful = "rare" in design.outcome and metric in ("auc", "concordance")
        runs = options.datasets * (3 if is_doubtful or design == cells()[0][0] else 1)
        found = rates(design, metric, runs, reweight=reweight)
        rows.append({**vars(design), "metric": metric, "reweight": reweight, **found})
        pd.DataFrame(rows).to_csv(options.out, index=False, float_format="%.4g")
    table = pd.DataFrame(rows)
    print(table.to_string(index=False, float_format="{:.3f}".format, na_rep=""))
    nulls = table.loc[table["reweight"], list(NULLS)]
    print(f"Reweighted, the largest rates:\n{nulls.max()}\nAbove {LIMIT}:\n{(nulls > LIMIT).sum()}")
    print("Sites that differ in follow-up:", follow_up_rate(options.datasets))


if __name__ == "__main__":
    main()
