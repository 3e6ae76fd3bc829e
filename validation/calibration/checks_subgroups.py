"""Calibration of `subgroups`: the intervals' coverage, and false differences between levels.

Run it as ``python -m validation.calibration.checks_subgroups``.
"""

import argparse
import warnings
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import norm

import icon_stats

NOISES = ("gaussian", "skewed", "heavy")
_LEAST_EVENTS = 20
_POPULATION = 120_000


@dataclass(frozen=True)
class Levels:
    """Levels of equal size in which the model does equally well."""

    outcome: str  # numeric, class or time
    prevalence: float
    levels: int
    rows: int  # in each level
    clustered: bool = False


def simulate(design: Levels, n: int, rng: np.random.Generator) -> pd.DataFrame:
    """With clusters, three rows share a person's outcome, level and half of the noise."""
    person = np.arange(n) // (3 if design.clustered else 1)

    def by_person() -> Any:
        return rng.normal(size=person[-1] + 1)[person]

    latent, gaussian = by_person(), (by_person() + rng.normal(size=n)) / np.sqrt(2)
    noises = {
        "gaussian": gaussian,
        "skewed": (np.exp(0.7 * gaussian) - np.exp(0.245)) / 1.016,
        "heavy": gaussian / np.sqrt(rng.chisquare(3, n)),
    }
    data = {"level": pd.Categorical(person % design.levels), "person": person, "y": latent}
    predicted = {name: 0.75 * latent + 0.45 * noise for name, noise in noises.items()}
    if design.outcome == "class":
        data["y"] = ill = 1 * (latent > norm.isf(design.prevalence))
        start = logit(design.prevalence) + 1.5**2 * (ill - 0.5)  # an AUC of 0.86
        predicted = {name: expit(start + 1.5 * noise) for name, noise in noises.items()}
    if design.outcome == "time":
        end = np.sqrt(2) * norm.isf(design.prevalence) + by_person()
        data |= {"y": np.exp(-np.maximum(latent, end)), "died": latent > end}
        predicted = {name: 0.75 * latent + noise for name, noise in noises.items()}
    return pd.DataFrame(data | predicted)


def measure(design: Levels, runs: int, n_boot: int = 200) -> pd.DataFrame:
    """By metric and noise: coverage in levels with 20 events, and how often any level differs.

    The data sets take the forms of noise in turn.
    """
    rng = np.random.default_rng(zlib.crc32(repr(design).encode()))
    roles: dict[str, Any] = {"outcome": "y", "by": "level"}
    roles |= {"event": "died"} if design.outcome == "time" else {}
    roles |= {"threshold": design.prevalence} if design.outcome == "class" else {}
    everyone = simulate(design, _POPULATION, rng).assign(level="one")
    truth = icon_stats.subgroups(everyone, **roles, prediction=NOISES, n_boot=0).to_frame()
    roles |= {"cluster": "person" if design.clustered else None, "n_boot": n_boot}
    tables = []
    for run in range(runs):
        data = simulate(design, design.levels * design.rows, rng)
        result = icon_stats.subgroups(data, **roles, prediction=NOISES[run % 3], seed=run)
        tables.append(result.to_frame().assign(run=run))
    table = pd.concat(tables).query("level != '(all)'")
    table = table.merge(
        truth[truth["level"] == "(all)"][["metric", "fold", "estimate"]], on=["metric", "fold"]
    )
    table["differs"] = table["pvalue_adj"] < 0.05
    # A missing interval counts as a miss.
    table["coverage"] = table["estimate_y"].between(table["lower"], table["upper"])
    large = table[~(table["events"] < _LEAST_EVENTS)].groupby(["metric", "fold"], sort=False)
    found = large.agg(intervals=("coverage", "size"), coverage=("coverage", "mean")).reset_index()
    alarms = table.groupby(["fold", "run"])["differs"].any().groupby("fold").mean()
    return found.assign(any_difference=found["fold"].map(alarms), **vars(design))


def cells() -> list[Levels]:
    """Most have about 24 events in a level, where intervals are hardest."""
    return [
        Levels("class", 0.05, 3, 480),
        Levels("class", 0.3, 3, 80),
        Levels("class", 0.3, 3, 150, clustered=True),
        Levels("class", 0.3, 30, 70),
        Levels("numeric", np.nan, 3, 60, clustered=True),
        Levels("numeric", np.nan, 30, 30),
        Levels("time", 0.05, 3, 480),
        Levels("time", 0.3, 3, 150, clustered=True),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=500, help="data sets in each cell")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".csv"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", icon_stats.IconWarning)
    tables = []
    for design in cells():
        tables.append(measure(design, options.datasets))
        pd.concat(tables).to_csv(options.out, index=False, float_format="%.4g")
    print(pd.concat(tables).to_string(index=False, float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
