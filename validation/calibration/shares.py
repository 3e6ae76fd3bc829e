"""Coverage of the intervals, and size and power of the permutation test.

Run ``python -m validation.calibration.shares``. Finished cells are kept, so it resumes.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import icon_stats
from validation.calibration.cohorts import Population

CELL = ["rows", "activation", "n", "p"]
# Replicates and permutations by n. These counts put 2.5% and 5% on or near an order statistic.
RESAMPLES = {200: (119, 59), 1000: (79, 39)}
DIFFERENCES = [("large", "shortcut"), ("large", "proxy"), ("small", "null")]


def study_cell(
    population: Population, n: int, truth: "pd.Series[float]", datasets: int
) -> pd.DataFrame:
    """How often each 95% interval holds the truth, and each p-value is at most 0.05."""
    truth = pd.concat(
        [truth, pd.Series({f"{a} - {b}": truth[a] - truth[b] for a, b in DIFFERENCES})]
    )
    n_boot, n_perm = RESAMPLES[n]
    intervals, estimates, rejections = [], [], []
    for seed in range(datasets):
        layer, concepts = population.draw(n, np.random.default_rng([n, population.p, seed]))
        with warnings.catch_warnings(action="ignore", category=icon_stats.IconWarning):
            result = icon_stats.fit(
                layer,
                concepts,
                cluster="person" if population.clustered else None,
                n_boot=n_boot,
                n_perm=0 if population.tied else n_perm,
                curved=False,  # the true shares are those of the plain model
                as_is=True,
                seed=seed,
            )
        gaps = np.array([result.difference(("layer", a), ("layer", b)) for a, b in DIFFERENCES])
        intervals.append(np.vstack([result.conf_int(), gaps[:, 1:]]))
        estimates.append([*result.importance["layer"], result.unexplained["layer"], *gaps[:, 0]])
        tested = [] if population.tied else list(result.pvalues["layer"] <= 0.05)
        rejections.append(tested + [np.nan] * (len(truth) - len(tested)))
    lower, upper = np.array(intervals).T
    true = truth.to_numpy()[:, None]
    return pd.DataFrame(
        {
            "concept": truth.index,
            "truth": truth.to_numpy(),
            "estimate": np.mean(estimates, axis=0),
            "coverage": np.mean((lower <= true) & (true <= upper), axis=1),
            "too_high": np.mean(lower > true, axis=1),
            "width": np.mean(upper - lower, axis=1),
            "rejected": np.mean(rejections, axis=0),
        }
    )


def cells() -> list[tuple[str, str, int, int]]:
    """The rows' kind, the activations, n and p of each cell."""
    layers = [("gaussian", 1), ("skewed", 1), ("relu", 32), ("gaussian", 32), ("skewed", 512)]
    grid = product(RESAMPLES, ("independent", "clustered"), layers)
    found = [(rows, activation, n, p) for n, rows, (activation, p) in grid]
    return found + [("tied", "gaussian", 200, p) for p in (32, 1)]


def overview(table: pd.DataFrame) -> str:
    """The range over cells of each rate, for each kind of rows."""
    rates = table.groupby(["rows", "concept"], sort=False)[["truth", "coverage", "rejected"]]
    return rates.agg(["min", "max"]).round(3).to_string()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=500, help="data sets in each cell")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("shares.csv"))
    parser.add_argument("--only", default="n > 0", help="cells to run, such as 'n == 200'")
    options = parser.parse_args()

    table = (
        pd.read_csv(options.out, keep_default_na=False, na_values=[""])
        if options.out.exists()
        else None
    )
    for cell in pd.DataFrame(cells(), columns=CELL).query(options.only).to_dict("records"):
        if table is not None and (table[CELL] == pd.Series(cell)).all(axis=1).any():
            continue
        rows, activation, n, p = cell.values()
        large_n = min(2_000_000, 30_000_000 // p)
        population = Population(p, activation, rows == "clustered", rows == "tied")
        population = population.tuned(large_n // 5)
        done = study_cell(population, n, population.shares(large_n), options.datasets)
        done = pd.DataFrame({**cell, "datasets": options.datasets, **done.to_dict("series")})
        print(done.round(4).to_string(index=False), flush=True)
        table = pd.concat([table, done], ignore_index=True)
        table.to_csv(options.out, index=False, float_format="%.5g")
    if table is not None:
        print(overview(table))


if __name__ == "__main__":
    main()
