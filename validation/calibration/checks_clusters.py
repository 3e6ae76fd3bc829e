"""False alarms of the validation tests with few or unequal clusters.

Run it as ``python -m validation.calibration.checks_clusters``.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import icon_stats
from validation.calibration.checks import ALPHA

SIZES = {
    "one of 200, 50 of 2": [200, *[2] * 50],
    "5 of 100, 100 of 1": [*[100] * 5, *[1] * 100],
    "6 of 80": [80] * 6,
    "12 of 40": [40] * 12,
    "25 of 20": [20] * 25,
    "60 from 1 to 130": np.ceil(130 / np.arange(1, 61)).astype(int).tolist(),
}
FOLDS = [f"noise {at}" for at in range(10)]
"""Predictions that ignore the concept, each with noise of its own, half of it the cluster's."""


def simulate(sizes: list[int], rng: np.random.Generator) -> pd.DataFrame:
    """`cluster's` is a concept of whole clusters, and `row's` varies within them too."""
    person = np.repeat(np.arange(len(sizes)), sizes)

    def mixed() -> Any:
        return (rng.normal(size=len(sizes))[person] + rng.normal(size=len(person))) / np.sqrt(2)

    shared = rng.normal(size=len(sizes))[person]
    y = 0.3 * shared + rng.normal(size=len(person))
    columns = {"y": y, "person": person, "cluster's": shared, "row's": 0.3 * y + mixed()}
    return pd.DataFrame(columns | {fold: 0.75 * y + 0.45 * mixed() for fold in FOLDS})


def rates(sizes: list[int], runs: int) -> pd.DataFrame:
    """By test and concept, how often there is a p-value, and how often such a one is small."""
    rng, tables = np.random.default_rng(0), []
    roles: dict[str, Any] = {"outcome": "y", "prediction": FOLDS, "cluster": "person"}
    roles |= {"concepts": ["cluster's", "row's"], "correction": None}
    for seed in range(runs):
        data = simulate(sizes, rng)
        partial = icon_stats.partial_r2_test(data, **roles).to_frame()
        tests = {
            "partial_r2": partial.assign(pvalue=np.maximum(partial.pvalue, partial.pvalue_robust)),
            "reweighted": icon_stats.ood_test(data, **roles, reweight=True).to_frame(),
            "drawn": icon_stats.ood_test(data, **roles, min_size=100, seed=seed).to_frame(),
        }
        tables += [table[["concept", "pvalue"]].assign(test=name) for name, table in tests.items()]
    pvalues = pd.concat(tables).groupby(["test", "concept"], sort=False)["pvalue"]
    found = pvalues.agg(
        tested=lambda p: p.notna().mean(), rejected=lambda p: (p.dropna() < ALPHA).mean()
    )
    return found.reset_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=100, help="each has ten predictions")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".csv"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", icon_stats.IconWarning)
    table = pd.concat(
        rates(sizes, options.datasets).assign(clusters=name, runs=options.datasets)
        for name, sizes in SIZES.items()
    )
    table.to_csv(options.out, index=False, float_format="%.4g")
    print(table.to_string(index=False, float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
