"""Calibration of `subgroups`: the intervals' coverage, and the level of its tests in the far tail.

Run it as ``python -m validation.calibration.performance``. A level's intervals use only its own
rows, so one call measures many data sets: each is a level. The truth is the metric in a large
population that has no censoring and needs no weights.
"""

import argparse
import warnings
import zlib
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import norm

import icon_stats

_CLASSES = ["auc", "auprc", "sensitivity", "specificity", "ppv", "npv", "net_benefit", "brier"]
_CLASSES += ["calibration_intercept", "calibration_slope", "observed_expected"]
_METRICS = {
    "class": _CLASSES,
    "horizon": _CLASSES,
    "time": ["concordance"],
    "number": ["mae", "bias", "calibration_slope"],
    "score": ["mean"],
}
_LEAST_EVENTS, _POPULATION, _LEVELS = 20, 200_000, 100
_UNTESTED = ("specificity", "ppv", "npv")  # They have the test of the sensitivity.
_CURVE_POINTS = {"roc": (0.1, 0.3), "precision": (0.5, 0.8), "decision": (0.05, 0.2, 0.4)}


@dataclass(frozen=True)
class Design:
    """One kind of data set. Every other row of a person has the person's outcome too."""

    outcome: str
    rows: int
    prevalence: float = np.nan
    noise: str = "gaussian"
    clusters: str = ""  # "equal" has three rows a person, and "unequal" from 1 to about 15
    weighted: bool = False
    competing: bool = False


def simulate(design: Design, n: int, rng: np.random.Generator, ideal: bool = False) -> pd.DataFrame:
    """`n` rows. A person's rows share the outcome and half of the noise, and one data set."""
    starts = {"": np.ones(n, bool), "equal": np.arange(n) % 3 == 0, "unequal": rng.random(n) < 0.33}
    person = np.cumsum(starts[design.clusters] | (np.arange(n) % design.rows == 0)) - 1

    def by_person() -> Any:
        return rng.normal(size=person[-1] + 1)[person]

    latent, noise = by_person(), (by_person() + rng.normal(size=n)) / np.sqrt(2)
    if design.noise == "skewed":
        noise = (np.exp(0.7 * noise) - np.exp(0.245)) / 1.016
    if design.noise == "heavy":
        noise /= np.sqrt(rng.chisquare(3, n))
    data = {"person": person, "place": np.arange(n), "y": latent, "p": 0.75 * latent + 0.45 * noise}
    data["w"] = np.exp(0.5 * by_person() * (not ideal))
    if design.outcome == "score":
        data["y"] = expit(2 + 1.2 * noise)
    if design.outcome in ("class", "horizon", "time"):
        time = np.exp(norm.isf(design.prevalence) - latent)
        other = np.exp(0.8 + by_person()) if design.competing else np.inf
        ill = (time <= 1) & (time < other)
        data["y"], data["p"] = (
            1 * ill,
            expit(logit(design.prevalence) + 2.25 * (ill - 0.5) + 1.5 * noise),
        )
    if design.outcome in ("horizon", "time"):
        # A third are lost by the horizon of 1.
        end = np.inf if ideal and design.outcome == "horizon" else np.exp(0.43 + by_person())
        times = np.array(np.broadcast_arrays(np.minimum(end, 2), time, other))
        data["y"], data["status"] = times.min(axis=0), times.argmin(axis=0)
    return pd.DataFrame(data)


def _run(design: Design, data: pd.DataFrame, **options: Any) -> icon_stats.SubgroupResults:
    roles: dict[str, Any] = {"outcome": "y", "prediction": "p", "metrics": _METRICS[design.outcome]}
    if design.outcome == "score":
        roles = {"score": "y"}
    if design.outcome in ("horizon", "time"):
        roles |= {"event": "status", "positive": 1}
    if design.outcome in ("class", "horizon"):
        roles |= {"threshold": design.prevalence}
    roles |= {"horizon": 1} if design.outcome == "horizon" else {}
    roles |= {"cluster": "person" if design.clusters else None}
    roles |= {"weights": "w" if design.weighted else None, "as_is": True}
    return icon_stats.subgroups(data, **roles | options)


def _figures(result: icon_stats.SubgroupResults) -> pd.DataFrame:
    """The table's rows, and some points of each curve as if they were metrics."""
    table, curves = result.to_frame(), result.curves
    if curves is None:
        return table
    points = pd.DataFrame(_CURVE_POINTS.items(), columns=["curve", "x"]).explode("x")
    curves = curves.round({"x": 4}).merge(points.astype({"x": float}))
    curves = curves.assign(metric=curves["curve"] + " at " + curves["x"].astype(str))
    events = table.drop_duplicates("level")[["level", "events"]]
    return pd.concat([table, curves.rename(columns={"y": "estimate"}).merge(events)])


def coverage(design: Design, datasets: int) -> pd.DataFrame:
    """By metric, in `datasets` with 20 events or more. A missing interval counts as a miss."""
    rng = np.random.default_rng(zlib.crc32(repr(design).encode()))
    truth = _figures(_run(design, simulate(design, _POPULATION, rng, ideal=True), cluster=None))
    tables, found = [], 0
    while found < datasets:
        data = simulate(design, _LEVELS * design.rows, rng)
        table = _figures(_run(design, data, by="place", bins=_LEVELS))
        tables.append(table[(table["level"] != "(all)") & ~(table["events"] < _LEAST_EVENTS)])
        found += tables[-1]["level"].nunique()
    table = pd.concat(tables)
    table["coverage"] = table["metric"].map(truth.set_index("metric")["estimate"])
    table["coverage"] = table["coverage"].between(table["lower"], table["upper"])
    table = table[table["metric"].isin(truth["metric"])].groupby("metric", sort=False)
    return table.agg(count=("coverage", "size"), coverage=("coverage", "mean")).reset_index()


def false_alarms(design: Design, levels: int, tests: int) -> pd.DataFrame:
    """How often a level of equals differs from the rest, among those that get a p-value."""
    rng = np.random.default_rng(zlib.crc32(repr((design, levels)).encode()))
    names = [name for name in _METRICS[design.outcome] if name not in _UNTESTED]
    tables = []
    for _ in range(tests // levels):
        data = simulate(design, levels * design.rows, rng)
        tables.append(_run(design, data, by="place", bins=levels, metrics=names).to_frame())
    pvalues = pd.concat(tables).dropna(subset="pvalue").groupby("metric", sort=False)["pvalue"]
    rates = {f"below_{p:g}": pvalues.agg(lambda own, p=p: (own < p).mean()) for p in (0.05, 0.001)}
    return pd.DataFrame({"count": pvalues.size(), **rates, "levels": levels}).reset_index()


def coverage_designs() -> list[Design]:
    """Most have about 24 events, where intervals are hardest."""
    common, timed = Design("class", 80, 0.3), Design("horizon", 100, 0.3)
    return [
        timed,
        Design("horizon", 640, 0.05),
        replace(timed, rows=120, competing=True),
        replace(timed, rows=300, clusters="unequal", weighted=True),
        Design("time", 240, 0.05),
        Design("time", 180, 0.3, clusters="unequal"),
        *(Design("number", 30, noise=noise) for noise in ("gaussian", "skewed", "heavy")),
        Design("number", 90, noise="skewed", clusters="unequal", weighted=True),
        Design("score", 30),
        Design("score", 90, noise="heavy", clusters="unequal"),
        *(Design("class", 480, 0.05, noise) for noise in ("gaussian", "skewed", "heavy")),
        *(replace(common, noise=noise) for noise in ("gaussian", "skewed", "heavy")),
        replace(common, weighted=True),
        *(replace(common, rows=240, clusters=kind) for kind in ("equal", "unequal")),
        Design("class", 1000, 0.3),
    ]


def tail_designs() -> list[Design]:
    """About eight cases, or eight people who are cases, in a level."""
    return [
        Design("time", 50, 0.1, "skewed"),
        Design("number", 30, noise="skewed"),
        Design("class", 80, 0.3, "heavy", "unequal"),
        Design("class", 80, 0.1),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=500, help="for coverage, in each cell")
    parser.add_argument("--tests", type=int, default=10_000, help="for the level, in each cell")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".csv"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", icon_stats.IconWarning)
    tables = []
    cells = [partial(coverage, design, options.datasets) for design in coverage_designs()]
    cells += [partial(false_alarms, d, _LEVELS, options.tests) for d in tail_designs()]
    cells = [cell for cell in cells if cell.args[-1]]
    for cell in cells:
        tables.append(cell().assign(**vars(cell.args[0])))
        pd.concat(tables).to_csv(options.out, index=False, float_format="%.4g")
    print(pd.concat(tables).to_string(index=False, float_format="{:.4f}".format))


if __name__ == "__main__":
    main()
